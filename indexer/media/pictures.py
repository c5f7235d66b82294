"""Decodes pictures as a viewer shows them: upright, in RGB, and no larger than needed."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BufferedReader
from typing import Any, NamedTuple, cast

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from sightdb.detect.arrays import Float64s, Floats, Pixels
from sightdb.errors import UnreadableFileError
from sightdb.indexer.media import jpeg
from sightdb.indexer.media.memory import MAX_PIXELS, reserved
from sightdb.indexer.media.orientation import ORIENTATIONS, UPRIGHT, inverse, orient, oriented_size
from sightdb.indexer.media.sources import open_source, orientation_override
from sightdb.indexer.media.strips import pixel_digest, shrink_to_rgb
from sightdb.results import Crop

_MAX_SIDE_PX = 1_000_000  # Resizing takes memory for each row and column.
_LONGEST_SIDE_PX = 65_536  # Kernels number cells in 16 bits.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")
EXTENSIONS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".avif", ".avifs", ".heic", ".heif", ".hif", ".jp2", ".ppm", ".pgm", ".pbm"),
}
NOT_A_PICTURE = "not a picture that sightdb can read"
_MAX_ENLARGEMENT = 2
_ORIENTATION_TAG = 0x0112
_PANORAMA_ASPECT = 2.5
_MAX_PANORAMA_PIXELS = 5_000_000
_MAX_PNG_METADATA_BYTES = 128 << 20

# Pillow's own guard would refuse a 200-megapixel phone photo; MAX_PIXELS takes its place.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# Editors write XMP and colour profiles far beyond the megabyte that Pillow allows.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MAX_PNG_METADATA_BYTES)
PngImagePlugin.MAX_TEXT_MEMORY = max(PngImagePlugin.MAX_TEXT_MEMORY, _MAX_PNG_METADATA_BYTES)
pillow_heif.register_heif_opener(depth_images=False, aux_images=False)


class Picture(NamedTuple):
    """A decoded picture, shrunk to its working size."""

    pixels: Pixels
    size: tuple[int, int]
    """(width, height) of the upright original."""

    @property
    def to_original(self) -> Float64s:
        """Return the four factors that take a box in `pixels` to the original's pixels."""
        return np.tile(np.divide(self.size, self.pixels.shape[1::-1]), 2)

    def at_least(self, min_pixels: int) -> Picture:
        """Return the picture enlarged toward that area, but to no more than twice its sides."""
        height, width, _ = self.pixels.shape
        factor = min((_working_area(width, height, min_pixels) / (width * height)) ** 0.5, _MAX_ENLARGEMENT)
        if factor <= 1:
            return self
        larger = round(width * factor), round(height * factor)
        resized = Image.fromarray(self.pixels).resize(larger, Image.Resampling.BICUBIC)
        return Picture(np.asarray(resized), self.size)


def _working_area(width: int, height: int, pixels: int) -> float:
    """A panorama counts as several pictures side by side, each of which gets that many pixels."""
    pictures = max(width, height) / min(width, height) / _PANORAMA_ASPECT
    return max(pixels, min(pixels * pictures, _MAX_PANORAMA_PIXELS))


def working_size(width: int, height: int, max_pixels: int) -> tuple[int, int]:
    """Return the (width, height) at which a picture is searched. It is never enlarged here."""
    area = _working_area(width, height, max_pixels)
    factor = min(1.0, (area / (width * height)) ** 0.5, _LONGEST_SIDE_PX / max(width, height))
    return max(1, round(width * factor)), max(1, round(height * factor))


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[BufferedReader]:
    """Open a file for the block, and turn a failure to read it into UnreadableFileError."""
    try:
        with open_source(path) as file:
            yield file
    except OSError as error:
        raise UnreadableFileError(path, error.strerror or str(error)) from None


def read_picture(path: str | os.PathLike[str], max_pixels: int) -> Picture:
    """Decode a still picture from a path or URL, upright and at its working size."""
    with reading(path) as file:
        return decode(file, max_pixels, orientation_override(file.name))


def embedded_thumbnail(path: str, min_pixels: int, max_pixels: int) -> Picture | None:
    """Decode the small copy that a HEIF picture holds of itself, if it has one of at least `min_pixels`."""
    with reading(path) as file, opened(file) as image:
        size = image.size
        if image.format != "HEIF" or not image.draft(None, working_size(*size, min_pixels)):
            return None
        small = decode_upright(image, max_pixels, orientation_override(path))
        return Picture(small.pixels, size if small.size == image.size else size[::-1])


def decode(file: BufferedReader, max_pixels: int, override: int | None) -> Picture:
    """Decode a still picture. `override` is a sidecar's orientation, which replaces the file's."""
    with opened(file) as image:
        if image.format in jpeg.FORMATS:
            return _decode_jpeg(file, image, max_pixels, override)
        with reserved(image.width * image.height), closing(image):
            return decode_upright(image, max_pixels, override)


def decode_and_hash(file: BufferedReader, max_pixels: int, override: int | None) -> tuple[Picture, bytes]:
    """Decode a still picture, and return it with a digest of its full-size pixels and orientation."""
    with opened(file) as image, reserved(image.width * image.height), closing(image):
        applied = _applied_by_decoder(image)
        picture = decode_upright(image, max_pixels, override)
        return picture, pixel_digest(image) + bytes([override or _stored_orientation(image, applied)])


def stored_orientation(file: BufferedReader) -> int:
    """Return the orientation that the picture's own metadata gives."""
    with opened(file) as image:
        # A PNG's EXIF may follow its pixels, which Pillow then decodes to reach it.
        decoded_pixels = image.width * image.height if image.format == "PNG" else 0
        with reserved(decoded_pixels), closing(image):
            return _stored_orientation(image, _applied_by_decoder(image))


def exif_dates(file: BufferedReader) -> list[object]:
    """Return EXIF's dates of when a picture was taken and when it was digitised, without decoding it."""
    with opened(file) as image:
        try:  # PNG's own `getexif` would decode the pixels, to look behind them.
            tags = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif)
        except Exception:  # Junk in the metadata does not spoil the pixels.
            return []
        return [tags.get(ExifTags.Base.DateTimeOriginal), tags.get(ExifTags.Base.DateTimeDigitized)]


@contextmanager
def opened(file: BufferedReader) -> Iterator[Image.Image]:
    """Open an image. The block raises OSError if reading fails, and UnreadableFileError for bad bytes."""
    try:
        with Image.open(cast(BufferedReader, _Borrowed(file)), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS or max(image.size) > _MAX_SIDE_PX:
                raise Image.DecompressionBombError
            yield image
        return
    except UnidentifiedImageError:
        cause = NOT_A_PICTURE if file.seek(0, os.SEEK_END) else "the file is empty"
    except Image.DecompressionBombError:
        cause = f"the picture has more than {MAX_PIXELS:,} pixels, or {_MAX_SIDE_PX:,} on a side"
    except Exception as error:  # Decoders raise many types on damaged input.
        if isinstance(error, MemoryError) or getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise OSError(
                getattr(error, "errno", errno.ENOMEM), getattr(error, "strerror", "out of memory")
            ) from None
        cause = f"the picture is damaged: {error}"
    raise UnreadableFileError(file.name, cause)


class _Borrowed:
    """A file that stays open when Pillow closes an image to free its pixels."""

    def __init__(self, file: BufferedReader) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def close(self) -> None:
        pass


def decode_upright(image: Image.Image, max_pixels: int, override: int | None = None) -> Picture:
    """Decode an open image, or the current frame of an animation, at its working size."""
    size = image.size
    working = working_size(*size, max_pixels)
    drafted = image.draft(None, working) if image.format in jpeg.FORMATS else None
    applied = _applied_by_decoder(image)
    image.load()
    rgb = shrink_to_rgb(image, working, drafted[1][2:] if drafted else None)
    wanted = override or _stored_orientation(image, applied)
    if wanted != applied:
        for orientation in (inverse(applied), wanted):
            rgb, size = orient(rgb, orientation), oriented_size(size, orientation)
    return Picture(np.asarray(rgb), size)


def _decode_jpeg(file: BufferedReader, image: Image.Image, max_pixels: int, override: int | None) -> Picture:
    pixels = image.width * image.height
    working_width, working_height = working_size(*image.size, max_pixels)
    # A baseline JPEG is decoded at under twice the working size, or at an eighth of its own. A progressive
    # one needs all its coefficients at once.
    held_pixels = pixels if image.info.get("progressive") else min(pixels, 4 * working_width * working_height)
    try:
        with reserved(held_pixels), closing(image):
            return decode_upright(image, max_pixels, override)
    except OSError as error:
        if error.errno is not None:
            raise
        file.seek(0)
        with reserved(pixels):
            if not (completed := jpeg.with_end_marker(file.read())):
                raise
            with closing(Image.open(io.BytesIO(completed), formats=["JPEG"])) as whole:
                return decode_upright(whole, max_pixels, override)


def _applied_by_decoder(image: Image.Image) -> int:
    """Return the orientation that loading will apply by itself. Call it first: TIFF then drops its tag."""
    if image.format == "TIFF":
        return _exif_orientation(image)
    original: int = image.info.get("original_orientation", UPRIGHT)  # From HEIF.
    return original if original in ORIENTATIONS else UPRIGHT


def _stored_orientation(image: Image.Image, applied: int) -> int:
    return _exif_orientation(image) if applied == UPRIGHT else applied


def _exif_orientation(image: Image.Image) -> int:
    try:
        orientation = int(image.getexif().get(_ORIENTATION_TAG, UPRIGHT))
    except Exception:  # Junk in the metadata does not spoil the pixels.
        return UPRIGHT
    return orientation if orientation in ORIENTATIONS else UPRIGHT


def from_jpeg(jpeg: bytes) -> Pixels:
    """Return the uint8 (height, width, 3) pixels of a JPEG that sightdb stored."""
    return np.asarray(Image.open(io.BytesIO(jpeg), formats=["JPEG"]).convert("RGB"))


def as_crop(pixels: Pixels, box: Floats, margin_px: float, scale: float, quality: int = 88) -> Crop:
    """Cut a box out with a margin, as far as the picture goes, and shrink it if `scale` is below 1."""
    x0, y0, x1, y1 = (box + margin_px * np.array([-1, -1, 1, 1])).clip(0, pixels.shape[1::-1] * 2).astype(int)
    image, file = Image.fromarray(pixels[y0:y1, x0:x1]), io.BytesIO()
    size = np.ceil(np.multiply(image.size, min(1, scale)))
    image.resize((int(size[0]), int(size[1])), Image.Resampling.BOX).save(file, "JPEG", quality=quality)
    return Crop(file.getvalue(), ((box - [x0, y0, x0, y0]) * np.tile(size / image.size, 2)).round(2).tolist())
