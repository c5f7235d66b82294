"""Videos through PyAV. Times are seconds from where a player starts."""

import errno
import functools
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from io import BufferedReader
from typing import Any

import av
import numpy as np
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from sightdb.detect.geometry import Array
from sightdb.errors import UnreadableFileError
from sightdb.indexer.media.isolated import still_working
from sightdb.indexer.media.pictures import MAX_PIXELS, Picture, working_size
from sightdb.indexer.media.sampling import GLANCE_PX, SAME_TIME_S, Shown

CHUNK_S = 30
"""A chunk ends at the first keyframe after so long."""

# Playlists and scripts are left out, and no protocol is allowed: a file can make FFmpeg open nothing else.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,mxf,dv,rm,h264,hevc,m4v,nut,wtv",
    "protocol_whitelist": "none",
}
_JUMP_BACK_S, _JUMP_AHEAD_S = 0.5, 10
_MOST_HELD_BYTES = 64 << 20
_NO_VIDEO = "not a picture or a video that sightdb can read"


@contextmanager
def opened(file: BufferedReader) -> Iterator["Video"]:
    """The block raises OSError if reading fails, and UnreadableFileError if the bytes are no video."""
    cause = _NO_VIDEO
    try:
        with closing(Video(file)) as video:
            cause = ""
            yield video
    except Exception as error:  # Damaged input brings many types.
        if isinstance(error, UnreadableFileError | OSError) and not isinstance(error, av.FFmpegError):
            raise
        if isinstance(error, MemoryError):
            raise OSError(errno.ENOMEM, "out of memory") from None
        cause = cause or f"the video is damaged: {getattr(error, 'strerror', error)}"
        raise UnreadableFileError(file.name, cause) from None


class Video:
    """For one pass: call one method."""

    def __init__(self, file: BufferedReader) -> None:
        self._file, self._jumps = file, 0
        self.reached_s = 0.0
        """Where the packets that have been read end."""
        self._glancer, self._scaler = VideoReformatter(), VideoReformatter()
        self._open()

    def close(self) -> None:
        self._container.close()

    def chunk_starts(self) -> list[float]:
        """Where decoding can begin. A video whose times are absent or jump is one chunk."""
        starts, has_frames, timed = [0.0], False, True
        for packet in self._packets():
            has_frames = has_frames or bool(self._decoded(packet))
            if packet.pts is None:
                timed = False
            elif packet.is_keyframe and self._seconds(packet.pts) >= starts[-1] + CHUNK_S:
                starts.append(self._seconds(packet.pts))
        if not (has_frames or self._decoded(None)):
            raise UnreadableFileError(self._file.name, "the video has no frame that can be decoded")
        return starts if timed and not self._jumps else [0.0]

    def frames(self, start_s: float, end_s: float, keys_only: bool, is_steady: bool) -> Iterator[Shown]:
        """From `start_s` to before `end_s`. `is_steady` says that its times are known not to jump."""
        rate = self._stream.guessed_rate or self._stream.average_rate or 25
        last_s, next_s = -math.inf, 0.0
        for packet in self._packets_from(start_s, is_steady or not self._may_jump):
            self._stream.codec_context.skip_frame = "NONKEY" if keys_only else "DEFAULT"
            for frame in self._decoded(packet):
                time_s = (
                    next_s
                    if frame.best_effort_timestamp is None
                    else self._seconds(frame.best_effort_timestamp)
                )
                time_s = max(0.0, time_s if time_s > last_s + SAME_TIME_S else next_s)
                duration_s = float(frame.duration * self._tick if frame.duration else 1 / rate)
                last_s, next_s = time_s, round(time_s + duration_s, 6)
                if time_s >= end_s - SAME_TIME_S:
                    return
                if time_s >= start_s - SAME_TIME_S:
                    views = functools.partial(self._glance, frame), functools.partial(self._picture, frame)
                    yield Shown(time_s, duration_s, frame.key_frame, *views)

    def _open(self) -> None:
        self._file.seek(0)
        container: Any = av.open(self._file, "r", container_options=_OPTIONS)
        self._container = container
        moving = [
            own for own in self._container.streams.video if not own.disposition & Disposition.attached_pic
        ]
        if not moving or not moving[0].codec_context:
            self.close()
            raise UnreadableFileError(self._file.name, "it holds no video that sightdb can decode")
        self._stream: Any = moving[0]
        self._stream.codec_context.thread_count = 1
        self._stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        self._tick = self._stream.time_base
        self._origin_s = (self._container.start_time or 0) / av.time_base
        self._may_jump = bool(self._container.format.flags & av.format.Flags.ts_discont.value)

    def _seconds(self, ticks: int) -> float:
        return round(float(ticks * self._tick.numerator / self._tick.denominator - self._origin_s), 6)

    def _decoded(self, packet: Any) -> list[Any]:
        """A player skips what is damaged, too."""
        try:
            return [*self._stream.codec_context.decode(packet)]
        except av.FFmpegError:
            return []

    def _packets(self) -> Iterator[Any]:
        """With their times carried on across jumps, as when recordings are joined end to end."""
        shift, last, step, shown_until = 0, None, 1, 0
        back = _JUMP_BACK_S / self._tick
        ahead = _JUMP_AHEAD_S / self._tick if self._may_jump else math.inf
        with suppress(av.InvalidDataError, av.EOFError):  # What comes before a cut-off end is still good.
            for packet in self._container.demux(self._stream):
                still_working()
                if packet.dts is not None and packet.pts is not None:
                    if last is not None and not -back <= packet.dts - last <= ahead:
                        shift, self._jumps = shown_until - packet.pts, self._jumps + 1
                    elif last is not None:
                        step = max(packet.dts - last, 1)
                    last = packet.dts
                    packet.dts = packet.dts + shift
                    packet.pts = packet.pts + shift
                    shown_until = max(shown_until, packet.pts + (packet.duration or step))
                    self.reached_s = self._seconds(shown_until)
                if packet.size:
                    yield packet

    def _packets_from(self, start_s: float, may_seek: bool) -> Iterator[Any]:
        """From the last keyframe that is not after `start_s`, and then None. A seek may land past that."""
        for seek_s in (start_s, start_s - CHUNK_S, 0) if may_seek and start_s > 0 else (0,):
            if seek_s > 0:
                with suppress(av.FFmpegError):
                    self._container.seek(int((seek_s + self._origin_s) / self._tick) + 1, stream=self._stream)
            elif may_seek and start_s > 0:
                self.close()
                self._open()
            packets, held, size, has_key = self._packets(), list[Any](), 0, seek_s <= 0
            for packet in packets:
                is_late = packet.pts is None or self._seconds(packet.pts) > start_s + SAME_TIME_S
                if packet.is_keyframe and not is_late:
                    held, size, has_key = [], 0, True
                held.append(packet)
                if is_late or (size := size + packet.size) > _MOST_HELD_BYTES:
                    break
            if has_key:
                yield from held
                yield from packets
                yield None
                return

    def _glance(self, frame: Any) -> Array:
        return self._glancer.reformat(
            frame, *GLANCE_PX, "rgb24", interpolation="POINT", threads=1
        ).to_ndarray()

    def _picture(self, frame: Any, max_pixels: int) -> Picture:
        """In square pixels, and upright."""
        size = max(1, round(frame.width * (self._stream.sample_aspect_ratio or 1))), frame.height
        working, turns = working_size(*size, max_pixels), round(frame.rotation / 90) % 4
        pixels = self._scaler.reformat(frame, *working, "rgb24", interpolation="AREA", threads=1).to_ndarray()
        return Picture(np.ascontiguousarray(np.rot90(pixels, turns)), size[::-1] if turns % 2 else size)
