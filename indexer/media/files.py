"""Reads a file for a sweep, whichever kind it turns out to be: photo, animation or video."""

import errno
import hashlib
import math
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from io import BufferedReader
from typing import TYPE_CHECKING

from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.media import animation, jpeg, motion, pictures
from sightdb.indexer.media.isolated import still_working
from sightdb.indexer.media.pictures import Picture
from sightdb.indexer.media.sampling import (
    SAME_TIME_S,
    DecodedFrame,
    Sample,
    at_times,
    needed_at,
    needed_every,
    sample,
)
from sightdb.indexer.media.sources import download, open_source, orientation_override, stamp_of
from sightdb.requests import Sampling

if TYPE_CHECKING:
    from sightdb.indexer.media.video import PacketScan, Wanted

VIDEO_EXTENSIONS = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".f4v"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".ogv", ".mxf", ".dv", ".rm", ".rmvb"),
    *(".h264", ".h265"),
}
_EXTENSIONS = pictures.EXTENSIONS | VIDEO_EXTENSIONS
_HASHED_BYTES = 1 << 20
_DEFAULT_MAX_PIXELS = Settings().max_pixels


def extension(path: str) -> str:
    """Return a path's extension in lower case, with its dot."""
    return os.path.splitext(path)[1].lower()


def has_media_name(path: str) -> bool:
    """Return whether a path has the extension of a picture or a video."""
    return extension(path) in _EXTENSIONS


class Media:
    """An open file. Methods raise OSError if reading fails, and UnreadableFileError if its bytes are bad."""

    def __init__(self, path: str) -> None:
        self._file = open_source(path)
        self._stamp = stamp_of(self._file)
        self._override = orientation_override(path)
        self._scan: PacketScan | None = None
        self._decoded: dict[int, Picture] = {}
        """The photo as `picture_digest` decoded it, by `max_pixels`."""

    def stamp(self) -> str | None:
        """Return the file's stamp from when it was opened."""
        return self._stamp

    def download(self) -> bool:
        """Fetch a remote file, if there is room. Return whether all further reading uses that copy."""
        return download(self._file)

    def digest(self) -> bytes:
        """Return the file's SHA-256, followed by one byte, the orientation, if a sidecar changes that."""
        sha256 = hashlib.sha256()
        self.download()
        self._file.seek(0)
        while block := self._file.read(_HASHED_BYTES):
            sha256.update(block)
            still_working()
        if self._override and self._override != self._stored_orientation():
            return sha256.digest() + bytes([self._override])
        return sha256.digest()

    def picture_digest(self, max_pixels: int = _DEFAULT_MAX_PIXELS) -> bytes:
        """Return 32 bytes that depend on the pixels and their orientation, but on no other metadata.

        They do not depend on `max_pixels` either. A photo that must be decoded to be hashed is kept at that
        size, which saves `samples` from decoding it again.
        """
        with _decoding(self._file):
            if self._is_video():
                scan = self._scanned()
                identity = scan.packets_digest + bytes([self._override or scan.orientation])
            else:
                identity = self._picture_identity(max_pixels)
        return hashlib.sha256(identity).digest()

    def has_changed(self) -> bool:
        """Return whether the file may have changed since it was opened."""
        return stamp_of(self._file) != self._stamp

    def chunk_starts(self) -> list[float] | None:
        """Return the time in seconds at which each chunk starts, or None for a photo."""
        if self._is_video():
            return self._scanned().chunk_starts
        with pictures.opened(self._file) as image:
            return [0.0] if animation.is_animated(image) else None

    def dates(self) -> list[object]:
        """Return what its metadata says of when it was taken, the most trusted first. Any may be junk."""
        if not self._is_video():
            return pictures.exif_dates(self._file)
        from sightdb.indexer.media import video

        with video.opened(self._file) as opened:
            return opened.dates()

    def shortfall(self) -> str | None:
        """Say how much could be read of a video that is cut short. Return None for a whole file."""
        return self._scanned().shortfall if self._is_video() else None

    def samples(
        self,
        starts: Sequence[float] | None,
        chunk: int,
        sampling: Sampling,
        times_s: Sequence[float],
        max_pixels: int,
    ) -> Iterator[Sample]:
        """Yield one chunk's frames at `times_s`, or if there are none, those that `sampling` picks."""
        if starts is None:
            picture = self._decoded.get(max_pixels) or pictures.decode(self._file, max_pixels, self._override)
            yield Sample(None, None, picture)
            return
        start_s, end_s = [*starts, math.inf][chunk : chunk + 2]
        reach, last = [0.0], None
        is_motion = sampling.frames == "motion"
        read_until_s = end_s + 2 * SAME_TIME_S if is_motion else end_s  # Through the next chunk's start.
        wanted, is_steady = _wanted(sampling, times_s), len(starts) > 1
        frames = _frames(self._file, start_s, read_until_s, wanted, is_steady, self._override, reach)
        with _decoding(self._file), closing(frames):
            if times_s:
                chosen = at_times(frames, times_s, max_pixels)
            elif is_motion:
                chosen = motion.sample_motion(frames, sampling, start_s, end_s, max_pixels)
            else:
                chosen = sample(frames, sampling, chunk, max_pixels)
            for taken in chosen:
                if last:
                    yield last
                last = taken
        if last and end_s == math.inf:
            yield last._replace(end_s=max(last.end_s or 0, *reach))
        elif last and is_motion:
            yield last
        elif last:
            yield last._replace(end_s=self._stands_until(end_s, starts[-1], sampling))

    def _stands_until(self, chunk_end_s: float, last_chunk_s: float, sampling: Sampling) -> float:
        """Return where a chunk's last sample ends: at the video's end, if no later chunk has a frame due."""
        if not isinstance(sampling.frames, str):
            from sightdb.indexer.media import video

            due_s = math.ceil((chunk_end_s - SAME_TIME_S) / sampling.frames) * sampling.frames
            if due_s > last_chunk_s:
                with video.opened(self._file) as opened:
                    return opened.end_before(due_s, last_chunk_s) or chunk_end_s
        return chunk_end_s

    def _is_video(self) -> bool:
        return extension(self._file.name) not in pictures.EXTENSIONS and not _is_picture(self._file)

    def _scanned(self) -> PacketScan:
        if self._scan is None:
            from sightdb.indexer.media import video

            with video.opened(self._file) as opened:
                self._scan = opened.scan()
        return self._scan

    def _stored_orientation(self) -> int:
        return self._scanned().orientation if self._is_video() else pictures.stored_orientation(self._file)

    def _picture_identity(self, max_pixels: int) -> bytes:
        with pictures.opened(self._file) as image:
            if image.format in jpeg.FORMATS:
                self._file.seek(0)
                digest = jpeg.coded_digest(self._file.read())
            else:
                digest = animation.frames_digest(image) if animation.is_animated(image) else b""
        if digest:
            return digest + bytes([self._override or self._stored_orientation()])
        self._decoded[max_pixels], digest = pictures.decode_and_hash(self._file, max_pixels, self._override)
        return digest


def read_frame(path: str | os.PathLike[str], time_s: float | None, max_pixels: int) -> Picture:
    """Return a photo, or the first frame of a video from that time on."""
    if time_s is None:
        return pictures.read_picture(path, max_pixels)
    with pictures.reading(path) as file:
        times_s = [time_s - SAME_TIME_S]
        frames = _frames(file, time_s, math.inf, needed_at(times_s), False, orientation_override(path), [])
        with _decoding(file), closing(frames):
            for found in at_times(frames, times_s, max_pixels):
                return found.picture
    raise UnreadableFileError(path, f"it has no frame at {time_s:g} s")


def shown_frames(path: str, start_s: float, end_s: float, min_step_s: float = 0) -> Generator[DecodedFrame]:
    """Yield the frames that a player shows from `start_s` to `end_s`, timed so that they fill just that.

    Where they follow one another in less than `min_step_s`, some are left out.
    """
    with pictures.reading(path) as file:
        frames = _frames(file, start_s, math.inf, "with earlier", False, orientation_override(path), [])
        with _decoding(file), closing(frames):
            shown, since_s = next(frames, None), start_s
            for frame in frames:
                if frame.time_s >= end_s - SAME_TIME_S:
                    break
                if shown and frame.time_s > since_s + max(min_step_s, SAME_TIME_S):
                    yield shown._replace(time_s=since_s, duration_s=frame.time_s - since_s)
                    since_s = frame.time_s
                shown = frame
            if shown:
                yield shown._replace(time_s=since_s, duration_s=end_s - since_s)


@contextmanager
def _decoding(file: BufferedReader) -> Iterator[None]:
    """Blame the file for an error in converting its frames, which happens outside the readers' own blocks."""
    try:
        yield
    except MemoryError:
        raise OSError(errno.ENOMEM, "out of memory") from None
    except Exception as error:
        is_system_error = type(error).__module__ == "builtins" and getattr(error, "errno", None)
        if isinstance(error, SightdbError) or is_system_error:
            raise
        raise UnreadableFileError(file.name, f"its frames cannot be decoded: {error}") from None


def _is_picture(file: BufferedReader) -> bool:
    try:
        with pictures.opened(file):
            return True
    except UnreadableFileError as error:
        return error.cause != pictures.NOT_A_PICTURE


def _wanted(sampling: Sampling, times_s: Sequence[float]) -> Wanted:
    if sampling.frames == "keyframes":
        return "keyframes"
    if times_s:
        return needed_at(times_s)
    if not isinstance(sampling.frames, str):
        return needed_every(sampling.frames)
    return motion.is_needed if sampling.frames == "motion" else "all"


def _frames(
    file: BufferedReader,
    start_s: float,
    end_s: float,
    wanted: Wanted,
    is_steady: bool,
    override: int | None,
    reach: list[float],
) -> Generator[DecodedFrame]:
    """Yield frames, then append to `reach` the time until which a video's packets last."""
    if _is_picture(file):
        with pictures.opened(file) as image:
            yield from animation.frames(image, override)
    else:
        from sightdb.indexer.media import video  # Only a library with videos waits for FFmpeg to load.

        with video.opened(file) as opened:
            yield from opened.frames(start_s, end_s, wanted, is_steady, override)
            reach.append(opened.reached_s)
