"""A forest as flat arrays, and how a patch finds its leaf."""

from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.proposers.hough.channels import PATCH_CELLS, PLANES
from sightdb.detect.kernels.jit import kernel

NODE = np.dtype([("next", "<i4"), ("a", "<u2"), ("b", "<u2"), ("threshold", "<i4")])
"""A patch goes to node `next` if its byte a less its byte b is below the threshold, else to the one after.

A leaf has `next` = -1 - its number. Its runs are those from `a + (b << 16)` up to `threshold`.
"""
RUN = np.dtype([("first", "<i4"), ("count", "<u2"), ("label", "<u2"), ("weight", "<f4")])
"""A leaf's votes for one class, which share `weight`.

That is the square root of the chance that a patch there is of that class: a small leaf is too sure.
"""
VOTE = np.dtype([("y", "i1"), ("x", "i1"), ("height", "u1"), ("width", "u1")])
"""In cells: from a patch's centre to its object's, and the object's size."""

SCALES = 2.0 ** (1 - np.arange(11) / 2)
"""By which pictures are enlarged or shrunk, so that an object has about the size of the examples."""
_ABREAST = 32


class Tree(NamedTuple):
    nodes: Array
    runs: Array
    votes: Array

    @classmethod
    def from_buffers(cls, *buffers: bytes | Array) -> "Tree":
        return cls(*map(np.frombuffer, buffers, (NODE, RUN, VOTE)))


class Taxonomy(NamedTuple):
    """Classes are the first nodes, and the root is the last."""

    parents: Array
    linkages: Array
    """The distance at which a node's children were joined; 0 for a class."""


class Forest(NamedTuple):
    trees: list[Tree]
    taxonomy: Taxonomy
    scale_ranges: Array
    """(classes, 2): the first and the last of SCALES at which each is looked for."""
    typical_votes: Array
    """The vote that each class's best peak usually gets in a photo."""


@kernel
def first_run(leaf: Any) -> Any:
    return np.int64(leaf.a) + (np.int64(leaf.b) << 16)


@kernel
def descend(nodes: Array, cells: Array, row_bytes: int, starts: Array, leaves: Array) -> None:
    """Give each patch, which starts at a byte of the flat `cells`, its leaf's node.

    Several go down together, so that the waits for their nodes overlap.
    """
    line, at = PATCH_CELLS * PLANES, np.empty(_ABREAST, np.int32)
    for first in range(0, len(starts), _ABREAST):
        count = moving = min(_ABREAST, len(starts) - first)
        own = np.arange(first, first + count)
        at[:] = 0
        while moving:
            still = 0
            for i in range(moving):
                node, patch = nodes[at[i]], own[i]
                a, b, is_split = np.int64(node.a), np.int64(node.b), node.next >= 0
                a, b = a * is_split, b * is_split
                left = cells[starts[patch] + a // line * row_bytes + a % line]
                right = cells[starts[patch] + b // line * row_bytes + b % line]
                leaves[patch] = at[i]
                at[still] = node.next + (np.int32(left) - np.int32(right) >= node.threshold)
                own[still] = patch
                still += is_split
            moving = still
