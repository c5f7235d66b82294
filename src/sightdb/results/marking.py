"""The objects that a user can mark right or wrong, and a class's marks."""

from dataclasses import dataclass
from datetime import datetime

from sightdb.results.detections import Box


@dataclass(frozen=True)
class Markable:
    """A box in a frame as an object of a class, or with `track_id` the whole track that the box is in."""

    frame_id: int
    class_name: str
    box: Box
    track_id: int | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class ClassMark:
    """One of a class's marks. That of a track gives its best box."""

    mark_id: int
    is_right: bool
    path: str | None
    """None once its file has been pruned."""
    frame_id: int | None
    """None while its file is missing."""
    time_s: float | None
    box: Box
    marked_at: datetime
    is_track: bool
