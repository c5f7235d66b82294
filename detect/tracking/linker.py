"""Links one class's detections into tracks, a frame at a time, and holds only the tracks that may go on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from sightdb.detect.arrays import Bools, Float64s, Floats, Ints, Pixels, Records
from sightdb.detect.tracking import motion
from sightdb.detect.tracking.appearance import COLOUR_COUNT, box_colours, colour_log_ratios

_STATE = np.dtype(
    [
        ("motion", motion.MOTION),
        ("colours", "f8", (COLOUR_COUNT,)),  # Smoothed, or NaN if its frames have no thumbnails.
        ("peak", "f8"),  # Its highest confidence.
        ("seen_s", "f8"),
        ("misses", "i4"),  # Frames since then.
    ]
)

_PATIENCE_S, _PATIENCE_FRAMES = 3.0, 2
"""A track ends once it has been missed for both so long and so many frames."""
_LINK_LOG_ODDS, _MISS_LOG_ODDS = 1.0, -0.7
"""That a detection is of a known object, before any evidence; and their change for each second missed."""
_COLOUR_MEMORY, _CUT_COLOUR_WEIGHT = 0.6, 0.5
_SURE = 0.5
"""Weaker detections and tracks must fit better, in proportion, before they are linked."""


class View(NamedTuple):
    """What a frame gives to the linkers of all classes."""

    time_s: float
    camera_shift: Floats
    """How far the background has moved since the frame before, in shares of the width and height."""
    thumbnail: Pixels | None


@dataclass
class Chain:
    """The detections of one object, in order of time."""

    members: list[Any] = field(default_factory=list)
    peak: float = 0
    """The highest of their confidences."""


class Linker:
    """Matches each frame's boxes to the open tracks, one to one, for the highest sum of log odds."""

    def __init__(self) -> None:
        self._states, self._chains, self._time_s = np.empty(0, _STATE), list[Chain](), 0.0

    @property
    def has_open_tracks(self) -> bool:
        """While it has, it must be given every frame, even one with no box."""
        return bool(self._chains)

    def step(self, view: View, boxes: Floats, confidences: Floats, members: Sequence[Any]) -> list[Chain]:
        """Take a frame's (n, 4) boxes, in shares of its sides, and return the tracks that have now ended.

        Each box comes with its confidence, and with whatever is to stand for it in its chain.
        """
        states, new = self._states, np.zeros(len(boxes), _STATE)
        new["motion"], new["peak"], new["seen_s"] = motion.started(boxes), confidences, view.time_s
        new["colours"] = np.nan if view.thumbnail is None else box_colours(view.thumbnail, boxes)
        motion.predict(states["motion"], view.time_s - self._time_s, view.camera_shift)
        owners = self._match(new) if len(states) and len(new) else np.full(len(new), -1)
        states["misses"] += states["seen_s"] < view.time_s
        for owner, confidence, member in zip(owners.tolist(), confidences.tolist(), members, strict=True):
            if owner < 0:
                self._chains.append(Chain())
            chain = self._chains[owner]
            chain.members.append(member)
            chain.peak = max(chain.peak, confidence)
        self._states, self._time_s = np.concatenate([states, new[owners < 0]]), view.time_s
        is_overdue = view.time_s - self._states["seen_s"] > _PATIENCE_S
        return self._close(is_overdue & (self._states["misses"] > _PATIENCE_FRAMES))

    def finish(self) -> list[Chain]:
        """End all tracks, as at a cut, and return them."""
        return self._close(np.ones(len(self._chains), bool))

    def _match(self, new: Records) -> Ints:
        """Update the tracks that go on. Return the track that each detection continues, or -1."""
        found = motion.displacements(self._states["motion"], new["motion"]["box"])
        log_odds = _log_odds(self._states, new, found)
        rows, columns = linear_sum_assignment(log_odds.clip(0), maximize=True)
        is_linked = log_odds[rows, columns] > 0
        rows, columns = pairs = rows[is_linked], columns[is_linked]

        old, seen = self._states[rows], new[columns]
        boxes, distance, variance = seen["motion"]["box"], found.distance[pairs], found.variance[pairs]
        seen["motion"] = motion.corrected(old["motion"], boxes, distance, variance)
        seen["colours"] += _COLOUR_MEMORY * np.nan_to_num(old["colours"] - seen["colours"])
        seen["peak"] = np.maximum(old["peak"], seen["peak"])
        self._states[rows] = seen
        owners = np.full(len(new), -1)
        owners[columns] = rows
        return owners

    def _close(self, has_ended: Bools) -> list[Chain]:
        if not has_ended.any():
            return []
        pairs = [*zip(self._chains, has_ended.tolist(), strict=True)]
        self._states, self._chains = self._states[~has_ended], [chain for chain, ended in pairs if not ended]
        return [chain for chain, ended in pairs if ended]


def _log_odds(tracks: Records, new: Records, found: motion.Displacements) -> Float64s:
    """Return the (n, m) log odds that each detection continues each track, and is no new object."""
    was_missed = tracks["misses"] > 0
    missed_s = was_missed * (new["seen_s"][0] - tracks["seen_s"])
    moving, at_rest = motion.log_ratios(tracks["motion"], found)
    is_out, was_whole = (
        was_missed & motion.has_left(tracks["motion"]),
        motion.is_whole(tracks["motion"]["box"]),
    )
    moving[is_out | (missed_s > _PATIENCE_S)] = -np.inf
    at_rest[is_out & ~was_whole] = -np.inf  # It was seen to leave, so what stands there now has just come in.
    # The colours of an object that is half out of view are those of other parts of it.
    are_whole = was_whole[:, None] & motion.is_whole(new["motion"]["box"])
    colours = np.where(are_whole, 1, _CUT_COLOUR_WEIGHT) * colour_log_ratios(
        tracks["colours"], new["colours"]
    )
    of_track = _MISS_LOG_ODDS * missed_s.clip(max=_PATIENCE_S) + _doubt(tracks["peak"])
    total: Float64s = np.maximum(moving, at_rest) + colours + of_track[:, None] + _doubt(new["peak"])
    return total + _LINK_LOG_ODDS


def _doubt(confidences: Floats) -> Floats:
    return np.log((confidences / _SURE).clip(max=1))
