"""Decodes pictures as a viewer shows them: upright, in RGB, and no larger than needed."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import Image, UnidentifiedImageError

from sightdb.detect.geometry import Array
from sightdb.errors import UnreadableFileError
from sightdb.indexer.media.sources import open_source

MAX_PIXELS = 300_000_000
_LONGEST_SIDE_PX = 65_536  # Kernels number cells in 16 bits.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")
EXTENSIONS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".avif", ".avifs", ".heic", ".heif", ".hif", ".jp2", ".ppm", ".pgm", ".pbm"),
}
NOT_A_PICTURE = "not a picture that sightdb can read"
_MOST_ENLARGED = 2
_ORIENTATION_TAG = 0x0112
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow's own guard would refuse a 200-megapixel phone photo; MAX_PIXELS takes its place.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


class Picture(NamedTuple):
    pixels: Array
    """uint8 (height, width, 3), at the working size."""
    size: tuple[int, int]
    """(width, height) of the upright original."""

    @property
    def to_original(self) -> Array:
        """What a box in `pixels` is multiplied by."""
        return np.tile(np.divide(self.size, self.pixels.shape[1::-1]), 2)

    def at_least(self, min_pixels: int) -> "Picture":
        """Enlarged toward that area, but to no more than twice its sides."""
        height, width, _ = self.pixels.shape
        factor = min((min_pixels / (width * height)) ** 0.5, _MOST_ENLARGED)
        if factor <= 1:
            return self
        larger = round(width * factor), round(height * factor)
        return Picture(
            np.asarray(Image.fromarray(self.pixels).resize(larger, Image.Resampling.BICUBIC)), self.size
        )


def working_size(width: int, height: int, max_pixels: int) -> tuple[int, int]:
    factor = min(1.0, (max_pixels / (width * height)) ** 0.5, _LONGEST_SIDE_PX / max(width, height))
    return max(1, round(width * factor)), max(1, round(height * factor))


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[BufferedReader]:
    """The open file. A failure to read it is an UnreadableFileError."""
    try:
        with open_source(path) as file:
            yield file
    except OSError as error:
        raise UnreadableFileError(path, error.strerror or str(error)) from None


def read_picture(path: str | os.PathLike[str], max_pixels: int) -> Picture:
    with reading(path) as file, opened(file) as image:
        return as_shown(image, max_pixels)


@contextmanager
def opened(file: BufferedReader) -> Iterator[Image.Image]:
    """The block raises OSError if reading fails, and UnreadableFileError if the bytes are no picture."""
    try:
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
        return
    except UnidentifiedImageError:
        cause = NOT_A_PICTURE if file.seek(0, os.SEEK_END) else "the file is empty"
    except Image.DecompressionBombError:
        cause = f"the picture has more than {MAX_PIXELS:,} pixels"
    except Exception as error:  # Decoders raise many types on damaged input.
        if isinstance(error, MemoryError) or getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise OSError(
                getattr(error, "errno", errno.ENOMEM), getattr(error, "strerror", "out of memory")
            ) from None
        cause = f"the picture is damaged: {error}"
    raise UnreadableFileError(file.name, cause)


def as_shown(image: Image.Image, max_pixels: int) -> Picture:
    width, height = image.size
    working = working_size(width, height, max_pixels)
    drafted = image.draft(None, working)
    image.load()  # TIFF turns itself upright here, and drops its tag.
    shown = _to_rgb(image).resize(working, Image.Resampling.BOX, drafted[1] if drafted else None)
    orientation = _orientation(image)
    if orientation in _UPRIGHT:
        shown = shown.transpose(_UPRIGHT[orientation])
    return Picture(np.asarray(shown), (height, width) if orientation in (5, 6, 7, 8) else (width, height))


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(_ORIENTATION_TAG, 1))
    except Exception:  # Junk in the metadata does not spoil the pixels.
        return 1


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow would clip these at 255. Features do not depend on brightness, so use the whole range.
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        values -= min(values.min(), 0)
        image = Image.fromarray((values * (255 / (values.max() or 1))).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
