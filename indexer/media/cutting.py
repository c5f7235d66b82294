"""Cuts a stretch of a video or an animation into an MP4 that any player shows: H.264 and AAC.

The frames are decoded as a sweep decodes them and encoded again. So a clip starts on its exact frame, where
a copy of the packets could start only at a keyframe, and it is upright whatever the source says.
"""

import heapq
import itertools
import math
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.media.files import shown_frames
from sightdb.indexer.media.memory import MAX_PIXELS
from sightdb.indexer.media.pictures import reading
from sightdb.indexer.media.video import CONTAINER_OPTIONS

_TICK = Fraction(1, 90_000)
_SAMPLE_RATE = 48_000
_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
"""A clip of such frames says so, and leaves mapping their tones to the player."""
_SOUND_LEAD_S = 1
"""Sound is decoded from this long before the start, since a packet depends on the one before."""
_DRIFT_SAMPLES = _SAMPLE_RATE // 20
"""Containers round their timestamps, so sound that is off by less than this is taken as continuous."""


class Quality(NamedTuple):
    """How a clip is encoded."""

    encoder_options: dict[str, str]
    muxer_options: dict[str, str]
    max_sides: tuple[int, int]
    """The limits of the shorter side and of the longer one."""
    min_step_s: float
    """A frame that follows the last one sooner than this is dropped."""


# Without B-frames, the length that MP4 states is right even where frames last for different times.
FAITHFUL = Quality({"crf": "18", "preset": "veryfast", "bf": "0"}, {}, (MAX_PIXELS, MAX_PIXELS), 0)
PREVIEW = Quality({"crf": "25", "preset": "ultrafast"}, {"movflags": "faststart"}, (720, 1280), 1 / 35)
"""For playing at once. Its index comes first, which needs a path to write to."""


def cut(path: str, start_s: float, end_s: float, output: BinaryIO | str, quality: Quality = FAITHFUL) -> None:
    """Write the clip from `start_s` to before `end_s` to a path, or to a file that can seek."""
    with (
        closing(_video(path, start_s, end_s, quality)) as video,
        closing(_sound(path, start_s, end_s)) as sound,
    ):
        first_frame, first_sound = next(video, None), [*itertools.islice(sound, 1)]
        if first_frame is None:
            raise UnreadableFileError(path, f"it has no frame at {start_s:g} s")
        frames = heapq.merge([first_frame], first_sound, video, sound, key=lambda frame: frame.time)
        try:
            with av.open(output, "w", "mp4", container_options=quality.muxer_options) as container:
                _encode(container, frames, first_frame, bool(first_sound), quality)
        except av.FFmpegError as error:
            raise SightdbError(f"cannot encode a clip of {path}: {error.strerror}") from None


def _encode(
    container: Any, frames: Iterator[Any], first_frame: Any, has_sound: bool, quality: Quality
) -> None:
    rate = 1 / (first_frame.duration * _TICK)
    video = container.add_stream("libx264", rate.limit_denominator(1001) or 1, quality.encoder_options)
    codec = video.codec_context
    codec.width, codec.height, codec.time_base = first_frame.width, first_frame.height, _TICK
    codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
    codec.color_primaries, codec.color_trc = first_frame.color_primaries, first_frame.color_trc
    sound = container.add_stream("aac", _SAMPLE_RATE, layout="stereo") if has_sound else None
    durations = dict[int | None, int]()

    def mux_video(frame: Any) -> None:
        for packet in video.encode(frame):
            packet.duration = durations.pop(packet.pts)  # The encoder drops it.
            container.mux(packet)

    for frame in frames:
        if isinstance(frame, av.VideoFrame):
            durations[frame.pts] = frame.duration
            mux_video(frame)
        elif sound:
            container.mux(sound.encode(frame))
    mux_video(None)
    if sound:
        container.mux(sound.encode())


def _video(path: str, start_s: float, end_s: float, quality: Quality) -> Generator[Any]:
    """Yield frames timed from 0, all of the first one's size, with the even sides that H.264 needs."""
    size, scaler = None, VideoReformatter()
    with closing(shown_frames(path, start_s, end_s, quality.min_step_s)) as decoded:
        for shown in decoded:
            picture = shown.picture(math.prod(quality.max_sides))
            size = size or _encoded_size(picture.size, quality)
            rgb = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(picture.pixels), "rgb24")
            is_hdr = shown.transfer in _HDR_TRANSFERS
            frame = scaler.reformat(
                rgb,
                *size,
                "yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                dst_color_trc=shown.transfer if is_hdr else ColorTrc.BT709,
                dst_color_primaries=ColorPrimaries.BT2020 if is_hdr else ColorPrimaries.BT709,
                threads=1,
            )
            frame.time_base, frame.pts = _TICK, round((shown.time_s - start_s) / _TICK)
            frame.duration = max(1, round(shown.duration_s / _TICK))
            yield frame


def _encoded_size(size: tuple[int, int], quality: Quality) -> tuple[int, int]:
    factor = min(1, *(limit / side for limit, side in zip(quality.max_sides, sorted(size), strict=True)))
    width, height = (max(2, round(side * factor) // 2 * 2) for side in size)
    return width, height


def _sound(path: str, start_s: float, end_s: float) -> Generator[Any]:
    """Yield stereo sound timed from 0 and trimmed to the sample, with silence where the source has a gap."""
    written, total = 0, round((end_s - start_s) * _SAMPLE_RATE)
    with closing(_decoded_sound(path, start_s)) as decoded:
        for time_s, samples in decoded:
            gap = round((time_s - start_s) * _SAMPLE_RATE) - written
            if written + gap >= total or written >= total:
                return
            if abs(gap) > _DRIFT_SAMPLES or not written:
                samples = np.pad(samples, ((0, 0), (gap, 0))) if gap > 0 else samples[:, -gap:]
            if (samples := samples[:, : total - written]).size:
                frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", "stereo")
                frame.sample_rate, frame.time_base = _SAMPLE_RATE, Fraction(1, _SAMPLE_RATE)
                frame.pts, written = written, written + frame.samples
                yield frame


def _decoded_sound(path: str, start_s: float) -> Generator[tuple[float, Any]]:
    """Yield times with float32 (2, n) samples. An animation has none, and damaged packets are passed over."""
    with (
        reading(path) as file,
        suppress(av.FFmpegError),
        av.open(file, "r", container_options=CONTAINER_OPTIONS) as container,
    ):
        stream: Any = container.streams.best("audio")
        if stream is None or stream.codec_context is None:
            return
        origin_s, resamplers = (container.start_time or 0) / av.time_base, {}
        if start_s > _SOUND_LEAD_S:
            with suppress(av.FFmpegError):
                container.seek(int((origin_s + start_s - _SOUND_LEAD_S) * av.time_base))
        for packet in container.demux(stream):
            with suppress(av.InvalidDataError):
                for frame in packet.decode():
                    form = frame.format.name, frame.layout.name, frame.sample_rate  # Broadcasts change it.
                    if form not in resamplers:
                        resamplers[form] = av.AudioResampler("fltp", "stereo", _SAMPLE_RATE)
                    for resampled in resamplers[form].resample(frame):
                        if resampled.time is not None:
                            yield resampled.time - origin_s, resampled.to_ndarray()
