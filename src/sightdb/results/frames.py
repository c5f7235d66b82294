"""A stored frame, as the page shows it."""

from dataclasses import dataclass

from sightdb.result_lists import Results
from sightdb.results.detections import Box, Detection, Track


@dataclass(frozen=True)
class Mark:
    """A user's statement that a box is, or is not, an object of a class."""

    mark_id: int
    class_name: str
    is_right: bool
    box: Box


@dataclass(frozen=True)
class Appearance:
    """A stretch of a video that shows a class, with its best frame."""

    class_name: str
    frame_id: int
    start_s: float
    end_s: float
    confidence: float


@dataclass(frozen=True)
class FrameInfo:
    """A stored frame with its detections and marks."""

    frame_id: int
    path: str
    time_s: float | None
    end_s: float | None
    size: tuple[int, int]
    detections: Results[Detection]
    marks: Results[Mark]
    timeline: Results[Appearance]
    """What appears when in its whole video, for the twelve classes that appear most."""
    track_ids: list[int | None]
    """The track of each of `detections`, if it is in one."""
    duration_s: float | None
    """The length of its whole video."""
    tracks: Results[Track]
    """The video's tracks of the classes in `timeline`, by start. If there are over 500, the surest ones."""
