"""Band hash tables of part filters, and the lookup that counts a window's matches (Dean et al., 3.3).

Tables number a part's sides: part p is 2p as stored and 2p + 1 mirrored.
"""

from typing import NamedTuple

import numpy as np

from sightdb.detect.geometry import CHANNELS, PART_CELLS, Array, mirror
from sightdb.detect.hashing import contestants, hash_band
from sightdb.detect.jit import kernel
from sightdb.detect.model import Models
from sightdb.detect.settings import WtaSettings
from sightdb.detect.vector import count_ones


class Buckets(NamedTuple):
    """Flat, read-only tables. An empty bucket costs one bit, so a few classes stay small."""

    occupied: Array
    """uint64: bit `band * keys + key`, where `keys` is k^w or at least 64, says whether a bucket exists."""
    ranks: Array
    """uint32: how many buckets exist before each word of `occupied`."""
    starts: Array
    """uint32: where each bucket begins in `members`, and where the last ends."""
    members: Array
    """uint32: sides of parts."""

    @classmethod
    def from_buffers(cls, *buffers: bytes | Array) -> "Buckets":
        """View the four arrays' bytes in place."""
        return cls(
            np.frombuffer(buffers[0], np.uint64), *(np.frombuffer(rest, np.uint32) for rest in buffers[1:])
        )


def build_buckets(models: Models, settings: WtaSettings) -> Buckets:
    # Unlike the paper, hash each filter slightly blurred. Windows are smooth, so its fine detail decides
    # winners but hardly changes products; at the same share of pairs, a sixth more of the best are kept.
    filters = models.part_weights.reshape(-1, PART_CELLS, PART_CELLS, CHANNELS).astype(np.int16)
    for _ in ("rows", "cols"):
        edged = np.concatenate([filters[:, :1], filters, filters[:, -1:]], axis=1)
        filters = (edged[:, :-2] + 2 * filters + edged[:, 2:]).swapaxes(1, 2)
    filters = ((filters + 4) // 8).astype(np.int8)
    both = np.stack([filters, mirror(filters)], axis=1).reshape(-1, models.part_weights.shape[1])
    searched = np.repeat(models.components["sides"], models.components["parts"])[:, None] > np.arange(2)
    sides = np.flatnonzero(searched).astype(np.uint32)
    values = (both[sides].T.view(np.uint8) ^ 0x80).ravel()  # Unsigned, in the same order.

    occupied = np.zeros((settings.m, max(settings.k**settings.w, 64)), bool)
    keys, sizes, members = np.empty(len(sides), np.uint32), [np.zeros(1, np.int64)], []
    for band, places in enumerate(contestants(settings.k, settings.w, settings.m)):
        hash_band(values, places * len(sides), keys)
        distinct, counts = np.unique(keys, return_counts=True)
        occupied[band, distinct] = True
        sizes.append(counts)
        members.append(sides[np.argsort(keys, kind="stable")])
    words = np.packbits(occupied, bitorder="little").view(np.uint64)
    ones = np.bitwise_count(words)
    tables = (np.cumsum(ones) - ones, np.cumsum(np.concatenate(sizes)), np.concatenate(members))
    return Buckets.from_buffers(words.tobytes(), *(table.astype(np.uint32).tobytes() for table in tables))


@kernel
def match(
    buckets: Buckets, values: Array, offsets: Array, windows: int, wanted: Array, matches: int
) -> Array:
    """The (window, side of a part) pairs that agree in `matches` bands, uint32 (n, 2).

    `values` and `offsets[band]` are as for `hash_band`; `wanted` has a flag for each side of a part.
    """
    words = len(buckets.occupied) // len(offsets)
    keys, found = np.empty(windows, np.uint32), np.empty(windows + 1, np.uint32)
    missing = np.empty((len(wanted), windows), np.uint8)  # Counts down, and stays at 0.
    for side in range(len(wanted)):
        missing[side] = matches if wanted[side] else 0
    # Room for every pair. Pages that are never written cost nothing.
    pairs, count = np.empty((missing.size + 1, 2), np.uint32), np.uint64(0)
    one = np.uint64(1)
    for band in range(len(offsets)):
        hash_band(values, offsets[band], keys)
        occupied, ranks = buckets.occupied[band * words :], buckets.ranks[band * words :]
        hits = np.uint64(0)
        for i in range(windows):
            found[hits] = i
            hits += occupied[keys[i] >> np.uint32(6)] >> np.uint64(keys[i] & 63) & one
        for i in found[:hits]:
            word, below = keys[i] >> np.uint32(6), (one << np.uint64(keys[i] & 63)) - one
            bucket = np.uint64(ranks[word] + count_ones(occupied[word] & below))
            for entry in range(buckets.starts[bucket], buckets.starts[bucket + one]):
                side = buckets.members[entry]
                left = missing[side, i]
                missing[side, i] = left - (left > 0)
                pairs[count, 0], pairs[count, 1] = i, side
                count += np.uint64(left == 1)
    return pairs[:count].copy()
