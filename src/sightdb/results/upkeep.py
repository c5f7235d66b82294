"""The reports of sweeps, and the state of a store."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from sightdb.result_lists import Results

Progress = Callable[[float, int], None]
"""Called with the work done so far and its total. Part of a video counts as a fraction."""


@dataclass
class SweepReport:
    """What one run of `index` did. Each file that it met counts in `files`, `unchanged` or `failed`."""

    files: int = 0
    frames: int = 0
    detections: int = 0
    unchanged: int = 0
    failed: int = 0
    unreachable: int = 0
    """Known files that could not be reached, as on a drive that is away. They keep their rows."""


@dataclass(frozen=True)
class CollectionStatus:
    """How many of a collection's files are in each state."""

    name: str
    indexed: int
    failed: int
    missing: int


@dataclass(frozen=True)
class SweepStatus:
    """A sweep's progress. `pending` is 0 until it has listed its files, and if none needs work."""

    sweep_id: int
    outcome: str
    started_at: datetime
    seconds: float
    pending: int
    files: int
    failed: int
    detections: int
    paths: list[str]
    error: str | None
    unchanged: int
    unreachable: int
    done: float
    """How many of the `pending` files are finished. Part of a long video counts as a fraction."""


@dataclass(frozen=True)
class Failure:
    """A file that could not be indexed, and why."""

    path: str
    error: str


@dataclass(frozen=True)
class KeptWindows:
    """The disk space that the neural engine's cached windows take, and the most that they may."""

    bytes: int
    cap_bytes: int


@dataclass(frozen=True)
class Status:
    """A summary of the store."""

    home: str
    database: str
    classes: int
    frames: int
    detections: int
    is_estimate: bool
    """Whether `frames` and `detections` are Postgres's estimates, as they are above a million."""
    kept_windows: KeptWindows
    collections: Results[CollectionStatus]
    latest_sweeps: Results[SweepStatus]
    latest_failures: Results[Failure]


@dataclass(frozen=True)
class Finding:
    """Something that `check` found wrong."""

    problem: str
    repaired: bool


@dataclass(frozen=True)
class Pruned:
    """What `prune` deleted, or would delete."""

    files: int
    frames: int
    detections: int
    folders: dict[str, int] = field(default_factory=dict, compare=False)
    """How many of the files were in or under each folder."""
    spared: dict[str, int] = field(default_factory=dict, compare=False)
    """The same for missing files that stay, since their folder is unreadable, or empty like a mount point."""
