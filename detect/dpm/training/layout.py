"""A model's shape: how many components it has, their sizes, and where their parts rest."""

from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Float64s, Floats, Ints
from sightdb.detect.dpm.cells import PART_CELLS, ROOT_CELL_PX
from sightdb.detect.dpm.statistics import REACH_CELLS
from sightdb.detect.geometry import areas
from sightdb.detect.kernels.jit import kernel

_TINY_CELLS, _SMALL_CELLS, _LARGE_CELLS = 12, 42, 68
_MARGIN_CELLS = 0.5  # A root reaches past its object, so that it sees the whole contour.
_LEFT_UNCOVERED = 0.2  # Of a cell's weight, by each part that lies on it.


class Outline(NamedTuple):
    """A root's size, and the box of the typical object inside it."""

    shape_cells: tuple[int, int]
    edges_cells: Floats

    @property
    def object_cells(self) -> Floats:
        """The typical object's (width, height)."""
        return self.shape_cells[::-1] + self.edges_cells[2:] - self.edges_cells[:2]

    def cell_px(self, box: Floats) -> float:
        """Return the cell size at which the typical object is as large as `box`."""
        return float(np.sqrt(areas(box) / self.object_cells.prod()))

    def overlap(self, box: Floats) -> float:
        """Return the typical object's IoU with `box`, at equal area and centred."""
        shared = np.minimum(self.object_cells * self.cell_px(box), box[2:] - box[:2]).prod()
        return float(shared / (2 * areas(box) - shared))


def outlines(boxes: Floats, components: int) -> list[Outline]:
    """Split (n, 4) boxes into equal groups by aspect. Roots are small enough to find most of them."""
    fifth, median = np.percentile(areas(boxes) / ROOT_CELL_PX**2, [20, 50])
    area = np.clip(fifth, np.clip(median, _TINY_CELLS, _SMALL_CELLS), _LARGE_CELLS)
    aspects = np.sort((boxes[:, 3] - boxes[:, 1]) / (boxes[:, 2] - boxes[:, 0]))
    found = []
    for group in np.array_split(aspects, min(components, len(boxes))):
        size = np.sqrt(area * np.median(group) ** np.array([1, -1]))
        size *= min(1, (REACH_CELLS - 2 * _MARGIN_CELLS) / size.max())
        shape = np.rint(size + 2 * _MARGIN_CELLS).clip(PART_CELLS // 2, REACH_CELLS)
        inset = (shape - size)[::-1] / 2
        found.append(Outline((int(shape[0]), int(shape[1])), np.concatenate([inset, -inset])))
    return found


def tiles(shape_cells: tuple[int, int]) -> Ints:
    """Return (n, 2) anchors of parts that tile a root's box, as Dean et al. have in place of a root."""
    ys, xs = (
        np.linspace(0, 2 * side - PART_CELLS, -(-2 * side // PART_CELLS)).round() for side in shape_cells
    )
    return np.stack(np.meshgrid(ys, xs, indexing="ij"), axis=2).reshape(-1, 2).astype(np.int64)


def anchors(root: Floats, parts: int) -> Ints:
    """Return (n, 2) anchors of parts that cover most of a root's positive weight. A small root gets fewer."""
    energy = np.square(root[..., :-1].clip(0)).sum(axis=2).repeat(2, axis=0).repeat(2, axis=1)
    return _cover(energy.astype(np.float64), min(parts, energy.size // 22))


@kernel
def _cover(energy: Float64s, parts: int) -> Ints:
    """Place parts greedily, and then move each in turn to suit the rest."""
    chosen = np.zeros((parts, 2), np.int64)
    for turn in range(3 * parts):
        anchor, best = chosen[turn % parts], -1.0
        if turn >= parts:
            energy[anchor[0] : anchor[0] + PART_CELLS, anchor[1] : anchor[1] + PART_CELLS] /= _LEFT_UNCOVERED
        for y in range(len(energy) - PART_CELLS + 1):
            for x in range(energy.shape[1] - PART_CELLS + 1):
                total = 0.0
                for dy in range(PART_CELLS):
                    for dx in range(PART_CELLS):
                        total += energy[y + dy, x + dx]
                if total > best:
                    best, anchor[0], anchor[1] = total, y, x
        energy[anchor[0] : anchor[0] + PART_CELLS, anchor[1] : anchor[1] + PART_CELLS] *= _LEFT_UNCOVERED
    return chosen
