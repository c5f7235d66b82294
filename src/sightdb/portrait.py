"""A class on one sheet: what its filters look for, what it has found, and what it learned from."""

import io
import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sightdb.detect.geometry import PART_CELLS, Array
from sightdb.detect.model import Component
from sightdb.detect.quantise import as_floats
from sightdb.drawing import draw
from sightdb.errors import UnreadableFileError
from sightdb.picture_files import BACKGROUND
from sightdb.results import Crop, Hit
from sightdb.store.registry import NewModel

_CELL_PX = 12
"""Of a part. A root's cells are twice as large."""
WIDTH_PX, _GAP_PX, _HEADING_PX = 1500, 8, 26
_TILE_PX = (178, 150)
_TILES = 8

log = logging.getLogger(__name__)


def portrait(stored: NewModel, best: Sequence[Hit], worst: Sequence[Hit]) -> Image.Image:
    """Hits come best first. Rows that would be empty are left out."""
    examples = stored.examples
    components = [] if stored.checkpoint else as_floats(stored.model)
    rows = {
        f"{stored.name}: the root and the parts of each component": [
            picture for component in components for picture in _filters(component)
        ],
        "best hits": _hits(best),
        "weakest hits that a search shows": _hits(
            [hit for hit in worst[::-1] if hit.frame_id not in {own.frame_id for own in best}]
        ),
        "examples that fit best": _crops(examples[:_TILES]),
        "examples that fit worst": _crops(examples[_TILES:][::-1][:_TILES]),
    }
    headings, placed, top = [], [], _GAP_PX
    if not components:  # A neural filter is no picture.
        headings, top = [(f"{stored.name}, a neural class", top)], top + _HEADING_PX
    for heading, pictures in rows.items():
        if pictures:
            headings.append((heading, top))
            left, top = _GAP_PX, top + _HEADING_PX
            bottom = top
            for picture in pictures:
                if left + picture.width > WIDTH_PX:
                    left, top = _GAP_PX, bottom
                placed.append((picture, (left, top)))
                left = left + picture.width + _GAP_PX
                bottom = max(bottom, top + picture.height + _GAP_PX)
            top = bottom + _GAP_PX
    sheet = Image.new("RGB", (WIDTH_PX, top), BACKGROUND)
    for picture, corner in placed:
        sheet.paste(picture, corner)
    for heading, y in headings:
        ImageDraw.Draw(sheet).text((_GAP_PX, y), heading, "white", ImageFont.load_default(17))
    return sheet


def _filters(component: Component) -> list[Image.Image]:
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


def _strokes(weights: Array, peers: Array, cell_px: int) -> Image.Image:
    """In each cell, a stroke along every edge that is rewarded, as bright as its weight among `peers`."""
    strengths, most = ((own[..., :9] + own[..., 9:18] + own[..., 18:27]).clip(0) for own in (weights, peers))
    angles = np.radians(20 * np.arange(9))[:, None, None]
    y, x = np.mgrid[:cell_px, :cell_px] - (cell_px - 1) / 2
    strokes = (1.2 - np.abs(x * np.cos(angles) + y * np.sin(angles))).clip(0, 1) * (
        np.hypot(x, y) < cell_px / 2
    )
    cells = (strengths[..., None, None] * strokes).max(axis=2) / (np.percentile(most, 99.5) or 1)
    pixels = cells.swapaxes(1, 2).reshape(len(weights) * cell_px, -1).clip(0, 1) * 255
    return Image.fromarray(pixels.astype(np.uint8))


def _hits(hits: Sequence[Hit]) -> list[Image.Image]:
    pictures = []
    for hit in hits:
        try:
            pictures.append(draw(hit.path, hit.detections[:1], _TILE_PX, hit.time_s))
        except UnreadableFileError as error:
            log.warning("Cannot draw %s", error)
    return pictures


def _crops(crops: Sequence[Crop]) -> list[Image.Image]:
    pictures = []
    for crop in crops:
        with suppress(OSError, ValueError), Image.open(io.BytesIO(crop.jpeg), formats=["JPEG"]) as image:
            scale = min(_TILE_PX[0] / image.width, _TILE_PX[1] / image.height)
            tile = image.convert("RGB").resize(
                (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
            )
            ImageDraw.Draw(tile).rectangle([edge * scale for edge in crop.box], outline="#e8b04a", width=2)
            pictures.append(tile)
    return pictures
