"""The vote: at every second place, the sum of the responses of the atoms in a component's sparse code.

Atoms are added a batch at a time, to blocks of VECTOR_BYTES places on both sides. A block is given up as soon
as none of its places is on course for the component's gate.
"""

from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Int8s, Ints, UInt8s, UInt32s
from sightdb.detect.dpm.proposers.sketch.cascade import Search
from sightdb.detect.dpm.proposers.sketch.shortlist import (
    MAX_VOTE,
    NO_VOTE,
    Shortlists,
    VoteRow,
    level_penalty,
    offer,
    restart,
    vote_count,
)
from sightdb.detect.dpm.proposers.sketch.sparse_code import CODE_LENGTH
from sightdb.detect.kernels.jit import inner_kernel, kernel
from sightdb.detect.kernels.products import aligned_bytes
from sightdb.detect.kernels.simd import NIBBLE_BATCH, VECTOR_BYTES, add_nibbles

_VOTES_PER_STD = 16.0
"""What a place gains for each standard deviation of its template's score, on average."""
_VOTE_MARGIN = 0.7
"""How far below the gate a place's vote may lie, in standard deviations."""
_MARGINS = (-1.5, -0.5, 0.2, _VOTE_MARGIN + 0.1)
"""How far below the gate a block's best place may be heading after each batch. Chosen on VOC2007 trainval.

The first are negative, since a few atoms favour some of a block's places by chance.
"""


class VoteMap(NamedTuple):
    """Room for one component's vote on one grid."""

    votes: Int8s
    """(2 sides, places)"""
    blocks: Ints
    """The first places of the blocks that are not given up."""
    starts: UInt32s
    """Where each atom's responses begin in the flat planes."""


@kernel
def new_vote_map(planes: UInt8s) -> VoteMap:
    """Allocate a map that is large enough for any grid of these `atom_planes`."""
    blocks = planes.shape[2] // VECTOR_BYTES + 1
    votes = aligned_bytes(2 * blocks * VECTOR_BYTES).reshape(2, -1)
    return VoteMap(votes, np.empty(blocks, np.int64), np.empty(CODE_LENGTH, np.uint32))


@inner_kernel
def gather_votes(
    search: Search, planes: UInt8s, codes: UInt8s, chosen: Ints, vote_map: VoteMap, lists: Shortlists
) -> None:
    """Fill list i for the i-th chosen component. All take their turn at a grid while it is in the cache."""
    sketch, components = search.sketch, search.models.components
    for i, c in enumerate(chosen):
        restart(lists, i, (search.gates[components[c].model] - _VOTE_MARGIN) * _VOTES_PER_STD)
    for index in range(len(sketch.grids) - 1, -1, -1):
        grid = sketch.grids[index]
        for i, c in enumerate(chosen):
            component, penalty = components[c], level_penalty(sketch, search.templates.table[c], index)
            count = vote_count(grid, component)
            if vote(planes, codes[c], grid, count, penalty, search.gates[component.model], vote_map):
                for side in range(component.sides):
                    offer(lists, i, vote_map.votes[side], count, VoteRow(index, side, grid.first, 256, 0))


@inner_kernel
def vote(
    planes: UInt8s, code: UInt8s, grid: Any, count: int, penalty: float, gate: float, vote_map: VoteMap
) -> bool:
    """Fill the map's first `count` places with penalised votes. Return whether any may pass the gate."""
    votes, blocks, starts = vote_map
    atoms, ys, xs = code[0], code[1], code[2]
    first, stride, length = np.uint32(grid.first), np.uint32(grid.stride), np.uint32(planes.shape[2])
    for t in range(CODE_LENGTH):
        cell = np.uint32(first + ys[t] * stride + xs[t])
        starts[t] = np.uint32(2 * atoms[t] + (cell & 1)) * length + (cell >> 1)
    initial, live = np.int8(round(-penalty * _VOTES_PER_STD)), -(-count // VECTOR_BYTES)
    for n in range(live):
        blocks[n] = n * VECTOR_BYTES
    for batch in range(0, CODE_LENGTH, NIBBLE_BATCH):
        share = (batch + NIBBLE_BATCH) / CODE_LENGTH
        on_course = initial + share * (gate + penalty - _MARGINS[batch // NIBBLE_BATCH]) * _VOTES_PER_STD
        least, kept = np.int8(min(max(on_course, NO_VOTE), MAX_VOTE)), 0
        for n in range(live):
            blocks[kept] = block = blocks[n]
            kept += add_nibbles(planes, starts, batch, block, votes, initial, least)
        live = kept
    return live > 0
