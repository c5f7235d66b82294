"""What sightdb needs from a JPEG's byte stream, below the level that Pillow exposes."""

import hashlib
import io
import re

from PIL import Image

from sightdb.indexer.media.strips import pixel_digest

FORMATS = ("JPEG", "MPO")
_END_MARKER = b"\xff\xd9"
_SEGMENT_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_START_OF_SCAN, _ADOBE, _COMMENT = 0xDA, 0xEE, 0xFE
_METADATA = {*range(0xE0, 0xF0), _COMMENT} - {_ADOBE}  # Adobe's segment names the colour transform.
_FILLER = b"".join(bytes(range(1, 255)) + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8))
_MAX_TRAILING_ZEROS = 64


def coded_digest(data: bytes) -> bytes:
    """Hash the tables and scans of the first picture, leaving out metadata and anything after its end."""
    sha256, view = hashlib.sha256(), memoryview(data)
    marker = _SEGMENT_MARKER.search(data)
    while marker and marker[0] != _END_MARKER:
        kind = marker[0][1]
        end = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        following = _SEGMENT_MARKER.search(data, end)
        if kind == _START_OF_SCAN:  # The entropy-coded data runs up to the next marker.
            end = following.start() if following else len(data)
        if kind not in _METADATA:
            sha256.update(view[marker.start() : end])
        marker = following
    return sha256.digest()


def with_end_marker(data: bytes) -> bytes | None:
    """Complete a JPEG that lacks only its end marker. Return None if part of the picture is missing too.

    libjpeg fills in whatever is missing when it meets the marker. So the picture is decoded twice, once
    with filler before the marker: the filler changes it only if the decoder still wanted data.
    """
    # An interrupted download may be padded with zeros, which would decode as blocks.
    data = data[: len(data.rstrip(b"\0")) + _MAX_TRAILING_ZEROS].removesuffix(b"\xff")
    is_whole = _decoded_digest(data + _END_MARKER) == _decoded_digest(data + _FILLER + _END_MARKER)
    return data + _END_MARKER if is_whole else None


def _decoded_digest(data: bytes) -> bytes:
    with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
        return pixel_digest(image)
