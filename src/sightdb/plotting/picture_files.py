"""Saves sheets, drawings and plots without overwriting a user's own pictures."""

from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageColor

from sightdb.outputs import require_replaceable, saving_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BACKGROUND = "#1c1c1e"
"""The colour behind the pictures on a contact sheet or a class's sheet."""
DRAWING_SUFFIX = ".boxes.png"

_JPEG_ERROR = 24
"""How far JPEG compression may move a colour channel in a sheet's margin."""
_DPI = 100


def require_picture_path(path: Path, replace: bool) -> None:
    """Raise now if `save_picture` would refuse this path."""
    require_replaceable(path, replace, _looks_drawn)


def save_picture(picture: Image.Image | Figure, path: Path, replace: bool) -> None:
    """Save as PNG or JPEG, as the name ends."""
    image_format = "png" if path.suffix.lower() == ".png" else "jpeg"
    with saving_output(path, replace, _looks_drawn) as file:
        if isinstance(picture, Image.Image):
            picture.save(file, image_format, compress_level=1, quality=90)
        else:
            picture.savefig(file, format=image_format)


def _looks_drawn(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG", "JPEG"]) as image:
            return path.name.endswith(DRAWING_SUFFIX) or _looks_like_plot(image) or _looks_like_sheet(image)
    except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        return False


def _looks_like_sheet(image: Image.Image) -> bool:
    """A sheet has one of a few widths, and a margin of the background colour."""
    from sightdb.plotting.class_sheet import WIDTH_PX
    from sightdb.plotting.drawing import SHEET_WIDTHS_PX

    if image.mode != "RGB" or image.width not in (*SHEET_WIDTHS_PX, WIDTH_PX) or "exif" in image.info:
        return False
    margin = image.crop((0, 0, image.width, 1)).tobytes()
    expected = ImageColor.getrgb(BACKGROUND) * image.width
    return all(abs(value - wanted) <= _JPEG_ERROR for value, wanted in zip(margin, expected, strict=True))


def _looks_like_plot(image: Image.Image) -> bool:
    """A plot has Matplotlib's default resolution, and the size that some number of classes gives it."""
    from sightdb.plotting import curves, dendrogram

    return round(image.info.get("dpi", [0])[0]) == _DPI and any(
        abs(image.width - _DPI * width) <= 1 and abs(image.height - _DPI * height) <= 1
        for plot in (curves, dendrogram)
        for width, height in map(plot.figure_inches, range(1, curves.MAX_CURVES + 1))
    )
