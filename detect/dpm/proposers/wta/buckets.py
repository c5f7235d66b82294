"""Band hash tables, and the join that finds the windows in each part's buckets (Dean et al., 3.3)."""

from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import AnyDtype, Int32s, Ints, UInt32s, UInt64s
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.simd import count_ones, lowest_bit

LEFT_OUT = np.iinfo(np.uint32).max
"""The key of a member that is not entered in a band."""


class Buckets(NamedTuple):
    """Flat, read-only tables. An empty bucket costs one bit, so a few classes stay small."""

    occupied: UInt64s
    """uint64: a bit for each key, which says whether its bucket exists. Each band begins a new word."""
    ranks: UInt32s
    """uint32: how many buckets exist before each word of `occupied`."""
    starts: UInt32s
    """uint32: where each bucket begins in `members`, and where the last ends."""
    members: UInt32s
    """uint32: the members of all buckets, end to end."""

    @classmethod
    def from_buffers(cls, *buffers: bytes | AnyDtype) -> Buckets:
        """View the four arrays' bytes in place."""
        return cls(*map(np.frombuffer, buffers, (np.uint64, np.uint32, np.uint32, np.uint32)))

    @classmethod
    def of(cls, keys: UInt32s, key_count: int, members: Ints) -> Buckets:
        """Build the tables. `members[i]` goes in the bucket `keys[band, i]`, which is below `key_count`."""
        occupied = np.zeros((len(keys), -(-key_count // 64)), np.uint64)
        ranks = np.empty(occupied.shape, np.uint32)
        entries = np.empty(keys.size, np.uint32)
        starts = np.zeros(min(keys.size, len(keys) * key_count) + 2, np.uint32)
        count = _fill(keys, members.astype(np.uint32), occupied, ranks, starts, entries)
        return cls(occupied.ravel(), ranks.ravel(), starts[: count + 1], entries[: starts[count]])


@kernel
def _fill(
    keys: UInt32s, members: UInt32s, occupied: UInt64s, ranks: UInt32s, starts: UInt32s, entries: UInt32s
) -> int:
    """Counting-sort each band's members into buckets, and return the number of buckets."""
    low_bit, count, buckets = np.uint64(1), 0, np.empty(len(members), np.uint32)
    for band in range(len(keys)):
        band_keys, words, before, first = keys[band], occupied[band], ranks[band], count
        for key in band_keys:
            if key != LEFT_OUT:
                words[key >> np.uint32(6)] |= low_bit << np.uint64(key & 63)
        for word in range(len(words)):
            before[word], count = count, count + count_ones(words[word])
        ends = starts[1:]
        for i, key in enumerate(band_keys):
            if key != LEFT_OUT:
                key_word = key >> np.uint32(6)
                buckets[i] = _rank(words[key_word], before[key_word], np.int64(key & 63))
                ends[buckets[i]] += 1
        total = starts[first]
        for bucket in range(first, count):
            ends[bucket], total = total, total + ends[bucket]
        for i, key in enumerate(band_keys):
            if key != LEFT_OUT:
                entries[ends[buckets[i]]] = members[i]
                ends[buckets[i]] += 1
    return count


@kernel
def _rank(word: int, before: int, bit: Any) -> int:
    return int(before + count_ones(word & (np.uint64(1) << np.uint64(bit)) - np.uint64(1)))


@kernel
def join(parts: Buckets, windows: Buckets, max_windows: int, spans: UInt32s, counts: Int32s) -> None:
    """Put in `spans[part, : counts[part]]` where `windows.members` has each bucket that the part is in.

    A bucket with over `max_windows` is passed over: it would cost much and say little.
    """
    counts[:] = 0
    for word in range(len(parts.occupied)):
        shared = parts.occupied[word] & windows.occupied[word]
        while shared:
            bit, shared = lowest_bit(shared), shared & shared - np.uint64(1)
            part_bucket = _rank(parts.occupied[word], parts.ranks[word], bit)
            window_bucket = _rank(windows.occupied[word], windows.ranks[word], bit)
            begin, end = windows.starts[window_bucket], windows.starts[window_bucket + 1]
            for entry in range(
                parts.starts[part_bucket], parts.starts[part_bucket + 1] if end - begin <= max_windows else 0
            ):
                part = parts.members[entry]
                spans[part, counts[part], 0], spans[part, counts[part], 1] = begin, end
                counts[part] += 1
