"""Reads animated GIF, PNG, WebP and AVIF pictures as the frames of a video."""

import functools
import hashlib
from collections.abc import Iterator
from contextlib import closing

from PIL import Image, ImageSequence

from sightdb.detect.arrays import Pixels
from sightdb.indexer.media.isolated import still_working
from sightdb.indexer.media.memory import reserved
from sightdb.indexer.media.pictures import decode_upright
from sightdb.indexer.media.sampling import DecodedFrame
from sightdb.indexer.media.strips import pixel_digest

_TOO_SHORT_MS, _DEFAULT_MS = 10, 100  # Browsers show a frame that asks for so little this long.


def is_animated(image: Image.Image) -> bool:
    """Return whether it is an animation. Other formats' further pictures are pages or other views."""
    return image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False)


def frames_digest(image: Image.Image) -> bytes:
    """Return a SHA-256 of every frame's pixels and time."""
    sha256 = hashlib.sha256()
    for frame in frames(image, None):
        sha256.update(pixel_digest(image) + repr(frame.time_s).encode())
    return sha256.digest()


def frames(image: Image.Image, override: int | None) -> Iterator[DecodedFrame]:
    """Yield each frame, and close the image. `override` is a sidecar's orientation."""
    with reserved(image.width * image.height), closing(image):
        yield from _timed_frames(image, override)


def _timed_frames(image: Image.Image, override: int | None) -> Iterator[DecodedFrame]:
    elapsed_ms, has_poster = 0.0, image.info.get("default_image", False)
    for number, frame in enumerate(ImageSequence.Iterator(image)):
        still_working()
        if number or not has_poster:
            frame.load()
            asked_ms = frame.info.get("duration") or 0
            lasts_ms = asked_ms if asked_ms > _TOO_SHORT_MS else _DEFAULT_MS
            still = frame.copy()  # The next frame is drawn over this one.
            picture = functools.partial(decode_upright, still, override=override)
            thumbnail = functools.partial(_thumbnail, still, override)
            yield DecodedFrame(round(elapsed_ms / 1000, 6), lasts_ms / 1000, True, thumbnail, picture)
            elapsed_ms += lasts_ms


def _thumbnail(frame: Image.Image, override: int | None, size: tuple[int, int]) -> Pixels:
    small = frame.resize(size, Image.Resampling.NEAREST)
    return decode_upright(small, small.width * small.height, override=override).pixels
