"""Training patches: the cells under a component's root at one place, and all that its parts can reach."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import int64

from sightdb.detect.arrays import Bools, Float32s, Float64s, Floats, Int8s, Int32s, Ints, Records, UInt8s
from sightdb.detect.dpm.cells import PART_CELLS, SHIFT_CELLS
from sightdb.detect.dpm.filters import oriented
from sightdb.detect.dpm.model import Component, Models
from sightdb.detect.dpm.pyramid import LEVEL, Pyramid, cell_at
from sightdb.detect.kernels.channels import CHANNELS
from sightdb.detect.kernels.jit import kernel

SLOTS = 6


class Patches(NamedTuple):
    """The samples of one component, mirrored where need be to match its stored side."""

    cells: UInt8s
    """uint8 (n, cells * CHANNELS): the root's rows, and then the rows of the finer level."""
    finest: Bools
    """bool (n,): whether the root lies in the finest octave."""
    scores: Float32s
    moves: Int8s
    """int8 (n, SLOTS, parts, 2): placements of the parts. The first is where they were found."""
    duals: Float64s
    """(n, SLOTS): each placement's weight in the last SVM."""

    @classmethod
    def blank(cls, count: int, shape_cells: tuple[int, int], parts: int) -> Patches:
        """Allocate `count` patches, whose cells are left unset."""
        rows, cols = shape_cells
        cells = np.empty((count, (rows * cols + part_extent(rows) * part_extent(cols)) * CHANNELS), np.uint8)
        moves = np.zeros((count, SLOTS, parts, 2), np.int8)
        return cls(cells, np.zeros(count, bool), np.zeros(count, np.float32), moves, np.zeros((count, SLOTS)))

    @classmethod
    def none(cls, component: Component) -> Patches:
        """Return no patches, in the component's shape."""
        return cls.blank(0, component.shape_cells, len(component.parts))

    @classmethod
    def join(cls, groups: Sequence[Patches]) -> Patches:
        """Concatenate groups of patches."""
        return cls(*map(np.concatenate, zip(*groups, strict=True)))

    def pick(self, chosen: Ints | slice) -> Patches:
        """Return the chosen patches: a view for a slice, else a copy."""
        return Patches._make(array[chosen] for array in self)


class PatchLayout(NamedTuple):
    """Where a component's filters lie in a patch, in bytes."""

    root: int
    """The root's length, or 0 if there is none."""
    parts: Ints
    """Where each begins at its anchor."""
    stride: int

    @classmethod
    def of(cls, component: Component) -> PatchLayout:
        """Return the layout of a component's patches."""
        rows, cols = component.shape_cells
        ys, xs = component.anchors_cells.astype(np.int64).T + SHIFT_CELLS
        stride = part_extent(cols) * CHANNELS
        starts = (rows * cols + xs) * CHANNELS + ys * stride
        return cls(0 if component.root is None else component.root.size, starts, stride)

    @property
    def weights(self) -> int:
        """The number of weights in all the filters."""
        return self.root + len(self.parts) * PART_CELLS * PART_CELLS * CHANNELS


def part_extent(root_cells: int) -> int:
    """Return how many finer cells the parts can reach, along an axis where the root has `root_cells`."""
    return 2 * (root_cells + SHIFT_CELLS)


def cut_patches(pyramid: Pyramid, models: Models, placed: Records) -> Patches:
    """Cut out the patches at one or more PLACED records of one component."""
    rows, cols, parts = models.components[["rows", "cols", "parts"]][placed["component"][0]].item()
    patches = Patches.blank(len(placed), (rows, cols), parts)
    _cut(pyramid, placed, rows, cols, patches.cells)
    patches.finest[:] = placed["level"] < 2 * pyramid.per_octave
    patches.scores[:] = placed["score"]
    patches.moves[:, 0] = placed["moves"][:, :parts]
    return patches


def as_pyramid(patches: Patches, component: Component) -> Pyramid:
    """View patches as a pyramid for the verifier. Patch i is the place (0, 0) of level `count + i`."""
    count, (rows, cols) = len(patches.cells), component.shape_cells
    cells, levels = patches.cells.reshape(-1, CHANNELS), np.zeros((2, count), LEVEL)
    starts = np.arange(count) * (patches.cells.shape[1] // CHANNELS)
    levels["origin"] = starts + rows * cols + SHIFT_CELLS * (part_extent(cols) + 1), starts
    levels["stride"] = [[part_extent(cols)], [cols]]
    levels["rows"] = rows
    levels["cols"] = cols
    return Pyramid(cells, levels.ravel(), count, 0, 0)


def mean_sample(patches: Patches, shape: PatchLayout) -> Floats:
    """Return the mean of the cells under the filters, flat, with parts where they were found."""
    total = np.zeros(shape.weights, np.int32)
    _add_samples(patches.cells, patches.moves, shape, total)
    return total / max(1, len(patches.cells))


def as_filters(flat: Floats, component: Component) -> tuple[Floats | None, Floats]:
    """Shape a sample, or weights laid out like one, as the component's root and parts."""
    root, parts = np.split(flat, [len(flat) - component.parts.size])
    parts = parts.reshape(component.parts.shape)
    return None if component.root is None else root.reshape(component.root.shape), parts


@kernel
def load_sample(cells: UInt8s, moves: Int8s, shape: PatchLayout, centre: Int8s, out: Int8s) -> None:
    """Fill `out` with one patch's cells under the filters, for one placement, less `centre`."""
    for i in range(shape.root):
        out[i] = np.int8(cells[i]) - centre[i]
    done = shape.root
    for p in range(len(shape.parts)):
        for y in range(PART_CELLS):
            source = cells[shape.parts[p] + (moves[p, 0] + y) * shape.stride + moves[p, 1] * CHANNELS :]
            target, base = out[done:], centre[done:]
            for i in range(PART_CELLS * CHANNELS):
                target[i] = np.int8(source[i]) - base[i]
            done += PART_CELLS * CHANNELS


@kernel
def _add_samples(cells: UInt8s, moves: Int8s, shape: PatchLayout, total: Int32s) -> None:
    zeros, sample = np.zeros(len(total), np.int8), np.empty(len(total), np.int8)
    for n in range(len(cells)):
        load_sample(cells[n], moves[n, 0], shape, zeros, sample)
        for i in range(len(total)):
            total[i] += sample[i]


@kernel
def _cut(pyramid: Pyramid, placed: Records, rows: int, cols: int, out: UInt8s) -> None:
    for i, place in enumerate(placed):
        level = pyramid.levels[place.level]
        fine = pyramid.levels[place.level - pyramid.per_octave]
        root, rest = out[i, : rows * cols * CHANNELS], out[i, rows * cols * CHANNELS :]
        _copy(pyramid.cells[cell_at(level, place.y, place.x) :], level.stride, cols, int64(place.side), root)
        corner = cell_at(fine, 2 * place.y - SHIFT_CELLS, 2 * place.x - SHIFT_CELLS)
        _copy(pyramid.cells[corner:], fine.stride, 2 * (cols + SHIFT_CELLS), int64(place.side), rest)


@kernel
def _copy(cells: UInt8s, stride: int, cols: int, side: int, out: UInt8s) -> None:
    for y in range(len(out) // (cols * CHANNELS)):
        row = oriented(cells[y * stride : y * stride + cols], cols, side)
        target = out[y * cols * CHANNELS :]
        for i in range(len(row)):
            target[i] = row[i]
