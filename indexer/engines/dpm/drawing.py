"""Draws a component's filters as HOG glyphs."""

import numpy as np
from PIL import Image, ImageDraw

from sightdb.detect.arrays import Floats
from sightdb.detect.dpm.cells import PART_CELLS
from sightdb.detect.dpm.model import Component

_CELL_PX = 12
"""The side of a part's cell. A root's cells are twice as large."""


def draw_filters(component: Component) -> list[Image.Image]:
    """Return a picture of the root filter and one of the parts at their anchors, where it has them."""
    pictures = [] if component.root is None else [_strokes(component.root, component.root, 2 * _CELL_PX)]
    if len(component.parts):
        rows, cols = np.multiply(component.shape_cells, 2 * _CELL_PX).tolist()
        pictures.append(parts := Image.new("RGB", (cols, rows)))
        for weights, anchor in zip(component.parts, component.anchors_cells, strict=True):
            top, left = (anchor * _CELL_PX).tolist()
            parts.paste(_strokes(weights, component.parts, _CELL_PX), (left, top))
            side = PART_CELLS * _CELL_PX - 1
            ImageDraw.Draw(parts).rectangle((left, top, left + side, top + side), outline="#e8b04a")
    return pictures


def _strokes(weights: Floats, peers: Floats, cell_px: int) -> Image.Image:
    """Draw a stroke for each rewarded edge in each cell, as bright as its weight among `peers`."""
    # The two signed channels of each orientation are added to its unsigned one.
    sums = (hog[..., :9] + hog[..., 9:18] + hog[..., 18:27] for hog in (weights, peers))
    strengths, peer_strengths = (total.clip(0) for total in sums)
    angles = np.radians(20 * np.arange(9))[:, None, None]
    y, x = np.mgrid[:cell_px, :cell_px] - (cell_px - 1) / 2
    strokes = (1.2 - np.abs(x * np.cos(angles) + y * np.sin(angles))).clip(0, 1)
    strokes *= np.hypot(x, y) < cell_px / 2
    cells = (strengths[..., None, None] * strokes).max(axis=2) / (np.percentile(peer_strengths, 99.5) or 1)
    pixels = cells.swapaxes(1, 2).reshape(len(weights) * cell_px, -1).clip(0, 1) * 255
    return Image.fromarray(pixels.astype(np.uint8))
