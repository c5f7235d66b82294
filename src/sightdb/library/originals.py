"""The methods of `Library` that read an indexed file: as a picture, as a playable video, or as it is."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from sightdb.detect.settings import require
from sightdb.errors import SightdbError
from sightdb.indexer.media.originals import require_unchanged, unchanged
from sightdb.indexer.media.sources import is_url, open_source
from sightdb.library.base import LibraryBase
from sightdb.results import Hit
from sightdb.store.results import frames

if TYPE_CHECKING:
    from PIL import Image

_MAX_PART_S = 60


class Originals(LibraryBase):
    """Reads frames' files. One that is gone, or has changed since its sweep, is an UnreadableFileError."""

    def picture(self, frame_id: int, *, max_pixels: int = 2_000_000) -> "Image.Image":  # noqa: UP037 - `inspect.signature` would evaluate it.
        """Return a frame upright, with at most `max_pixels`. Up to 120,000, it may be a cached JPEG."""
        from PIL import Image

        from sightdb.indexer.media.files import read_frame
        from sightdb.indexer.media.thumbnails import THUMBNAIL_PIXELS, Thumbnail, shrunk

        require("the most pixels", max_pixels, 1, 16_000_000)
        file, time_s, _ = self._source(frame_id)
        thumbnail = Thumbnail(self.home, file.path, file.sha256, time_s)
        is_small = max_pixels <= THUMBNAIL_PIXELS
        with unchanged(*file):
            if is_small and (cached := thumbnail.cached()):
                return shrunk(cached, max_pixels)
            picture = thumbnail.decode() if is_small else read_frame(file.path, time_s, max_pixels)
        if is_small:  # Only now is it known to be of the right bytes.
            thumbnail.keep(picture)
        return shrunk(Image.fromarray(picture.pixels), max_pixels)  # A panorama is read larger than asked.

    def video(self, frame_id: int) -> Path:
        """Return the path of the local video that a frame is from."""
        file, time_s, _ = self._source(frame_id)
        if time_s is None or is_url(file.path):
            raise SightdbError(f"{file.path} is not a video on this machine")
        require_unchanged(*file)
        return Path(file.path)

    def video_start_s(self, frame_id: int) -> float:
        """Return the timestamp in a frame's video file from which `time_s` counts."""
        from sightdb.indexer.media.video import start_timestamp_s

        return start_timestamp_s(self.video(frame_id))

    def video_part(self, frame_id: int, start_s: float, seconds: float = 10) -> bytes:
        """Return up to a minute of a frame's video or animation as an MP4 that any browser plays.

        It is upright and at most 720p, and its time 0 is the video's `start_s`. The last part is shorter.
        """
        from sightdb.indexer.media.cutting import PREVIEW, cut

        require("the number of seconds", seconds, 0.01, _MAX_PART_S)
        file, _, duration_s = self._source(frame_id)
        if duration_s is None:
            raise SightdbError(f"{file.path} is not a video")
        if not 0 <= start_s < duration_s:
            raise SightdbError(f"{file.path} lasts {duration_s:g} s, and has nothing at {start_s:g} s")
        with tempfile.NamedTemporaryFile(prefix="sightdb-") as part:
            with unchanged(*file):
                cut(file.path, start_s, min(start_s + seconds, duration_s), part.name, PREVIEW)
            return part.read()

    @contextmanager
    def open_original(self, frame_id: int) -> Iterator[BinaryIO]:
        """Open a frame's file, local or remote, for reading in binary. Its `name` is its path."""
        file = self._source(frame_id).file
        with ExitStack() as stack:
            with unchanged(*file):
                opened = stack.enter_context(open_source(file.path))
            yield opened

    def archive(self, hits: Iterable[Hit]) -> Iterator[bytes]:
        """Return the blocks of a ZIP archive of the hits' files. It ends with a list of unreadable ones."""
        from sightdb.indexer.formats.exports.archive import zip_blocks
        from sightdb.indexer.formats.exports.names import library_root, mirrored_name

        with self._database.transaction() as connection:
            root = library_root(connection)
        return zip_blocks({mirrored_name(hit.path, root): hit.frame_id for hit in hits}, self.open_original)

    def _source(self, frame_id: int) -> frames.Source:
        with self._database.transaction() as connection:
            return frames.source(connection, int(frame_id))
