"""Hashes and repairs JPEG byte streams, below the level that Pillow exposes."""

import hashlib
import io
import re
from collections.abc import Iterator

from PIL import Image

from sightdb.indexer.media.strips import pixel_digest

FORMATS = ("JPEG", "MPO")
END_MARKER = b"\xff\xd9"
_SEGMENT_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_START_OF_SCAN, _ADOBE, _COMMENT = 0xDA, 0xEE, 0xFE
_METADATA = {*range(0xE0, 0xF0), _COMMENT} - {_ADOBE}  # Adobe's segment names the colour transform.
_FILLER = b"".join(bytes(range(1, 255)) + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8))
_MAX_TRAILING_ZEROS = 64
_COEFFICIENTS = 64


def coded_digest(data: bytes) -> bytes:
    """Hash the tables and scans of the first picture, leaving out metadata and anything after its end."""
    sha256 = hashlib.sha256()
    for kind, segment in _segments(data):
        if kind not in _METADATA:
            sha256.update(segment)
    return sha256.digest()


def with_end_marker(data: bytes) -> bytes | None:
    """Complete a JPEG that lacks only its end marker. Return None if part of the picture is missing too.

    libjpeg fills in whatever is missing when it meets the marker. So the picture is decoded twice, once
    with filler before the marker: the filler changes it only if the decoder still wanted data.
    """
    # An interrupted download may be padded with zeros, which would decode as blocks.
    data = data[: len(data.rstrip(b"\0")) + _MAX_TRAILING_ZEROS].removesuffix(b"\xff")
    if not _has_every_scan(data):
        return None
    is_whole = _decoded_digest(data + END_MARKER) == _decoded_digest(data + _FILLER + END_MARKER)
    return data + END_MARKER if is_whole else None


def _segments(data: bytes) -> Iterator[tuple[int, memoryview]]:
    """Yield each segment's marker code and its bytes, from the marker on. A scan includes its coded data."""
    marker = _SEGMENT_MARKER.search(data)
    while marker and marker[0] != END_MARKER:
        kind = marker[0][1]
        end = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        following = _SEGMENT_MARKER.search(data, end)
        if kind == _START_OF_SCAN:
            end = following.start() if following else len(data)
        yield kind, memoryview(data)[marker.start() : end]
        marker = following


def _has_every_scan(data: bytes) -> bool:
    """Return whether the scans reach the last bit of each coefficient, as a whole progressive JPEG's do."""
    finished: dict[int, set[int]] = {}
    for kind, segment in _segments(data):
        if kind == _START_OF_SCAN:
            components_end = 5 + 2 * segment[4]
            first, last, bit_positions = segment[components_end : components_end + 3]
            for component in segment[5:components_end:2]:
                coefficients = finished.setdefault(component, set())
                coefficients.update(() if bit_positions & 0x0F else range(first, last + 1))
    return all(len(coefficients) == _COEFFICIENTS for coefficients in finished.values())


def _decoded_digest(data: bytes) -> bytes:
    with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
        return pixel_digest(image)
