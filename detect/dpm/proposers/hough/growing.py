"""Grows one Hough tree. Each split is the best of some random tests, for class or for location, at random."""

from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Float32s, Int32s, Ints, Records, UInt8s
from sightdb.detect.dpm.proposers.hough.channels import PATCH_BYTES, PATCH_CELLS, PLANES
from sightdb.detect.dpm.proposers.hough.forest import NODE, RUN, Tree, descend
from sightdb.detect.kernels.jit import kernel

_TESTS, _MAX_SAMPLE = 512, 2000
"""A larger node's tests are compared on so many of its patches."""
_MAX_DEPTH, _MIN_TO_SPLIT, _MIN_LEAF = 25, 10, 3
_MAX_VOTES = 64
"""Of one class in one leaf."""


class Measures(NamedTuple):
    """The uncertainties that a split should lower. Numbers are equations of Razavi et al. 2011."""

    classes: float
    """The weight of (8), the entropy among the object classes."""
    background: float
    """The weight of (7), the entropy between objects and background. With 1 and 1 they add up to (4)."""
    location_by_class: bool
    """(6) rather than (5)."""


def grow(
    patches: UInt8s,
    labels: Ints,
    votes: Records,
    clutter: UInt8s,
    classes: int,
    measures: Measures,
    seed: int,
) -> Tree:
    """Grow a tree from (n, PATCH_BYTES) patches with their labels and VOTE records.

    Labels ascend, and background's is `classes`. `clutter` is more background, which only weighs leaves.
    """
    order = np.arange(len(labels), dtype=np.int32)
    nodes = np.zeros(2 * len(labels) // _MIN_LEAF + 2, NODE)
    spans = np.empty((len(nodes), 3), np.int32)
    count = _grow(patches, labels, votes, classes, measures, seed, order, nodes, spans)
    nodes, leaves = nodes[:count], np.flatnonzero(nodes["next"][:count] < 0)
    leaves = leaves[np.argsort(spans[leaves, 0])]
    leaf_of = np.repeat(np.arange(len(leaves)), spans[leaves, 1] - spans[leaves, 0])
    nodes["next"][leaves] = -1 - np.arange(len(leaves))

    starts, ends = np.arange(len(clutter)) * PATCH_BYTES, np.empty(len(clutter), np.int32)
    descend(nodes, clutter.reshape(-1), PATCH_CELLS * PLANES, starts, ends)
    clutter_counts = np.bincount(-1 - nodes["next"][ends], minlength=len(leaves))
    is_object = labels[order] < classes
    leaf_and_label = leaf_of[is_object] * classes + labels[order][is_object]
    keys, firsts, counts = np.unique(leaf_and_label, return_index=True, return_counts=True)
    # Each class has the same prior, and background as much as all of them.
    shares = counts / np.bincount(labels, minlength=classes)[keys % classes] / classes
    totals = np.bincount(keys // classes, shares, len(leaves)) + (clutter_counts + 0.5) / max(len(clutter), 1)
    runs = np.empty(len(keys), RUN)
    runs["first"] = firsts
    runs["count"] = counts.clip(max=_MAX_VOTES)
    runs["label"] = keys % classes
    runs["weight"] = np.sqrt(shares / totals[keys // classes])
    bounds = np.searchsorted(keys // classes, np.arange(len(leaves) + 1))
    nodes["a"][leaves] = bounds[:-1] & 0xFFFF
    nodes["b"][leaves] = bounds[:-1] >> 16
    nodes["threshold"][leaves] = bounds[1:]
    return Tree(nodes.copy(), runs, votes[order[is_object]])


@kernel
def _grow(
    patches: UInt8s,
    labels: Ints,
    votes: Records,
    classes: int,
    measures: Measures,
    seed: int,
    order: Int32s,
    nodes: Records,
    spans: Int32s,
) -> int:
    """Return the node count. A node has the patches `order[begin:end]`; `spans` holds those and its depth."""
    np.random.seed(seed)
    spare, count, index = np.empty_like(order), 1, 0
    n_log_n = np.zeros(_MAX_SAMPLE + 1, np.float32)
    for n in range(1, len(n_log_n)):
        n_log_n[n] = n * np.log(n)
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, len(order), 0
    while index < count:
        begin = spans[index, 0]
        end = spans[index, 1]
        depth = spans[index, 2]
        node = nodes[index]
        node.next, index, largest_class, run = -1, index + 1, 0, 0
        for i in range(begin, end):
            run = run + 1 if i > begin and labels[order[i]] == labels[order[i - 1]] else 1
            largest_class = max(largest_class, run * (labels[order[i]] < classes))
        if depth == _MAX_DEPTH or largest_class < _MIN_TO_SPLIT:
            continue
        sample = np.empty(min(end - begin, _MAX_SAMPLE), np.int32)
        for i in range(len(sample)):
            sample[i] = order[begin + i * np.int64(end - begin) // len(sample)]
        if not _choose_test(patches, labels, votes, classes, measures, sample, n_log_n, node):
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
        spans[count, 0], spans[count, 1], spans[count, 2] = begin, middle, depth + 1
        spans[count + 1, 0], spans[count + 1, 1], spans[count + 1, 2] = middle, end, depth + 1
        count += 2
    return count


@kernel
def _choose_test(
    patches: UInt8s,
    labels: Ints,
    votes: Records,
    classes: int,
    measures: Measures,
    sample: Int32s,
    n_log_n: Float32s,
    node: Any,
) -> bool:
    """Put the best test in the node, and return whether any splits the sampled patches."""
    firsts = np.empty(_TESTS, np.uint16)
    seconds = np.empty(_TESTS, np.uint16)
    thresholds = np.empty(_TESTS, np.int16)
    for t in range(_TESTS):
        bits = np.random.randint(1 << 30)
        firsts[t] = bits % PATCH_BYTES
        # A byte against one of the same channel, or a quarter of the time against any.
        channel = bits >> 26 if bits >> 24 & 3 == 0 else bits % PLANES
        seconds[t] = bits // PATCH_BYTES % (PATCH_BYTES // PLANES) * PLANES + channel
        patch = patches[sample[np.random.randint(len(sample))]]
        thresholds[t] = np.int16(patch[firsts[t]]) - np.int16(patch[seconds[t]])
    by_location, gains = np.random.random() < 0.5, np.zeros(_TESTS, np.float32)
    # The number of patches that go left and their votes' sums, for the class at hand and for all objects.
    left = np.zeros((3, _TESTS), np.float32)
    objects = np.zeros((3, _TESTS), np.float32)
    flags = np.empty(_TESTS, np.float32)
    whole, all_objects = np.zeros(3, np.float32), np.zeros(3, np.float32)
    for i in range(len(sample)):
        patch = patches[sample[i]]
        label = labels[sample[i]]
        y = votes[sample[i]].y
        x = votes[sample[i]].x
        for t in range(_TESTS):
            flags[t] = np.int16(patch[firsts[t]]) - np.int16(patch[seconds[t]]) < thresholds[t]
        for row, value in enumerate((np.float32(1), np.float32(y), np.float32(x))):
            whole[row] += value
            for t in range(_TESTS if by_location or not row else 0):
                left[row, t] += value * flags[t]
        if label < classes and (i + 1 == len(sample) or labels[sample[i + 1]] != label):
            if by_location and measures.location_by_class:
                _add_closeness(left, whole, gains)
            for t in range(0 if by_location else _TESTS):
                purity = n_log_n[int(left[0, t])] + n_log_n[int(whole[0] - left[0, t])]
                gains[t] += measures.classes * purity
            for row in range(3):
                all_objects[row], whole[row] = all_objects[row] + whole[row], 0
                for t in range(_TESTS):
                    objects[row, t], left[row, t] = objects[row, t] + left[row, t], 0
    if by_location and not measures.location_by_class:
        _add_closeness(objects, all_objects, gains)
    best, best_gain = -1, -np.inf
    for t in range(_TESTS):
        sides = (
            (int(objects[0, t]), int(left[0, t])),
            (int(all_objects[0] - objects[0, t]), int(whole[0] - left[0, t])),
        )
        gain = np.float64(gains[t])
        for on_objects, on_background in sides:
            mixed = n_log_n[on_objects + on_background] - n_log_n[on_objects] - n_log_n[on_background]
            gain -= (measures.classes * n_log_n[on_objects] + measures.background * mixed) * (not by_location)
            gain -= np.inf if on_objects + on_background < _MIN_LEAF else 0
        best, best_gain = (t, gain) if gain > best_gain else (best, best_gain)
    node.a, node.b, node.threshold = firsts[best], seconds[best], thresholds[best]
    return best >= 0


@kernel
def _add_closeness(left: Float32s, whole: Float32s, gains: Float32s) -> None:
    """The squared distances of votes from their side's mean add up to a constant, less this."""
    for t in range(len(gains)):
        n, y, x = left[0, t], left[1, t], left[2, t]
        gains[t] += (y * y + x * x) / max(n, np.float32(1))
        n, y, x = whole[0] - n, whole[1] - y, whole[2] - x
        gains[t] += (y * y + x * x) / max(n, np.float32(1))
