"""What COCO and YOLO exports share: a picture for each frame, and numbers for the classes in use."""

import os
from collections.abc import Iterable, Mapping, Sequence

from PIL import Image

from sightdb.indexer.formats.exports.folder import Folder
from sightdb.indexer.formats.exports.names import flat_stems, suffix_of
from sightdb.indexer.formats.exports.selection import Category, LabelledFrame
from sightdb.indexer.media import pictures
from sightdb.indexer.media.files import read_frame
from sightdb.indexer.media.jpeg import END_MARKER
from sightdb.indexer.media.memory import MAX_PIXELS
from sightdb.indexer.media.orientation import UPRIGHT
from sightdb.indexer.media.sources import orientation_override, require_stamp

_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
_MAX_JPEG_SIDE_PX = 65_500


class Numbering:
    """Numbers classes from 0: those that were named, and then others as they appear."""

    def __init__(self, named: Iterable[Category]) -> None:
        self._numbers = {category: number for number, category in enumerate(named)}

    def of(self, category: Category) -> int:
        """Return a class's number."""
        return self._numbers.setdefault(category, len(self._numbers))

    @property
    def categories(self) -> list[Category]:
        """Return the classes in order of number."""
        return [*self._numbers]


def picture_names(frames: Sequence[LabelledFrame]) -> dict[str, LabelledFrame]:
    """Name a JPEG or PNG for each frame. The names differ before their suffixes, as YOLO's must."""
    stems, named = flat_stems(frame.source.path for frame in frames), {}
    taken = {stems[frame.source.path] for frame in frames if frame.time_s is None}
    for frame in frames:
        stem, suffix = stems[frame.source.path], suffix_of(frame.source.path).lower()
        if frame.time_s is not None:
            stem, suffix = f"{stem}_{frame.time_s:08.3f}", ".jpg"
            while stem in taken:  # The frames of an earlier export may have been indexed.
                stem += "_"
            taken.add(stem)
        if max(frame.width, frame.height) > _MAX_JPEG_SIDE_PX:
            suffix = ".png"
        named[stem + (suffix if suffix in _FORMATS else ".jpg")] = frame
    return named


def save_pictures(folder: Folder, frames: Mapping[str, LabelledFrame]) -> dict[str, LabelledFrame]:
    """Save each frame under its name, and return those that could be read.

    Tools disagree about EXIF orientation and about other formats, so only an upright JPEG or PNG is copied
    as it is. Any other picture is decoded, turned and saved at its full size.
    """

    def save(name: str, frame: LabelledFrame) -> None:
        image_format = _FORMATS[suffix_of(name)]
        require_stamp(*frame.source)
        if frame.time_s is None and _is_plain(frame.source.path, image_format):
            return folder.copy(name, frame.source)
        image = Image.fromarray(read_frame(frame.source.path, frame.time_s, MAX_PIXELS).pixels)
        with folder.saving(name, frame.source) as file:
            return image.save(file, image_format, quality=95)

    return folder.write_each(frames, save)


def _is_plain(path: str, image_format: str) -> bool:
    with pictures.reading(path) as file:
        with pictures.opened(file) as image:
            if image.format != image_format or image.mode not in ("RGB", "L"):
                return False
        file.seek(-len(END_MARKER), os.SEEK_END)
        if image_format == "JPEG" and file.read() != END_MARKER:  # Pillow refuses one that lacks the marker.
            return False
        return pictures.stored_orientation(file) == UPRIGHT and orientation_override(path) in (None, UPRIGHT)
