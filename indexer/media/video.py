"""Decodes videos, with times in seconds from where a player starts. It alone uses PyAV's internals."""

import errno
import functools
import hashlib
import math
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from io import BufferedReader
from typing import Any, Literal, NamedTuple

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from PIL import Image

from sightdb.detect.arrays import Pixels
from sightdb.errors import UnreadableFileError
from sightdb.indexer.media.colours import to_rgb
from sightdb.indexer.media.isolated import still_working
from sightdb.indexer.media.memory import MAX_PIXELS, reserved
from sightdb.indexer.media.orientation import UPRIGHT, from_matrix, orient, oriented_size
from sightdb.indexer.media.pictures import Picture, reading, working_size
from sightdb.indexer.media.sampling import SAME_TIME_S, DecodedFrame, IsNeeded

CHUNK_S = 30
"""A chunk ends at the first keyframe after so long."""

# Playlists and scripts are left out, and no protocol is allowed: a file can make FFmpeg open nothing else.
CONTAINER_OPTIONS = {
    "format_whitelist": (
        "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,live_flv,asf,ogg,mxf,dv,rm,h264,hevc,m4v,nut,wtv"
    ),
    "protocol_whitelist": "none",
}
_JUMP_BACK_S, _JUMP_AHEAD_S = 0.5, 10
_MAX_HELD_BYTES = 64 << 20
_NO_VIDEO = "not a picture or a video that sightdb can read"
_STILLS = Disposition.timed_thumbnails | Disposition.still_image
_MISSING_S = 0.5
"""Headers round, and a last frame may state no duration, so a video may be this much shorter than stated."""
_UNKNOWN_AVI_FRAMES = 1 << 30
_DATE_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date")
_UNSET_DATES = ("1904-01-01", "1970-01-01")
"""Where the clocks of QuickTime and of Unix start."""


Wanted = Literal["all", "with earlier", "keyframes"] | IsNeeded
"""Which frames a reader needs. It may be given more. `with earlier` is all from the keyframe before."""


class PacketScan(NamedTuple):
    """What one pass over a video's packets tells."""

    chunk_starts: list[float]
    """Where decoding can begin. A video whose times are absent or jump is one chunk."""
    packets_digest: bytes
    orientation: int
    shortfall: str | None


@contextmanager
def opened(file: BufferedReader) -> Iterator[Video]:
    """Open a video. The block raises OSError if reading fails, and UnreadableFileError for bad bytes."""
    cause = _NO_VIDEO
    try:
        with closing(Video(file)) as video, reserved(video.frame_pixels):
            cause = ""
            yield video
    except Exception as error:  # Damaged input brings many types.
        if isinstance(error, UnreadableFileError | OSError) and not isinstance(error, av.FFmpegError):
            raise
        if isinstance(error, MemoryError):
            raise OSError(errno.ENOMEM, "out of memory") from None
        cause = cause or f"the video is damaged: {getattr(error, 'strerror', error)}"
        raise UnreadableFileError(file.name, cause) from None


def start_timestamp_s(path: str | os.PathLike[str]) -> float:
    """Return the timestamp in the file from which the times of its frames count."""
    with reading(path) as file, opened(file) as video:
        return video.origin_s


class Video:
    """An open video, good for one pass: call only one of `scan`, `end_before` and `frames`."""

    def __init__(self, file: BufferedReader) -> None:
        self._file, self._jumps = file, 0
        self.reached_s = 0.0
        """Where the packets that have been read end."""
        self._any_stream_reached_s = 0.0
        self._scalers = defaultdict[tuple[int, int] | None, VideoReformatter](VideoReformatter)
        """One for each size of thumbnail and one for pictures, since a scaler is slow to change its size."""
        self._open()
        self.frame_pixels: int = _frame_pixels(self._stream)

    def close(self) -> None:
        """Free the decoder, and leave the file open."""
        self._container.close()

    def dates(self) -> list[object]:
        """Return the container's dates of recording. Apple's is local time, and `creation_time` is UTC."""
        tags = {name.lower(): value for name, value in self._container.metadata.items()}
        # FFmpeg joins the values of a tag that occurs twice.
        dates = (date for name in _DATE_TAGS for date in tags.get(name, "").split(";"))
        return [date for date in dates if not date.startswith(_UNSET_DATES)]

    def scan(self) -> PacketScan:
        """Read every packet, decoding only the first frame."""
        starts, first_frames, timed, sha256 = [0.0], list[Any](), True, hashlib.sha256()
        for packet in self._packets(of_all_streams=True):
            first_frames = first_frames or self._decoded(packet)
            sha256.update(packet)
            if packet.pts is None:
                timed = False
            elif packet.is_keyframe and self._seconds(packet.pts) >= starts[-1] + CHUNK_S:
                starts.append(self._seconds(packet.pts))
        if not (first_frames := first_frames or self._decoded(None)):
            raise UnreadableFileError(self._file.name, "the video has no frame that can be decoded")
        sha256.update(repr(self._display_size(first_frames[0])).encode())
        starts = starts if timed and not self._jumps else [0.0]
        return PacketScan(starts, sha256.digest(), _orientation(first_frames[0]), self._shortfall())

    def end_before(self, time_s: float, keyframe_s: float) -> float | None:
        """Return the video's end if its last frame comes before `time_s`. Reading begins at `keyframe_s`."""
        for packet in self._packets_from(keyframe_s, may_seek=True):
            if packet is not None and self._seconds(packet.pts) >= time_s - SAME_TIME_S:
                return None
        return self.reached_s

    def frames(
        self, start_s: float, end_s: float, wanted: Wanted, is_steady: bool, override: int | None
    ) -> Iterator[DecodedFrame]:
        """Yield the frames from `start_s` to before `end_s`. `is_steady` says that times do not jump.

        `override` is a sidecar's orientation, which replaces that of the display matrix.
        """
        rate = self._stream.guessed_rate or self._stream.average_rate or 25
        last_s, next_s, latest_s = -math.inf, 0.0, -math.inf
        # In H.264 no frame depends on one that is marked as no reference. In HEVC a higher layer's may.
        may_skip = self._stream.codec_context.name == "h264"
        for packet in self._packets_from(start_s, is_steady or not self._may_jump):
            skipped = "NONKEY" if wanted == "keyframes" else "DEFAULT"
            if may_skip and callable(wanted) and packet is not None and packet.pts is not None:
                # Only a packet that is out of order is skipped: that shows its time to be the frame's own.
                packet_s = self._seconds(packet.pts)
                if 0 <= last_s < packet_s < latest_s and not wanted(last_s, packet_s, latest_s):
                    skipped = "NONREF"
                latest_s = max(latest_s, packet_s)
            self._stream.codec_context.skip_frame = skipped
            for frame in self._decoded(packet):
                may_skip = may_skip and not frame.interlaced_frame  # Its fields may be two packets.
                ticks = frame.best_effort_timestamp
                time_s = next_s if ticks is None else self._seconds(ticks)
                time_s = max(0.0, time_s if time_s > last_s + SAME_TIME_S else next_s)
                duration_s = float(frame.duration * self._tick if frame.duration else 1 / rate)
                last_s, next_s = time_s, round(time_s + duration_s, 6)
                if time_s >= end_s - SAME_TIME_S:
                    return
                if time_s >= start_s - SAME_TIME_S or wanted == "with earlier":
                    thumbnail = functools.partial(self._thumbnail, frame, override)
                    picture = functools.partial(self._picture, frame, self._display_size(frame), override)
                    yield DecodedFrame(
                        time_s, duration_s, frame.key_frame, thumbnail, picture, frame.color_trc
                    )

    def _open(self) -> None:
        self._file.seek(0)
        container: Any = av.open(self._file, "r", container_options=CONTAINER_OPTIONS)
        self._container = container
        self._stream: Any = _main_stream(container)
        if self._stream is None:
            self.close()
            raise UnreadableFileError(self._file.name, "it holds no video that sightdb can decode")
        self._stream.codec_context.thread_count = 1
        self._stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        self._tick = self._stream.time_base
        self.origin_s: float = (self._container.start_time or 0) / av.time_base
        self._may_jump = bool(self._container.format.flags & av.format.Flags.ts_discont.value)

    def _shortfall(self) -> str | None:
        """After all packets are read, compare how far they reach with the length that the header states."""
        container, stream, read_s, stated_s = self._container, self._stream, self._any_stream_reached_s, 0.0
        kind = container.format.name.partition(",")[0]
        if kind == "mov":  # Edit lists make its durations unreliable, but it indexes every packet.
            size = self._file.seek(0, os.SEEK_END)
            if any(entry.pos + entry.size > size for entry in stream.index_entries):
                read_s, stated_s = self.reached_s, float((stream.duration or 0) * self._tick)
        elif kind == "avi" and stream.frames < _UNKNOWN_AVI_FRAMES:
            stated_s = float(stream.frames * self._tick)
        elif kind in ("matroska", "flv") and container.duration and not stream.duration:
            # These state no duration for a stream: if it has one, FFmpeg guessed from the bit rate.
            # Some muxers state the last timestamp instead of the length, so the shorter reading is taken.
            stated_s = container.duration / av.time_base
            stated_s -= self.origin_s if 0 < self.origin_s < stated_s else 0
        tolerance_s = 0 if kind == "mov" else _MISSING_S + 1 / float(stream.guessed_rate or 25)
        if stated_s <= read_s + tolerance_s:
            return None
        return f"it is cut short: {round(read_s, 1):g} s of {round(stated_s, 1):g} s could be read"

    def _seconds(self, ticks: int) -> float:
        return round(float(ticks * self._tick.numerator / self._tick.denominator - self.origin_s), 6)

    def _decoded(self, packet: Any) -> list[Any]:
        """Return a packet's frames, or none if it is damaged, as a player would."""
        try:
            return [*self._stream.codec_context.decode(packet)]
        except av.FFmpegError:
            return []

    def _packets(self, of_all_streams: bool = False) -> Iterator[Any]:
        """Yield the video's packets, with times carried on across jumps, as when recordings are joined.

        `of_all_streams` also notes how far the other streams reach, since a file lasts as long as any does.
        """
        shift, last, step, shown_until = 0, None, 1, 0
        back = _JUMP_BACK_S / self._tick
        ahead = _JUMP_AHEAD_S / self._tick if self._may_jump else math.inf
        with suppress(av.InvalidDataError, av.EOFError):  # What comes before a cut-off end is still good.
            for packet in self._container.demux(*([] if of_all_streams else [self._stream])):
                still_working()
                if of_all_streams and (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
                    end_s = (ticks + (packet.duration or 0)) * float(packet.time_base) - self.origin_s
                    self._any_stream_reached_s = max(self._any_stream_reached_s, end_s)
                if packet.stream_index != self._stream.index:
                    continue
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
        """Yield packets from the last keyframe up to `start_s`, then None. A seek may overshoot."""
        for seek_s in (start_s, start_s - CHUNK_S, 0) if may_seek and start_s > 0 else (0,):
            if seek_s > 0:
                with suppress(av.FFmpegError):
                    self._container.seek(int((seek_s + self.origin_s) / self._tick) + 1, stream=self._stream)
            elif may_seek and start_s > 0:
                self.close()
                self._open()
            packets, held, size, has_key = self._packets(), list[Any](), 0, seek_s <= 0
            for packet in packets:
                is_late = packet.pts is None or self._seconds(packet.pts) > start_s + SAME_TIME_S
                if packet.is_keyframe and not is_late:
                    held, size, has_key = [], 0, True
                held.append(packet)
                if is_late or (size := size + packet.size) > _MAX_HELD_BYTES:
                    break
            if has_key:
                yield from held
                yield from packets
                yield None
                return

    def _thumbnail(self, frame: Any, override: int | None, size: tuple[int, int]) -> Pixels:
        return _oriented(to_rgb(self._scalers[size], frame, size, "POINT"), override or _orientation(frame))

    def _display_size(self, frame: Any) -> tuple[int, int]:
        return max(1, round(frame.width * (self._stream.sample_aspect_ratio or 1))), frame.height

    def _picture(self, frame: Any, size: tuple[int, int], override: int | None, max_pixels: int) -> Picture:
        """Return the frame upright and in square pixels. `size` is its display size."""
        orientation = override or _orientation(frame)
        pixels = to_rgb(self._scalers[None], frame, working_size(*size, max_pixels), "AREA")
        return Picture(_oriented(pixels, orientation), oriented_size(size, orientation))


def _oriented(pixels: Pixels, orientation: int) -> Pixels:
    """The result is read-only, as every picture from Pillow is, so that kernels compile for one type."""
    if orientation != UPRIGHT:
        return np.asarray(orient(Image.fromarray(pixels), orientation))
    pixels = np.ascontiguousarray(pixels)
    pixels.setflags(write=False)
    return pixels


def _main_stream(container: Any) -> Any:
    """Return the video stream that a player shows, passing over cover art and thumbnails, or None."""
    best = container.streams.best("video")

    def rank(stream: Any) -> tuple[bool, bool, bool, int]:
        is_moving = stream.frames != 1 and not stream.disposition & _STILLS
        is_best = best is not None and stream.index == best.index
        return is_moving, is_best, bool(stream.disposition & Disposition.default), _frame_pixels(stream)

    decodable = (
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & Disposition.attached_pic
    )
    return max(decodable, key=rank, default=None)


def _frame_pixels(stream: Any) -> int:
    return int(stream.codec_context.width * stream.codec_context.height)


def _orientation(frame: Any) -> int:
    # `frame.side_data` would make a reference cycle, which keeps the frame's pixels until it is collected.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return UPRIGHT
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return from_matrix(a, b, c, d)
