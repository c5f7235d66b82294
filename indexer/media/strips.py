"""Converts, shrinks and hashes a decoded image a strip at a time, so that it is never copied whole."""

import hashlib
from collections.abc import Iterator

import numpy as np
from PIL import Image

from sightdb.indexer.media.isolated import still_working

_STRIP_PIXELS = 1 << 20
_LEVELS_SAMPLE_PX = 1024
_OUTLIER_PERCENT, _OUTLIER_RATIO = 0.02, 4


def pixel_digest(image: Image.Image) -> bytes:
    """Return a SHA-256 of an image's mode, size, palette and pixels."""
    image.load()
    header = image.mode, image.size, image.getpalette("RGBA"), image.info.get("transparency")
    sha256 = hashlib.sha256(repr(header).encode())
    for _, strip in _strips(image):
        sha256.update(strip.tobytes())
    return sha256.digest()


def shrink_to_rgb(
    image: Image.Image, size: tuple[int, int], extent: tuple[float, float] | None = None
) -> Image.Image:
    """Resize by area, with white behind any transparency. `extent` is the width and height to take."""
    width, height = extent or image.size
    if image.mode == "RGB" and not image.has_transparency_data:
        return image.resize(size, Image.Resampling.BOX, (0, 0, width, height))
    levels = _grey_levels(image) if image.mode.startswith("I") or image.mode == "F" else None
    narrowed = Image.new("RGB", (size[0], image.height))
    for top, strip in _strips(image):
        rgb = _to_rgb(strip, levels)
        rgb = rgb.resize((size[0], rgb.height), Image.Resampling.BOX, (0, 0, width, rgb.height))
        narrowed.paste(rgb, (0, top))
    return narrowed.resize(size, Image.Resampling.BOX, (0, 0, size[0], height))


def _strips(image: Image.Image) -> Iterator[tuple[int, Image.Image]]:
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        still_working()
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))


def _grey_levels(image: Image.Image) -> tuple[float, float]:
    """Return the values to show as black and white, in an image of more than 8 bits.

    Thermal and scientific cameras use a narrow band of their range, so that band is stretched. A few dead
    or hot pixels far outside it are clipped.
    """
    sample_size = min(image.width, _LEVELS_SAMPLE_PX), min(image.height, _LEVELS_SAMPLE_PX)
    values = np.asarray(image.resize(sample_size, Image.Resampling.NEAREST), np.float64)
    values = values[np.isfinite(values)]
    if not values.size:
        return 0, 0
    lowest, low, high, highest = np.percentile(values, [0, _OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT, 100])
    has_outliers = 0 < _OUTLIER_RATIO * (high - low) < highest - lowest
    return (low, high) if has_outliers else (lowest, highest)


def _to_rgb(image: Image.Image, levels: tuple[float, float] | None) -> Image.Image:
    if levels:
        black, white = levels
        values = (np.asarray(image, np.float64) - black) * (255 / (white - black or 1))
        image = Image.fromarray(np.nan_to_num(values).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
