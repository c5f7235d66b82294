"""Draws detections on pictures, one at a time or as a contact sheet."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageColor, ImageDraw, ImageFont

from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.media.inputs import as_picture
from sightdb.plotting.picture_files import BACKGROUND, DRAWING_SUFFIX, require_picture_path, save_picture
from sightdb.requests import PictureLike
from sightdb.results import Detection, Hit
from sightdb.text import as_text

MAX_SHEET_HITS = 1000
_DRAWN_PIXELS = 1600 * 1200
_TILE_PX = (320, 240)
_CAPTION_PX, _GAP_PX, _COLUMNS = 20, 6, 5
SHEET_WIDTHS_PX = [columns * (_TILE_PX[0] + _GAP_PX) + _GAP_PX for columns in range(1, _COLUMNS + 1)]

log = logging.getLogger(__name__)


def draw(
    path: PictureLike,
    detections: Sequence[Detection],
    fit: tuple[int, int] | None = None,
    time_s: float | None = None,
    names: Sequence[str] = (),
) -> Image.Image:
    """Return a photo, or a video's frame at `time_s`, with its boxes, shrunk to two megapixels or to `fit`.

    A class's colour is set by its place among `names`, which are by default those that are drawn.
    """
    picture = as_picture(path, 4 * fit[0] * fit[1] if fit else _DRAWN_PIXELS, time_s)
    image = Image.fromarray(picture.pixels)
    image.thumbnail(fit or image.size)
    scale, pen = image.width / picture.size[0], ImageDraw.Draw(image)
    font = ImageFont.load_default(max(12, max(image.size) // 50))
    names = names or sorted({detection.class_name for detection in detections})
    for detection in sorted(detections, key=lambda detection: detection.confidence):
        x0, y0, x1, y1 = (edge * scale for edge in detection.box)
        colour = ImageColor.getrgb(f"hsv({137 * names.index(detection.class_name) % 360},55%,100%)")
        line_px = max(2, max(image.size) // 300)
        pen.rectangle((x0, y0, max(x0, x1 - 1), max(y0, y1 - 1)), outline=colour, width=line_px)
        label = f"{detection.class_name} {detection.confidence:.2f}"
        _, _, width, height = font.getbbox(label)
        left, top = max(0, min(x0, image.width - width - 4)), max(0, y0 - height - 2)
        pen.rectangle((left, top, left + width + 4, top + height + 2), colour)
        pen.text((left + 2, top), label, "black", font)
    return image


def drawing_paths(paths: Sequence[str], folder: Path, replace: bool) -> dict[str, Path]:
    """Name each picture's drawing, and raise if one of them may not be saved.

    A name is <name>.boxes.png, numbered where it would replace an input or another drawing.
    """
    taken = {Path(path).resolve() for path in paths}
    folder, targets, tried = folder.resolve(), dict[str, Path](), Counter[str]()
    for path in paths:
        stem = Path(path).stem
        while path not in targets:
            tried[stem] += 1
            target = folder / (stem + (f"-{tried[stem]}" if tried[stem] > 1 else "") + DRAWING_SUFFIX)
            if target not in taken:
                require_picture_path(target, replace)
                taken.add(target)
                targets[path] = target
    return targets


def save_drawings(
    paths: Sequence[str],
    detections: Sequence[Detection],
    folder: str | os.PathLike[str],
    *,
    replace: bool = False,
) -> None:
    """Save each picture with its boxes in `folder`. `replace` also overwrites files that are the user's."""
    by_path = defaultdict(list)
    for detection in detections:
        by_path[detection.path].append(detection)
    targets = drawing_paths([*map(os.fspath, paths)], Path(folder), replace)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, target in targets.items():
        save_picture(draw(path, by_path[path]), target, replace)


def _clock(seconds: float) -> str:
    return f"{seconds // 60:.0f}:{seconds % 60:04.1f}"


def contact_sheet(hits: Sequence[Hit]) -> Image.Image:
    """Return one image of the hits in rows, best first, each above its file's name."""
    if len(hits) > MAX_SHEET_HITS:
        raise SightdbError(f"a sheet holds up to {MAX_SHEET_HITS:,} pictures; lower the limit")
    step_x, step_y = _TILE_PX[0] + _GAP_PX, _TILE_PX[1] + _CAPTION_PX + _GAP_PX
    columns = min(_COLUMNS, max(1, len(hits)))
    rows = max(1, -(-len(hits) // _COLUMNS))
    sheet = Image.new("RGB", (SHEET_WIDTHS_PX[columns - 1], rows * step_y + _GAP_PX), BACKGROUND)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    names = sorted({detection.class_name for hit in hits for detection in hit.detections})
    if not hits:
        pen.text((sheet.width / 2, sheet.height / 2), "no matches", "white", font, "mm")
    for rank, hit in enumerate(hits):
        left = _GAP_PX + rank % columns * step_x
        top = _GAP_PX + rank // columns * step_y
        middle = left + _TILE_PX[0] // 2
        try:
            tile = draw(hit.path, hit.detections, _TILE_PX, hit.time_s, names)
            sheet.paste(tile, (middle - tile.width // 2, top + _TILE_PX[1] - tile.height))
        except UnreadableFileError as error:
            log.warning("Cannot draw %s", error)
            pen.text((middle, top + _TILE_PX[1] // 2), "unreadable", "grey", font, "mm")
        name = " ".join(as_text(Path(hit.path).name).split())
        caption = f"{rank + 1}. {name if len(name) <= 28 else name[:12] + '...' + name[-13:]}"
        if hit.start_s is not None and hit.end_s is not None:
            caption += f"  {_clock(hit.start_s)}-{_clock(hit.end_s)}"
        pen.text((middle, top + _TILE_PX[1] + 3), caption, "white", font, "ma")
    return sheet
