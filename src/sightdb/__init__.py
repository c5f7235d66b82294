"""Turn photos into a database of the objects in them. Start with `Library`."""

import importlib
from typing import TYPE_CHECKING, Any

from sightdb.detect.settings import Settings, WtaSettings
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.results import ClassInfo, ClassScore, Detection, Evaluation, Hit, Rows, Status, SweepReport

if TYPE_CHECKING:
    from sightdb.drawing import contact_sheet, draw, save_drawings
    from sightdb.library import Library

__all__ = [
    "ClassInfo",
    "ClassScore",
    "Detection",
    "Evaluation",
    "Hit",
    "Library",
    "Rows",
    "Settings",
    "SightdbError",
    "Status",
    "SweepReport",
    "UnreadableFileError",
    "WtaSettings",
    "contact_sheet",
    "draw",
    "save_drawings",
]

# Loaded on first use, so that `sightdb --help` does not wait for NumPy and SQLAlchemy.
_HEAVY = {"Library": "library", "contact_sheet": "drawing", "draw": "drawing", "save_drawings": "drawing"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HEAVY:
            raise AttributeError(f"module 'sightdb' has no attribute {name!r}")
        return getattr(importlib.import_module(f"sightdb.{_HEAVY[name]}"), name)
