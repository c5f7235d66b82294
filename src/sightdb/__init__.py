"""Turn photos and videos into a database of the objects in them. Start with `Library`."""

import importlib
from typing import TYPE_CHECKING, Any

from sightdb.detect.recipe import ForestRecipe, Recipe
from sightdb.detect.settings import HoughSettings, Settings, WtaSettings
from sightdb.errors import QueryError, SightdbError, UnreadableFileError
from sightdb.requests import NewClass, Sampling
from sightdb.result_lists import Results
from sightdb.results import (
    Appearance,
    ClassDetails,
    ClassInfo,
    ClassMark,
    ClassScore,
    ClassVersion,
    Detection,
    EngineChoice,
    Entity,
    Evaluation,
    Facets,
    Failure,
    Finding,
    ForestInfo,
    FrameInfo,
    Hit,
    HitCount,
    Hits,
    KeptWindows,
    Markable,
    Pruned,
    Refinement,
    Rows,
    Status,
    SweepReport,
    SweepStatus,
    Tag,
    TagCount,
    Track,
    TrainingReport,
)
from sightdb.starter import STARTER_PACK

if TYPE_CHECKING:
    from sightdb.early_start import starting_server
    from sightdb.library import Library
    from sightdb.plotting.curves import plot_curves
    from sightdb.plotting.dendrogram import plot_forest
    from sightdb.plotting.drawing import contact_sheet, draw, save_drawings

__all__ = [
    "STARTER_PACK",
    "Appearance",
    "ClassDetails",
    "ClassInfo",
    "ClassMark",
    "ClassScore",
    "ClassVersion",
    "Detection",
    "EngineChoice",
    "Entity",
    "Evaluation",
    "Facets",
    "Failure",
    "Finding",
    "ForestInfo",
    "ForestRecipe",
    "FrameInfo",
    "Hit",
    "HitCount",
    "Hits",
    "HoughSettings",
    "KeptWindows",
    "Library",
    "Markable",
    "NewClass",
    "Pruned",
    "QueryError",
    "Recipe",
    "Refinement",
    "Results",
    "Rows",
    "Sampling",
    "Settings",
    "SightdbError",
    "Status",
    "SweepReport",
    "SweepStatus",
    "Tag",
    "TagCount",
    "Track",
    "TrainingReport",
    "UnreadableFileError",
    "WtaSettings",
    "contact_sheet",
    "draw",
    "plot_curves",
    "plot_forest",
    "save_drawings",
    "starting_server",
]

# Loaded on first use, so that `sightdb --help` does not wait for NumPy and SQLAlchemy.
_LAZY_MODULES = {
    "Library": "library",
    "starting_server": "early_start",
    "plot_curves": "plotting.curves",
    "plot_forest": "plotting.dendrogram",
} | dict.fromkeys(("contact_sheet", "draw", "save_drawings"), "plotting.drawing")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'sightdb' has no attribute {name!r}")
        return getattr(importlib.import_module(f"sightdb.{_LAZY_MODULES[name]}"), name)
