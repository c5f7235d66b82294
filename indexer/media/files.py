"""A file as a sweep reads it, whichever kind it turns out to be: photo, animation or video."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from io import BufferedReader

from sightdb.errors import UnreadableFileError
from sightdb.indexer.media import animation, pictures
from sightdb.indexer.media.isolated import still_working
from sightdb.indexer.media.pictures import Picture
from sightdb.indexer.media.sampling import SAME_TIME_S, Sample, Shown, at_times, sample
from sightdb.indexer.media.sources import open_source, stamp_of
from sightdb.requests import Sampling

VIDEO_EXTENSIONS = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".f4v"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".ogv", ".mxf", ".dv", ".rm", ".rmvb"),
    *(".h264", ".h265"),
}
_EXTENSIONS = pictures.EXTENSIONS | VIDEO_EXTENSIONS
_HASHED_BYTES = 1 << 20


def extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def has_media_name(path: str) -> bool:
    return extension(path) in _EXTENSIONS


class Media:
    """Methods raise OSError if reading fails, and UnreadableFileError if the bytes are at fault."""

    def __init__(self, path: str) -> None:
        self._file = open_source(path)
        self._stamp = stamp_of(self._file)

    def stamp(self) -> str | None:
        """As it was when the file was opened."""
        return self._stamp

    def digest(self) -> bytes:
        sha256 = hashlib.sha256()
        while block := self._file.read(_HASHED_BYTES):
            sha256.update(block)
            still_working()
        return sha256.digest()

    def has_changed(self) -> bool:
        return stamp_of(self._file) != self._stamp

    def chunk_starts(self) -> list[float] | None:
        """None for a photo."""
        if extension(self._file.name) in pictures.EXTENSIONS or _is_picture(self._file):
            with pictures.opened(self._file) as image:
                return [0.0] if animation.is_animated(image) else None
        from sightdb.indexer.media import video

        with video.opened(self._file) as opened:
            return opened.chunk_starts()

    def samples(
        self,
        starts: Sequence[float] | None,
        chunk: int,
        sampling: Sampling,
        times_s: Sequence[float],
        max_pixels: int,
    ) -> Iterator[Sample]:
        """Of one chunk: the frames at `times_s`, or if there are none, those that `sampling` picks."""
        if starts is None:
            with pictures.opened(self._file) as image:
                picture = pictures.as_shown(image, max_pixels)
            yield Sample(None, None, picture)
            return
        start_s, end_s = [*starts, math.inf][chunk : chunk + 2]
        reach, last = [0.0], None
        frames = _frames(self._file, start_s, end_s, sampling.frames == "keyframes", len(starts) > 1, reach)
        for own in (
            at_times(frames, times_s, max_pixels) if times_s else sample(frames, sampling, chunk, max_pixels)
        ):
            if last:
                yield last
            last = own
        if last:
            yield last._replace(end_s=end_s if end_s < math.inf else max(last.end_s or 0, *reach))


def read_frame(path: str | os.PathLike[str], time_s: float | None, max_pixels: int) -> Picture:
    """A photo, or the first frame of a video from that time on."""
    if time_s is None:
        return pictures.read_picture(path, max_pixels)
    with pictures.reading(path) as file:
        frames = _frames(file, time_s, math.inf, False, False, [])
        for found in at_times(frames, [time_s - SAME_TIME_S], max_pixels):
            return found.picture
    raise UnreadableFileError(path, f"it has no frame at {time_s:g} s")


def _is_picture(file: BufferedReader) -> bool:
    try:
        with pictures.opened(file):
            return True
    except UnreadableFileError as error:
        return error.cause != pictures.NOT_A_PICTURE


def _frames(
    file: BufferedReader, start_s: float, end_s: float, keys_only: bool, is_steady: bool, reach: list[float]
) -> Iterator[Shown]:
    """At the end, `reach` is given the time that a video's frames, decoded or not, last until."""
    if _is_picture(file):
        with pictures.opened(file) as image:
            yield from animation.frames(image)
    else:
        from sightdb.indexer.media import video  # Only a library with videos waits for FFmpeg to load.

        with video.opened(file) as opened:
            yield from opened.frames(start_s, end_s, keys_only, is_steady)
            reach.append(opened.reached_s)
