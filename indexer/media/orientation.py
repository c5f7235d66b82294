"""Applies the eight EXIF orientations, which also describe what a video's display matrix does."""

from PIL import Image

UPRIGHT = 1
ORIENTATIONS = range(1, 9)
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def orient(image: Image.Image, orientation: int) -> Image.Image:
    """Turn or mirror a stored image as its orientation tells a viewer to."""
    return image if orientation == UPRIGHT else image.transpose(_TRANSPOSES[orientation])


def oriented_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """Return a (width, height) as it is after the orientation is applied."""
    return (size[1], size[0]) if orientation >= 5 else size


def inverse(orientation: int) -> int:
    """Return the orientation that undoes this one."""
    return {6: 8, 8: 6}.get(orientation, orientation)


def from_matrix(a: int, b: int, c: int, d: int) -> int:
    """Return the orientation nearest to the map (x, y) -> (ax + cy, bx + dy), where y points down.

    A singular matrix would show nothing, so players ignore it.
    """
    if a * d == b * c:
        return UPRIGHT
    if abs(a * d) >= abs(b * c):
        return {(True, True): 1, (False, True): 2, (False, False): 3, (True, False): 4}[a > 0, d > 0]
    return {(True, True): 5, (True, False): 6, (False, False): 7, (False, True): 8}[b > 0, c > 0]
