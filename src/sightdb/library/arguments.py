"""Checks and defaults that several methods share."""

import os
from collections.abc import Sequence

from sightdb.errors import SightdbError
from sightdb.requests import PathLike


def no_progress(done: float, total: int) -> None:
    """The default: report nothing."""


def listed_paths(paths: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def listed_names(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def chosen(classes: str | Sequence[str] | None) -> Sequence[str] | None:
    """The classes that a call is limited to, or None for all. An empty list is taken for a mistake."""
    if classes is None:
        return None
    if not (names := [*listed_names(classes)]):
        raise SightdbError("the list of classes is empty; name at least one, or leave it out for all")
    return names


def chance(value: float, what: str = "confidence") -> float:
    if not 0 <= value <= 1:
        raise SightdbError(f"a {what} is from 0 to 1, not {value}")
    return float(value)
