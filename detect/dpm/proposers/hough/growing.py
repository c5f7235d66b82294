"""Grows one tree. Each split is the best of some random tests, by class or by location as chance decides."""

from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.proposers.hough.channels import PATCH_BYTES, PATCH_CELLS, PLANES
from sightdb.detect.dpm.proposers.hough.forest import NODE, RUN, Tree, descend
from sightdb.detect.kernels.jit import kernel

_TESTS, _JUDGED = 512, 2000
"""A larger node's tests are judged on so many of its patches."""
_DEPTH, _FEWEST_OF_A_CLASS, _FEWEST = 25, 10, 3
_MOST_VOTES = 64
"""Of one class in one leaf."""


class Measures(NamedTuple):
    """What a split should make less uncertain."""

    classes: float
    """The weight of (8), the entropy among the object classes."""
    background: float
    """The weight of (7), the entropy between objects and background. With 1 and 1 they add up to (4)."""
    location_by_class: bool
    """(6) rather than (5)."""


def grow(
    patches: Array, labels: Array, votes: Array, clutter: Array, classes: int, measures: Measures, seed: int
) -> Tree:
    """Labels ascend, and background's is `classes`. `clutter` is more of it, which only weighs leaves."""
    order = np.arange(len(labels), dtype=np.int32)
    nodes = np.zeros(2 * len(labels) // _FEWEST + 2, NODE)
    spans = np.empty((len(nodes), 3), np.int32)
    count = _grow(patches, labels, votes, classes, measures, seed, order, nodes, spans)
    nodes, leaves = nodes[:count], np.flatnonzero(nodes["next"][:count] < 0)
    leaves = leaves[np.argsort(spans[leaves, 0])]
    leaf_of = np.repeat(np.arange(len(leaves)), spans[leaves, 1] - spans[leaves, 0])
    nodes["next"][leaves] = -1 - np.arange(len(leaves))

    starts, ends = np.arange(len(clutter)) * PATCH_BYTES, np.empty(len(clutter), np.int32)
    descend(nodes, clutter.reshape(-1), PATCH_CELLS * PLANES, starts, ends)
    cluttered = np.bincount(-1 - nodes["next"][ends], minlength=len(leaves))
    own = labels[order] < classes
    keys, firsts, counts = np.unique(
        leaf_of[own] * classes + labels[order][own], return_index=True, return_counts=True
    )
    # Each class has the same prior, and background as much as all of them.
    shares = counts / np.bincount(labels, minlength=classes)[keys % classes] / classes
    totals = np.bincount(keys // classes, shares, len(leaves)) + (cluttered + 0.5) / max(len(clutter), 1)
    runs = np.empty(len(keys), RUN)
    runs["first"] = firsts
    runs["count"] = counts.clip(max=_MOST_VOTES)
    runs["label"] = keys % classes
    runs["weight"] = np.sqrt(shares / totals[keys // classes])
    bounds = np.searchsorted(keys // classes, np.arange(len(leaves) + 1))
    nodes["a"][leaves] = bounds[:-1] & 0xFFFF
    nodes["b"][leaves] = bounds[:-1] >> 16
    nodes["threshold"][leaves] = bounds[1:]
    return Tree(nodes.copy(), runs, votes[order[own]])


@kernel
def _grow(
    patches: Array,
    labels: Array,
    votes: Array,
    classes: int,
    measures: Measures,
    seed: int,
    order: Array,
    nodes: Array,
    spans: Array,
) -> int:
    """A node has the patches `order[begin:end]`, still by label. `spans` holds those two and its depth."""
    np.random.seed(seed)
    spare, count, index = np.empty_like(order), 1, 0
    terms = np.zeros(_JUDGED + 1, np.float32)
    for n in range(1, len(terms)):
        terms[n] = n * np.log(n)
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, len(order), 0
    while index < count:
        begin = spans[index, 0]
        end = spans[index, 1]
        depth = spans[index, 2]
        node = nodes[index]
        node.next, index, most, run = -1, index + 1, 0, 0
        for i in range(begin, end):
            run = run + 1 if i > begin and labels[order[i]] == labels[order[i - 1]] else 1
            most = max(most, run * (labels[order[i]] < classes))
        if depth == _DEPTH or most < _FEWEST_OF_A_CLASS:
            continue
        judged = np.empty(min(end - begin, _JUDGED), np.int32)
        for i in range(len(judged)):
            judged[i] = order[begin + i * np.int64(end - begin) // len(judged)]
        if not _choose(patches, labels, votes, classes, measures, judged, terms, node):
            continue
        middle, right = begin, 0
        for i in range(begin, end):
            patch = order[i]
            goes_left = np.int32(patches[patch, node.a]) - np.int32(patches[patch, node.b]) < node.threshold
            order[middle], spare[right] = patch, patch
            middle, right = middle + goes_left, right + 1 - goes_left
        for i in range(right):
            order[middle + i] = spare[i]
        node.next = count
        for own_begin, own_end in ((np.int64(begin), np.int64(middle)), (np.int64(middle), np.int64(end))):
            spans[count, 0] = own_begin
            spans[count, 1] = own_end
            spans[count, 2] = depth + 1
            count += 1
    return count


@kernel
def _choose(
    patches: Array,
    labels: Array,
    votes: Array,
    classes: int,
    measures: Measures,
    judged: Array,
    terms: Array,
    node: Any,
) -> bool:
    """Put the best test in the node, if any splits the patches. `terms[n]` is n log n."""
    firsts = np.empty(_TESTS, np.uint16)
    seconds = np.empty(_TESTS, np.uint16)
    thresholds = np.empty(_TESTS, np.int16)
    for t in range(_TESTS):
        bits = np.random.randint(1 << 30)
        firsts[t] = bits % PATCH_BYTES
        # A byte against one of the same channel, or a quarter of the time against any.
        seconds[t] = bits // PATCH_BYTES % (PATCH_BYTES // PLANES) * PLANES + (
            bits >> 26 if bits >> 24 & 3 == 0 else bits % PLANES
        )
        own = patches[judged[np.random.randint(len(judged))]]
        thresholds[t] = np.int16(own[firsts[t]]) - np.int16(own[seconds[t]])
    by_location, gains = np.random.random() < 0.5, np.zeros(_TESTS, np.float32)
    # The number of patches that go left and their votes' sums, for the class at hand and for all objects.
    left = np.zeros((3, _TESTS), np.float32)
    objects = np.zeros((3, _TESTS), np.float32)
    flags = np.empty(_TESTS, np.float32)
    whole, all_objects = np.zeros(3, np.float32), np.zeros(3, np.float32)
    for i in range(len(judged)):
        own = patches[judged[i]]
        label = labels[judged[i]]
        y = votes[judged[i]].y
        x = votes[judged[i]].x
        for t in range(_TESTS):
            flags[t] = np.int16(own[firsts[t]]) - np.int16(own[seconds[t]]) < thresholds[t]
        for row, value in enumerate((np.float32(1), np.float32(y), np.float32(x))):
            whole[row] += value
            for t in range(_TESTS if by_location or not row else 0):
                left[row, t] += value * flags[t]
        if label < classes and (i + 1 == len(judged) or labels[judged[i + 1]] != label):
            if by_location and measures.location_by_class:
                _add_closeness(left, whole, gains)
            for t in range(0 if by_location else _TESTS):
                gains[t] += measures.classes * (terms[int(left[0, t])] + terms[int(whole[0] - left[0, t])])
            for row in range(3):
                all_objects[row], whole[row] = all_objects[row] + whole[row], 0
                for t in range(_TESTS):
                    objects[row, t], left[row, t] = objects[row, t] + left[row, t], 0
    if by_location and not measures.location_by_class:
        _add_closeness(objects, all_objects, gains)
    best, most = -1, -np.inf
    for t in range(_TESTS):
        sides = (
            (int(objects[0, t]), int(left[0, t])),
            (int(all_objects[0] - objects[0, t]), int(whole[0] - left[0, t])),
        )
        gain = np.float64(gains[t])
        for shown, plain in sides:
            mixed = terms[shown + plain] - terms[shown] - terms[plain]
            gain -= (measures.classes * terms[shown] + measures.background * mixed) * (not by_location)
            gain -= np.inf if shown + plain < _FEWEST else 0
        best, most = (t, gain) if gain > most else (best, most)
    node.a, node.b, node.threshold = firsts[best], seconds[best], thresholds[best]
    return best >= 0


@kernel
def _add_closeness(left: Array, whole: Array, gains: Array) -> None:
    """The squared distances of votes from their side's mean add up to a constant, less this."""
    for t in range(len(gains)):
        n, y, x = left[0, t], left[1, t], left[2, t]
        gains[t] += (y * y + x * x) / max(n, np.float32(1))
        n, y, x = whole[0] - n, whole[1] - y, whole[2] - x
        gains[t] += (y * y + x * x) / max(n, np.float32(1))
