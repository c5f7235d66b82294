"""Checks and normalises the arguments that several methods of `Library` share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError
from sightdb.requests import PathLike, Sampling


def no_progress(done: float, total: int) -> None:
    """Ignore progress. This is the default callback."""


def listed_paths(paths: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    """Return one path, or several, as a sequence."""
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def listed_names(names: str | Sequence[str]) -> Sequence[str]:
    """Return one name, or several, as a sequence."""
    return [names] if isinstance(names, str) else names


def class_filter(classes: str | Sequence[str] | None) -> Sequence[str] | None:
    """Return the names that a call is limited to, or None for all. An empty list raises, as a mistake."""
    if classes is None:
        return None
    if not (names := [*listed_names(classes)]):
        raise SightdbError("the list of classes is empty; name at least one, or leave it out for all")
    return names


def probability(value: float, what: str = "confidence") -> float:
    """Return a value as a float, or raise unless it is from 0 to 1."""
    if not 0 <= value <= 1:
        raise SightdbError(f"a {what} is from 0 to 1, not {value}")
    return float(value)


def explicit_fields(value: Settings | Sampling | Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the fields that an argument sets: all of a dataclass's, or those in a mapping."""
    fields = value if isinstance(value, Mapping) else vars(value) if value else {}
    return {name: dict(vars(field)) if is_dataclass(field) else field for name, field in fields.items()}


def as_settings(value: Settings | Mapping[str, Any] | None) -> Settings:
    """Return Settings with these fields, and defaults for the rest."""
    return Settings.from_fields(explicit_fields(value))
