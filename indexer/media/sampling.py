"""Defines a video's samples, and picks them by shots, keyframes or the clock. `motion` has the default."""

import math
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from sightdb.detect.arrays import Float32s, Ints, Pixels
from sightdb.indexer.media.pictures import Picture
from sightdb.requests import Sampling

SAME_TIME_S = 1e-4

IsNeeded = Callable[[float, float, float], bool]
"""Says whether a frame must be decoded, given the times of an earlier frame, of itself and of a later frame.
The earlier and the later one are decoded in any case."""

_THUMBNAIL_PX = (64, 36)
_BLOCK_PX = 4
_CUT_LEVELS, _CUT_RATIO = 14.0, 3.0
"""At a cut, a thumbnail's blocks change by so much on average, and so many times more than just before."""
_SLIDE_S = 0.25
"""A picture that is held this long needs no calm before it to count as a shot."""
_BLANK_LEVELS = 3.0
_ALIKE_PX, _ALIKE_LEVELS = 8, 10
"""Two frames are alike if no square of that side, at the working size, differs by more."""


class DecodedFrame(NamedTuple):
    """A decoded frame, whose pixels are converted only when they are asked for."""

    time_s: float
    duration_s: float
    is_key: bool
    thumbnail: Callable[[tuple[int, int]], Pixels]
    """Returns the frame quickly shrunk to a (width, height), and then turned upright."""
    picture: Callable[[int], Picture]
    """Returns the frame at its working size, given `max_pixels`."""
    transfer: int = 0
    """Its transfer function, as ITU-T H.273 numbers them. Converting it to RGB leaves that as it is."""


class Sample(NamedTuple):
    """A frame that stands for the time up to `end_s`. A photo has neither time."""

    time_s: float | None
    end_s: float | None
    picture: Picture
    starts_shot: bool = False
    """Whether a cut lies between the sample before and this one. Only `motion` sees across chunks."""
    camera_shift: tuple[float, float] = (0.0, 0.0)
    """How far the background has moved right and down since the sample before, as shares of the upright
    frame's width and height. It is zero where it is not known. Only `motion` measures it."""


def sample(
    frames: Iterable[DecodedFrame], sampling: Sampling, chunk: int, max_pixels: int
) -> Iterator[Sample]:
    """Yield the frames that are due. One that looks like the last sample only extends that sample."""
    mode = sampling.frames
    is_due = _Shots(sampling.gap_limit_s) if mode == "shots" else _by_clock(mode, chunk)
    held: tuple[Sample, Ints] | None = None
    for frame in frames:
        if is_due(frame):
            picture = frame.picture(max_pixels)
            blocks = np.asarray(Image.fromarray(picture.pixels).reduce(_ALIKE_PX), np.int16)
            if not held or held[1].shape != blocks.shape or np.abs(held[1] - blocks).max() > _ALIKE_LEVELS:
                if held:
                    yield held[0]._replace(end_s=frame.time_s)
                starts_shot = isinstance(is_due, _Shots) and is_due.is_cut
                held = Sample(frame.time_s, None, picture, starts_shot), blocks
    if held:
        yield held[0]._replace(end_s=round(frame.time_s + frame.duration_s, 6))


def at_times(frames: Iterable[DecodedFrame], times_s: Sequence[float], max_pixels: int) -> Iterator[Sample]:
    """Yield the first frame at or after each of these ascending times."""
    frames = iter(frames)
    for time_s in times_s:
        for frame in frames:
            if frame.time_s >= time_s - SAME_TIME_S:
                yield Sample(time_s, None, frame.picture(max_pixels))
                break


def passes_multiple(earlier_s: float, time_s: float, step_s: float) -> bool:
    """Return whether a multiple of `step_s` lies after `earlier_s`, up to and including `time_s`."""
    return (earlier_s + SAME_TIME_S) // step_s < (time_s + SAME_TIME_S) // step_s


def needed_at(times_s: Sequence[float]) -> IsNeeded:
    """Return the test for the frames that `at_times` takes."""
    return lambda earlier_s, time_s, later_s: (
        bisect(times_s, earlier_s + SAME_TIME_S) < bisect(times_s, time_s + SAME_TIME_S)
    )


def needed_every(step_s: float) -> IsNeeded:
    """Return the test for the first frame from each multiple of `step_s` on."""
    return lambda earlier_s, time_s, later_s: passes_multiple(earlier_s, time_s, step_s)


def _by_clock(step: str | float, chunk: int) -> Callable[[DecodedFrame], bool]:
    """Return a test that picks keyframes, or the first frame from each multiple of `step` seconds on."""
    last_s: float | None = None

    def is_due(frame: DecodedFrame) -> bool:
        nonlocal last_s
        before_s, last_s = last_s, frame.time_s
        if isinstance(step, str):
            return before_s is None or frame.is_key
        if before_s is None:  # The first chunk has a frame however late it starts.
            before_s = frame.time_s - frame.duration_s if chunk else -step
        return passes_multiple(before_s, frame.time_s, step)

    return is_due


class Cuts:
    """Finds the sudden changes of the whole picture in a run of frames."""

    def __init__(self) -> None:
        self.blocks: Float32s | None = None
        """The last frame's mean colours, in a coarse grid."""
        self._last_s = 0.0
        self._motion = 0.0

    def suddenness(self, frame: DecodedFrame) -> float:
        """Take the next frame. Return its change as a multiple of the recent ones, or 0 if it is slight."""
        blocks = np.asarray(Image.fromarray(frame.thumbnail(_THUMBNAIL_PX)).reduce(_BLOCK_PX), np.float32)
        change = 0.0 if self.blocks is None else float(np.abs(blocks - self.blocks).mean())
        usual = 0.0 if frame.time_s - self._last_s >= _SLIDE_S else self._motion
        self.blocks = blocks
        self._last_s = frame.time_s
        self._motion = 0.75 * self._motion + 0.25 * change
        return 0.0 if change <= _CUT_LEVELS else change / usual if usual else math.inf


class _Shots:
    """A frame is due after a cut, after the longest gap, and when a picture follows a blank one."""

    def __init__(self, longest_gap_s: float) -> None:
        self.is_cut = False
        self._cuts = Cuts()
        self._gap_s = longest_gap_s
        self._taken_s = -math.inf
        self._blank: Float32s | None = None

    def __call__(self, frame: DecodedFrame) -> bool:
        self.is_cut = self._cuts.suddenness(frame) > _CUT_RATIO
        blocks = self._cuts.blocks
        assert blocks is not None
        is_due = (
            self.is_cut
            or frame.time_s - self._taken_s >= self._gap_s - SAME_TIME_S
            or (self._blank is not None and np.abs(blocks - self._blank).max() > 4 * _CUT_LEVELS)
        )
        if is_due:
            self._taken_s = frame.time_s
            self._blank = blocks if blocks.std(axis=(0, 1)).max() < _BLANK_LEVELS else None
        return bool(is_due)
