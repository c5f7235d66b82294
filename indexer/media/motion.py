"""Samples a video by what happens in it: often while things move, and hardly at all while nothing does.

Each frame that is looked at is compared with the last sample. Neighbouring chunks both see the keyframe
between them. The earlier one samples it if anything has changed, and the later one only starts from it. So a
chunk needs nothing from any other, and a quiet one has no samples.
"""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from sightdb.indexer.media.changes import NO_SHIFT, THUMBNAIL_PX, Change, Grid, around, compare
from sightdb.indexer.media.sampling import SAME_TIME_S, Cuts, DecodedFrame, Sample, passes_multiple
from sightdb.requests import Sampling

_LOOK_S = 0.2
"""How often a quiet scene is looked at."""
_SKIPPED_S = 0.15
_MIN_SUDDENNESS, _CUT_SHARE = 2, 0.2
_LARGE_SHARE = 0.015
_PAN_SHARE = 0.125
"""A pan is sampled each time that it has brought this much into view."""
_RESTLESS_SAMPLES = 5
"""A cell that has changed for so many samples, as a clock or a flag does, is restless."""
_SMALL_WAIT, _RESTLESS_WAIT = 1, 11
"""How many of the shortest gaps a small change waits longer than a large one, and one in restless cells."""


def is_needed(earlier_s: float, time_s: float, later_s: float) -> bool:
    """Return whether a frame must be decoded. One that is soon followed by another need not be."""
    return later_s - time_s > _SKIPPED_S


def sample_motion(
    frames: Iterable[DecodedFrame], sampling: Sampling, start_s: float, end_s: float, max_pixels: int
) -> Iterator[Sample]:
    """Yield the samples of a chunk, whose frames end with the next chunk's first.

    The last chunk always has one, which carries the video's end.
    """
    watcher, held = None, None
    for frame, following in itertools.pairwise(itertools.chain(frames, [None])):
        assert frame
        shown_until_s = round(frame.time_s + frame.duration_s, 6)
        if watcher is None:
            watcher = _Watcher(frame, sampling)
            was_seen = start_s > 0 and frame.time_s < start_s + SAME_TIME_S  # Not if the keyframe is damaged.
            due = None if was_seen else (False, NO_SHIFT)
        else:
            due = watcher.check(frame, following.time_s if following else math.inf)
        if due is None and end_s == math.inf and not (held or following):
            due = False, NO_SHIFT
        if due:
            if held:
                yield held._replace(end_s=frame.time_s)
            held = Sample(frame.time_s, None, frame.picture(max_pixels), *due)
    if held:
        yield held._replace(end_s=shown_until_s)


class _Watcher:
    """Decides which frames are due, given the one that it starts from."""

    def __init__(self, first: DecodedFrame, sampling: Sampling) -> None:
        self._gap_s, self._longest_gap_s = 60 / sampling.max_per_minute, sampling.gap_limit_s
        self._cuts, self._is_new_shot = Cuts(), False
        self._cuts.suddenness(first)
        self._previous, self._reference = first, _grid(first)
        self._restlessness = np.zeros(self._reference.levels.shape[1:], np.int64)
        self._free_s = self._look_s = first.time_s + self._gap_s
        """When the bound on frames a minute allows the next sample, and when to compare the next frame."""

    def check(self, frame: DecodedFrame, until_s: float) -> tuple[bool, tuple[float, float]] | None:
        """Return `starts_shot` and `camera_shift` if a frame is due. It is shown until `until_s`."""
        previous, self._previous = self._previous, frame
        self._is_new_shot |= _is_cut(previous, frame, self._cuts.suddenness(frame))
        # A frame that stays on the screen, like a slide, may become due while it does.
        now_s = max(frame.time_s, until_s - _LOOK_S) + SAME_TIME_S
        # A cut may come one gap early. The sample after it then waits that much longer.
        is_forced = self._is_new_shot and now_s >= self._free_s - self._gap_s
        is_forced |= passes_multiple(previous.time_s, frame.time_s, self._longest_gap_s)
        if not is_forced and now_s < self._look_s:
            return None
        change = compare(self._reference, grid := _grid(frame))
        is_closing = until_s == math.inf and change.shift != NO_SHIFT
        if not (is_forced or is_closing or now_s > self._due_s(change)):
            self._look_s = frame.time_s + min(_LOOK_S, self._gap_s)
            return None
        starts_shot, self._is_new_shot, self._reference = self._is_new_shot, False, grid
        self._restlessness = np.where(
            around(change.cells, np.maximum), self._restlessness + 1, self._restlessness // 2
        )
        self._free_s = self._look_s = (
            min(max(self._free_s, frame.time_s), frame.time_s + self._gap_s) + self._gap_s
        )
        return starts_shot, NO_SHIFT if starts_shot else change.camera_shift

    def _due_s(self, change: Change) -> float:
        """Return the time from which a change deserves a sample."""
        if change.cells.mean() >= _LARGE_SHARE or max(map(abs, change.camera_shift)) >= _PAN_SHARE:
            return self._free_s
        if not change.cells.any():
            return math.inf
        is_restless = self._restlessness[change.cells].min() >= _RESTLESS_SAMPLES
        return self._free_s + self._gap_s * (_RESTLESS_WAIT if is_restless else _SMALL_WAIT)


def _is_cut(previous: DecodedFrame, frame: DecodedFrame, suddenness: float) -> bool:
    """A cut is more than exposure and the camera's shift. The less sudden it is, the more must differ."""
    if suddenness < _MIN_SUDDENNESS:
        return False
    return bool(compare(_grid(previous), _grid(frame)).cells.mean() >= max(_CUT_SHARE, 1 / suddenness))


def _grid(frame: DecodedFrame) -> Grid:
    return Grid(frame.thumbnail(THUMBNAIL_PX))
