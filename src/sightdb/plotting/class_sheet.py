"""Draws a class on one sheet: its filters, its best and weakest hits, and its training examples."""

import io
import logging
from collections.abc import Sequence
from contextlib import suppress

from PIL import Image, ImageDraw, ImageFont

from sightdb.errors import UnreadableFileError
from sightdb.indexer.engines import engine_class
from sightdb.plotting.drawing import draw
from sightdb.plotting.picture_files import BACKGROUND
from sightdb.results import Crop, Hit
from sightdb.store.catalog.registry import NewModel

WIDTH_PX, _GAP_PX, _HEADING_PX = 1500, 8, 26
_TILE_PX = (178, 150)
_TILES = 8

log = logging.getLogger(__name__)


def class_sheet(stored: NewModel, best: Sequence[Hit], worst: Sequence[Hit]) -> Image.Image:
    """Return the sheet as an RGB image. Hits are given best first, and empty rows are left out."""
    examples = stored.examples
    filters = engine_class(stored.engine)(stored.checkpoint).draw(stored.model)
    best_ids = {hit.frame_id for hit in best}
    rows = {
        f"{stored.name}: the root and the parts of each component": filters,
        "best hits": _hits(best),
        "weakest hits that a search shows": _hits(
            [hit for hit in worst[::-1] if hit.frame_id not in best_ids]
        ),
        "examples that fit best": _crops(examples[:_TILES]),
        "examples that fit worst": _crops(examples[_TILES:][::-1][:_TILES]),
    }
    headings, placed, top = [], [], _GAP_PX
    if not filters:
        headings, top = [(f"{stored.name}, a {stored.engine} class", top)], top + _HEADING_PX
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
            size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
            tile = image.convert("RGB").resize(size)
            ImageDraw.Draw(tile).rectangle([edge * scale for edge in crop.box], outline="#e8b04a", width=2)
            pictures.append(tile)
    return pictures
