"""What an engine is given, and what it must do."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from sightdb.detect.geometry import Array
from sightdb.indexer.media.pictures import Picture

Each = Callable[..., Iterable[Any]]
"""Like `map`, perhaps on threads."""


@dataclass
class Sight:
    """A frame to search: its pixels, or what engines have kept of them, by their checkpoint's id."""

    size: tuple[int, int]
    picture: Picture | None = None
    kept: dict[int, bytes] = field(default_factory=dict)


class Engine(Protocol):
    """Several threads may use one."""

    pinned: Array
    """For each of its models, the index among its versions, or -1."""
    keeps: bool
    """Whether it adds to `Sight.kept`, and can do without pixels afterwards."""
    frames_at_once: int

    def warm_up(self) -> None:
        """Do what several workers should not each do."""

    def search(self, sights: Sequence[Sight], thresholds: Array, each: Each) -> list[Array]:
        """DETECTION records in the original's pixels, for a threshold a version. Some may fall short."""
