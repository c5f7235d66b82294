"""A forest as flat arrays, and how a patch finds its leaf."""

from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import AnyDtype, Float64s, Floats, Int32s, Ints, Records, UInt8s
from sightdb.detect.dpm.proposers.hough.channels import PATCH_CELLS, PLANES
from sightdb.detect.kernels.jit import kernel

NODE = np.dtype([("next", "<i4"), ("a", "<u2"), ("b", "<u2"), ("threshold", "<i4")])
"""A patch goes to node `next` if its byte a less its byte b is below the threshold, else to the one after.

A leaf has `next` = -1 - its number. Its runs are those from `a + (b << 16)` up to `threshold`.
"""
RUN = np.dtype([("first", "<i4"), ("count", "<u2"), ("label", "<u2"), ("weight", "<f4")])
"""A leaf's votes for one class, which share `weight`.

That is the square root of the chance that a patch there is of that class: a small leaf is overconfident.
"""
VOTE = np.dtype([("y", "i1"), ("x", "i1"), ("height", "u1"), ("width", "u1")])
"""In cells: from a patch's centre to its object's, and the object's size."""

SCALES = 2.0 ** (1 - np.arange(11) / 2)
"""By which pictures are enlarged or shrunk, so that an object has about the size of the examples."""
_BATCH = 32


class Tree(NamedTuple):
    """One tree, as NODE, RUN and VOTE records."""

    nodes: Records
    runs: Records
    votes: Records

    @classmethod
    def from_buffers(cls, *buffers: bytes | AnyDtype) -> Tree:
        """View the three arrays' bytes in place."""
        return cls(*map(np.frombuffer, buffers, (NODE, RUN, VOTE)))


class Taxonomy(NamedTuple):
    """A binary hierarchy of classes. They are the first nodes, and the root is the last."""

    parents: Ints
    linkages: Float64s
    """The distance at which a node's children were joined; 0 for a class."""


class Forest(NamedTuple):
    """The trees of a Hough forest, and what it knows of each class."""

    trees: list[Tree]
    taxonomy: Taxonomy
    scale_ranges: Ints
    """(classes, 2): the first and the last of SCALES at which each is looked for."""
    typical_votes: Floats
    """The vote that each class's best peak usually gets in a photo."""


@kernel
def first_run(leaf: Any) -> Any:
    """Return the index of a leaf's first RUN record."""
    return np.int64(leaf.a) + (np.int64(leaf.b) << 16)


@kernel
def descend(nodes: Records, cells: UInt8s, row_bytes: int, starts: Ints, leaves: Int32s) -> None:
    """Fill `leaves` with the leaf node of each patch, which starts at a byte of the flat `cells`.

    Several go down together, so that the waits for their nodes overlap.
    """
    line, node_ids = PATCH_CELLS * PLANES, np.empty(_BATCH, np.int32)
    for first in range(0, len(starts), _BATCH):
        count = moving = min(_BATCH, len(starts) - first)
        patches = np.arange(first, first + count)
        node_ids[:] = 0
        while moving:
            remaining = 0
            for i in range(moving):
                node, patch = nodes[node_ids[i]], patches[i]
                a, b, is_split = np.int64(node.a), np.int64(node.b), node.next >= 0
                a, b = a * is_split, b * is_split
                left = cells[starts[patch] + a // line * row_bytes + a % line]
                right = cells[starts[patch] + b // line * row_bytes + b % line]
                leaves[patch] = node_ids[i]
                node_ids[remaining] = node.next + (np.int32(left) - np.int32(right) >= node.threshold)
                patches[remaining] = patch
                remaining += is_split
            moving = remaining
