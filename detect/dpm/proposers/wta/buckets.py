"""Band hash tables, and the join that finds the windows in each part's buckets (Dean et al., 3.3)."""

from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.simd import count_ones, lowest_bit

LEFT_OUT = np.iinfo(np.uint32).max
"""In place of a key."""


class Buckets(NamedTuple):
    """Flat, read-only tables. An empty bucket costs one bit, so a few classes stay small."""

    occupied: Array
    """uint64: a bit for each key, which says whether its bucket exists. Each band begins a new word."""
    ranks: Array
    """uint32: how many buckets exist before each word of `occupied`."""
    starts: Array
    """uint32: where each bucket begins in `members`, and where the last ends."""
    members: Array
    """uint32"""

    @classmethod
    def from_buffers(cls, *buffers: bytes | Array) -> "Buckets":
        """View the four arrays' bytes in place."""
        return cls(
            np.frombuffer(buffers[0], np.uint64), *(np.frombuffer(rest, np.uint32) for rest in buffers[1:])
        )

    @classmethod
    def of(cls, keys: Array, key_count: int, members: Array) -> "Buckets":
        """`keys[band, i]`, a uint32 below `key_count`, is where `members[i]` goes."""
        occupied = np.zeros((len(keys), -(-key_count // 64)), np.uint64)
        ranks = np.empty(occupied.shape, np.uint32)
        entries = np.empty(keys.size, np.uint32)
        starts = np.zeros(min(keys.size, len(keys) * key_count) + 2, np.uint32)
        count = _fill(keys, members.astype(np.uint32), occupied, ranks, starts, entries)
        return cls(occupied.ravel(), ranks.ravel(), starts[: count + 1], entries[: starts[count]])


@kernel
def _fill(keys: Array, members: Array, occupied: Array, ranks: Array, starts: Array, entries: Array) -> int:
    """A counting sort for each band. Returns the number of buckets."""
    one, count, buckets = np.uint64(1), 0, np.empty(len(members), np.uint32)
    for band in range(len(keys)):
        own, words, before, first = keys[band], occupied[band], ranks[band], count
        for key in own:
            if key != LEFT_OUT:
                words[key >> np.uint32(6)] |= one << np.uint64(key & 63)
        for word in range(len(words)):
            before[word], count = count, count + count_ones(words[word])
        ends = starts[1:]
        for i, key in enumerate(own):
            if key != LEFT_OUT:
                buckets[i] = _rank(
                    words[key >> np.uint32(6)], before[key >> np.uint32(6)], np.int64(key & 63)
                )
                ends[buckets[i]] += 1
        total = starts[first]
        for bucket in range(first, count):
            ends[bucket], total = total, total + ends[bucket]
        for i, key in enumerate(own):
            if key != LEFT_OUT:
                entries[ends[buckets[i]]] = members[i]
                ends[buckets[i]] += 1
    return count


@kernel
def _rank(word: int, before: int, bit: Any) -> int:
    return int(before + count_ones(word & (np.uint64(1) << np.uint64(bit)) - np.uint64(1)))


@kernel
def join(parts: Buckets, windows: Buckets, most_windows: int, spans: Array, counts: Array) -> None:
    """Put in `spans[part, : counts[part]]` where `windows.members` has each bucket that the part is in.

    A bucket with over `most_windows` is passed over: it would cost much and say little.
    """
    counts[:] = 0
    for word in range(len(parts.occupied)):
        shared = parts.occupied[word] & windows.occupied[word]
        while shared:
            bit, shared = lowest_bit(shared), shared & shared - np.uint64(1)
            own = _rank(parts.occupied[word], parts.ranks[word], bit)
            other = _rank(windows.occupied[word], windows.ranks[word], bit)
            begin, end = windows.starts[other], windows.starts[other + 1]
            for entry in range(
                parts.starts[own], parts.starts[own + 1] if end - begin <= most_windows else 0
            ):
                part = parts.members[entry]
                spans[part, counts[part], 0], spans[part, counts[part], 1] = begin, end
                counts[part] += 1
