"""Turns whatever a Python caller gives as a picture into a `Picture`: a path, an image, an array or bytes."""

import io
import os
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from PIL import Image

from sightdb.errors import UnreadableFileError
from sightdb.indexer.media.files import read_frame
from sightdb.indexer.media.pictures import Picture, decode, decode_upright
from sightdb.requests import PictureLike

_BYTES = bytes | bytearray | memoryview
_CHANNELS = (1, 3, 4)


def as_picture(
    source: PictureLike, max_pixels: int, time_s: float | None = None, position: int = 0
) -> Picture:
    """Return a picture upright, in RGB and at its working size. The caller's object keeps its pixels.

    With `time_s`, a path may be a video's. Errors call the picture by `picture_name(source, position)`.
    """
    if isinstance(source, str | os.PathLike):
        return read_frame(source, time_s, max_pixels)
    name = picture_name(source, position)
    if isinstance(source, _BYTES) or hasattr(source, "read"):
        return decode(_as_file(source, name), max_pixels, None)
    image = source if isinstance(source, Image.Image) else _array_as_image(source, name)
    if not image.width * image.height:
        raise UnreadableFileError(name, "the picture has no pixels")
    try:
        image.load()  # Otherwise a JPEG would be decoded at its working size, and stay that small.
        return decode_upright(image, max_pixels)
    except Exception as error:  # Decoders raise many types.
        raise UnreadableFileError(name, f"the image is damaged, or its file is closed: {error}") from None


def picture_name(source: PictureLike, position: int = 0) -> str:
    """Return a picture's path, or for one in memory, its position among those given, as `<picture 0>`."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"<picture {position}>"


def listed_pictures(sources: PictureLike | Iterable[PictureLike]) -> list[PictureLike]:
    """Return one picture, or several, as a list. An array of four dimensions is a batch."""
    is_single = (
        isinstance(sources, str | _BYTES)
        or hasattr(sources, "read")
        or getattr(sources, "ndim", None) in (2, 3)
        or not isinstance(sources, Iterable)
    )
    return cast(list[PictureLike], [sources] if is_single else [*cast(Iterable[Any], sources)])


def _as_file(source: Any, name: str) -> io.BufferedReader:
    """Like Pillow, read a file from its start if it can seek, so that one just written needs no rewinding."""
    if isinstance(source, io.TextIOBase):
        raise UnreadableFileError(name, "the file is open as text; open it with the mode 'rb'")
    try:
        if hasattr(source, "seekable") and source.seekable():
            source.seek(0)
        content: Any = io.BytesIO(source if isinstance(source, _BYTES) else source.read())
    except (OSError, ValueError) as error:
        raise UnreadableFileError(name, f"the file cannot be read: {error}") from None
    content.name = name
    return io.BufferedReader(content)


def _array_as_image(source: Any, name: str) -> Image.Image:
    """Take grey, RGB or RGBA, with channels last or, as in PyTorch, first."""
    if not hasattr(source, "__array__"):
        cause = f"a picture is a path, a Pillow image, an array, bytes or a file, not {type(source).__name__}"
        raise UnreadableFileError(name, cause)
    array = np.asarray(source)
    if array.ndim == 3 and array.shape[2] not in _CHANNELS and array.shape[0] in _CHANNELS:
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    has_shape = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS)
    if not has_shape or not array.size or array.dtype.kind not in "buif":
        cause = "an array must hold numbers, shaped (height, width) or (height, width, 3 or 4)"
        raise UnreadableFileError(name, f"{cause}; this is {array.dtype}, shaped {array.shape}")
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    if array.ndim == 2 and array.dtype == np.uint16:  # Its range is stretched, as a 16-bit file's is.
        return Image.fromarray(array)
    lowest, highest = float(array.min()), float(array.max())
    # Resizing may leave a fraction a little outside its range.
    is_fraction = array.dtype.kind in "bf" and lowest >= -0.01 and highest <= 1.01
    white = 1 if is_fraction else 65535 if array.dtype == np.uint16 else 255
    if not (is_fraction or (lowest >= 0 and highest <= white)):
        cause = f"an array's values must be from 0 to 1, or from 0 to 255, not from {lowest:g} to {highest:g}"
        raise UnreadableFileError(name, cause)
    return Image.fromarray((array * np.float32(255 / white)).clip(0, 255).round().astype(np.uint8))
