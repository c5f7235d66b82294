"""Training examples: cropped objects, with their features at the scales that could find them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats, Pixels, Records, UInt8s
from sightdb.detect.dpm.cells import FIRST_PLACE, HYPOTHESIS, OVERHANG_CELLS, ROOT_CELL_PX
from sightdb.detect.dpm.model import FEATURE_GAINS
from sightdb.detect.dpm.pyramid import SMALLEST_SIDE_CELLS, Pyramid, feature_levels, lay_out
from sightdb.detect.dpm.training.layout import Outline
from sightdb.detect.geometry import areas, iou

PER_OCTAVE = 5
_CONTEXT_CELLS, _WIDE_CONTEXT_CELLS = 3, 5.5
_OUTWARD = np.array([-1, -1, 1, 1])
_NEAR_OVERLAP = 0.6  # The verifier looks one cell further, where the overlap can be higher.
_STEPS = 3 * np.mgrid[-2:3, -2:3].reshape(2, -1)
_UNCHANGED = np.ones_like(FEATURE_GAINS)


class Example(NamedTuple):
    """An object cropped from its picture, with its box in the crop."""

    pixels: Pixels
    """uint8 (height, width, 3): the object and what surrounds it, as far as the picture goes."""
    box: Floats
    limits: Floats
    """The box of `pixels`, but infinitely far out on each side that is the picture's own edge."""


class View(NamedTuple):
    """An example's features on one grid of cells. Several, on shifted grids, augment the data."""

    levels: list[tuple[int, float, UInt8s]]
    """As from `feature_levels`, but already in a pyramid's integers."""
    shape_px: tuple[int, ...]
    box: Floats
    limits: Floats
    """What a model must stay within. Past it lies padding that the picture did not have."""
    outline: int
    """The component whose aspect is nearest."""
    near: Records
    """HYPOTHESIS records around which any component may overlap the box well."""

    def pyramid(self) -> Pyramid:
        """Lay the levels out for the verifier."""
        return lay_out(self.levels, PER_OCTAVE, self.shape_px, _UNCHANGED)


def crop_example(pixels: Pixels, box: Floats) -> Example:
    """Crop an object with enough context for any model."""
    margin_px = max(0.9 * float(areas(box) ** 0.5), 0.4 * float((box[2:] - box[:2]).max()), 7 * ROOT_CELL_PX)
    return trimmed(Example(pixels, box, _OUTWARD * np.inf), margin_px)


def trimmed(example: Example, margin_px: float | Floats) -> Example:
    """Crop an example to a margin around its box: one number, or four, one for each edge."""
    whole = np.array([0, 0, *example.pixels.shape[1::-1]])
    kept = (example.box + _OUTWARD * margin_px).clip(0, np.tile(whole[2:], 2)).astype(int)
    x0, y0, x1, y1 = kept
    limits = np.where(kept == whole, example.limits, kept)
    corner = np.array([x0, y0, x0, y0])
    return Example(example.pixels[y0:y1, x0:x1].copy(), example.box - corner, limits - corner)


def make_view(
    example: Example, outlines: Sequence[Outline], rng: np.random.Generator, wide: bool = False
) -> View | None:
    """Return a view on a random grid, or None if the object is too small for the finest level.

    An SVM needs a `wide` one, with limits. It would otherwise learn that objects lie near padding.
    """
    fits = [outline.overlap(example.box) for outline in outlines]
    best_outline = int(np.argmax(fits))
    cell_px = outlines[best_outline].cell_px(example.box)
    if cell_px < 0.72 * ROOT_CELL_PX:
        return None
    context = (_WIDE_CONTEXT_CELLS if wide else _CONTEXT_CELLS) + rng.uniform(size=4) * [1, 1, 0, 0]
    pixels, box, limits = trimmed(example, cell_px * context)
    phase = rng.uniform() * (cell_px > ROOT_CELL_PX)
    nearest = max(PER_OCTAVE, round(PER_OCTAVE * (1 + np.log2(cell_px / ROOT_CELL_PX)) - phase))
    # An object that the picture's edge cuts off may be larger than its box.
    is_cut = np.concatenate([box[:2], pixels.shape[1::-1] - box[2:]]).min() < cell_px / 4
    roots = range(max(PER_OCTAVE, nearest - 1), nearest + 2 + is_cut)
    min_side_px = SMALLEST_SIDE_CELLS * ROOT_CELL_PX * 2 ** ((nearest + phase) / PER_OCTAVE - 1)
    lacking = np.ceil((min_side_px + 1 - np.array(pixels.shape[:2])).clip(0) / 2).astype(int)
    if lacking.any():
        pixels = np.pad(pixels, [*zip(lacking, lacking, strict=True), (0, 0)], "edge")
        box = box + np.tile(lacking[::-1], 2)
        limits = limits + np.tile(lacking[::-1], 2)

    wanted = {*roots, *(level - PER_OCTAVE for level in roots)}
    levels = [
        (level, size, (features * FEATURE_GAINS[:, None, None] + 0.5).astype(np.uint8))
        for level, size, features in feature_levels(pixels, PER_OCTAVE, wanted, phase)
    ]
    shape = pixels.shape[:2]
    near = _near(box, shape, [level for level in levels if level[0] in roots], outlines, best_outline)
    if not len(near):
        return None
    return View(levels, shape, box, limits if wide else _OUTWARD * np.inf, best_outline, near)


def _near(
    box: Floats,
    shape_px: tuple[int, ...],
    levels: list[tuple[int, float, UInt8s]],
    outlines: Sequence[Outline],
    best_outline: int,
) -> Records:
    """Return centred places, and those three and six cells away that overlap once cut to the picture."""
    places, boxes = [np.empty(0, HYPOTHESIS)], [np.empty((0, 4))]
    for level, cell_px, features in levels:
        for component, outline in enumerate(outlines):
            size = np.array(outline.shape_cells)
            last = features.shape[1:] - size + OVERHANG_CELLS + 1
            ys_xs = np.rint((box[1::-1] + box[:1:-1]) / (2 * cell_px) - size / 2)[:, None] + _STEPS
            y, x = ys_xs
            allowed = ((ys_xs >= FIRST_PLACE) & (ys_xs <= last[:, None])).all(axis=0)
            grid = np.zeros(len(y), HYPOTHESIS)
            grid["component"], grid["level"], grid["y"], grid["x"] = component, level, y, x
            places.append(grid[allowed])
            root_boxes = np.stack([x, y, x + size[1], y + size[0]], axis=1)
            boxes.append((root_boxes[allowed] + outline.edges_cells) * cell_px)
    found = np.concatenate(places)
    overlap = iou(np.concatenate(boxes).clip(0, shape_px[::-1] * 2), box[None])[:, 0]
    best_overlap = overlap[found["component"] == best_outline].max(initial=0)
    near = np.tile(found[overlap >= min(_NEAR_OVERLAP, best_overlap)], 2)
    near["side"][len(near) // 2 :] = 1
    return near
