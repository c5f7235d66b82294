"""Keeps thumbnails of the frames that are slow to decode, in a bounded folder of the store's home.

A thumbnail is a JPEG that is named by a hash of its file's digest and its time, so it is never stale. The
names' first byte picks one of 256 subfolders, and each of those is bounded on its own: no index or lock is
needed. A cache that cannot be read or written only makes things slower.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from PIL import Image

from sightdb.indexer.media.files import extension, read_frame
from sightdb.indexer.media.pictures import Picture, embedded_thumbnail
from sightdb.indexer.media.sources import is_url

THUMBNAIL_PIXELS = 120_000

_SUBFOLDER_BYTES = (512 << 20) // 256
_JPEG_QUALITY = 88
_JPEG_EXTENSIONS = (".jpg", ".jpeg")
_QUICK_JPEG_PIXELS, _QUICK_OTHER_PIXELS = 16_000_000, 1_000_000
"""Up to these sizes, a photo is decoded in about 50 ms. Only JPEG can be decoded at a reduced size."""
_HEIF_EXTENSIONS = (".heic", ".heif", ".hif")
_LEAST_EMBEDDED_PIXELS = 70_000  # An iPhone's has 320 x 240.


def shrunk(image: Image.Image, max_pixels: int) -> Image.Image:
    """Return an image with about that area, or as it is if it is no larger."""
    factor = (max_pixels / (image.width * image.height)) ** 0.5
    if factor >= 1:
        return image
    return image.resize((max(1, round(image.width * factor)), max(1, round(image.height * factor))))


class Thumbnail:
    """The thumbnail of a photo, or of a video's frame, in the file that has this digest."""

    def __init__(self, home: Path, path: str, sha256: bytes, time_s: float | None) -> None:
        self._path, self._time_s = path, time_s
        name = hashlib.sha256(sha256 + (b"" if time_s is None else b"%.6f" % time_s)).hexdigest()
        self._entry = home / "thumbnails" / name[:2] / f"{name[2:32]}.jpg"

    def offer(self, picture: Picture) -> None:
        """Keep it from a picture that a sweep has decoded, if there is room. A sweep pushes nothing out."""
        height, width, _ = picture.pixels.shape
        is_detailed = width * height >= THUMBNAIL_PIXELS or (width, height) == picture.size
        if is_detailed and self._is_slow(picture.size):
            with suppress(OSError):
                if not self._entry.exists() and sum(size for _, size, _ in self._others()) < _SUBFOLDER_BYTES:
                    self._save(shrunk(Image.fromarray(picture.pixels), THUMBNAIL_PIXELS))

    def cached(self) -> Image.Image | None:
        """Return it if it is kept whole, and mark it as used."""
        with suppress(OSError), Image.open(self._entry, formats=["JPEG"]) as image:
            os.utime(self._entry)
            return image.convert("RGB")
        return None

    def decode(self) -> Picture:
        """Read it from its file, as cheaply as the format allows."""
        has_own = self._time_s is None and extension(self._path) in _HEIF_EXTENSIONS
        embedded = has_own and embedded_thumbnail(self._path, _LEAST_EMBEDDED_PIXELS, THUMBNAIL_PIXELS)
        return embedded or read_frame(self._path, self._time_s, THUMBNAIL_PIXELS)

    def keep(self, picture: Picture) -> None:
        """Keep what `decode` gave, in place of those that were used least recently."""
        if self._is_slow(picture.size):
            with suppress(OSError):
                kept_bytes = 0
                for _, size, path in sorted(self._others(), reverse=True):
                    if (kept_bytes := kept_bytes + size) > _SUBFOLDER_BYTES:
                        os.unlink(path)
                self._save(shrunk(Image.fromarray(picture.pixels), THUMBNAIL_PIXELS))

    def _is_slow(self, size: tuple[int, int]) -> bool:
        quick = _QUICK_JPEG_PIXELS if extension(self._path) in _JPEG_EXTENSIONS else _QUICK_OTHER_PIXELS
        return self._time_s is not None or is_url(self._path) or size[0] * size[1] > quick

    def _others(self) -> list[tuple[int, int, str]]:
        """Return the time of last use, the size and the path of each thumbnail in its subfolder."""
        self._entry.parent.mkdir(0o700, parents=True, exist_ok=True)
        with os.scandir(self._entry.parent) as entries:
            return [(entry.stat().st_mtime_ns, entry.stat().st_size, entry.path) for entry in entries]

    def _save(self, image: Image.Image) -> None:
        image.save(self._entry, "JPEG", quality=_JPEG_QUALITY)
