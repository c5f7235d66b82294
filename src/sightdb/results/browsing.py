"""What a library holds, in outline: counts of hits, its commonest tags, and the values of its filters."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HitCount:
    """How many hits a search has. Unless `is_exact`, counting stopped early, and there may be more."""

    hits: int
    is_exact: bool


@dataclass(frozen=True)
class TagCount:
    """A tag, with a class to search for it by, and a frame that shows it well."""

    name: str
    class_name: str
    files: int
    frame_id: int
    path: str
    time_s: float | None
    is_estimate: bool
    """Whether `files` is scaled up from a sample."""


@dataclass(frozen=True)
class Facets:
    """Values for the filters `collection` and `where`."""

    collections: list[str]
    columns: dict[str, list[str]]
    """Each manifest column's values, commonest first."""
