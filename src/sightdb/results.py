"""What the public API returns."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

Box = tuple[float, float, float, float]
"""(x0, y0, x1, y1) in pixels of the upright original, from 0, with exclusive right and bottom edges."""

Progress = Callable[[int, int], None]
"""Called with the files done so far and their total."""


@dataclass(frozen=True)
class Detection:
    path: str
    class_name: str
    score: float
    confidence: float
    box: Box


@dataclass(frozen=True)
class Hit:
    """A frame that matches a search. `score` is the confidence of its best detection."""

    path: str
    time_s: float | None
    score: float
    detections: list[Detection]


@dataclass(frozen=True)
class ClassInfo:
    """A class and its active model version. `ap` is from that version's latest evaluation."""

    name: str
    mid: str | None
    engine: str
    version: int
    components: int
    parts: int
    ap: float | None
    calibration: str
    prior: float
    source: str
    created_at: datetime


@dataclass
class SweepReport:
    """What one run of `index` did. Each file that it met counts in `files`, `unchanged` or `failed`."""

    files: int = 0
    frames: int = 0
    detections: int = 0
    unchanged: int = 0
    failed: int = 0


@dataclass(frozen=True)
class ClassScore:
    ap: float
    """VOC2007's 11-point average precision."""
    ap_all_points: float
    objects: int


@dataclass(frozen=True)
class Evaluation:
    split: str
    pictures: int
    classes: dict[str, ClassScore]

    @property
    def map(self) -> float:
        return sum(score.ap for score in self.classes.values()) / len(self.classes)

    @property
    def map_all_points(self) -> float:
        return sum(score.ap_all_points for score in self.classes.values()) / len(self.classes)


@dataclass(frozen=True)
class Rows:
    """The answer to a SQL query."""

    columns: list[str]
    rows: list[tuple[Any, ...]]


@dataclass(frozen=True)
class CollectionStatus:
    name: str
    indexed: int
    failed: int
    missing: int


@dataclass(frozen=True)
class Failure:
    path: str
    error: str


@dataclass(frozen=True)
class Status:
    home: str
    database: str
    classes: int
    frames: int
    detections: int
    collections: list[CollectionStatus]
    latest_failures: list[Failure]
