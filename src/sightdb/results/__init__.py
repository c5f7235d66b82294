"""The result types of the public API."""

from sightdb.results.accuracy import ClassScore, Evaluation
from sightdb.results.browsing import Facets, HitCount, TagCount
from sightdb.results.classes import (
    ClassInfo,
    ClassVersion,
    Crop,
    EngineChoice,
    Entity,
    ForestInfo,
    TrainingReport,
    Withheld,
)
from sightdb.results.detections import SHOWN_CONFIDENCE, Box, Detection, Hit, Hits, Rows, Tag, Track
from sightdb.results.frames import Appearance, FrameInfo, Mark
from sightdb.results.marking import ClassMark, Markable
from sightdb.results.teaching import ClassDetails, Refinement
from sightdb.results.upkeep import (
    CollectionStatus,
    Failure,
    Finding,
    KeptWindows,
    Progress,
    Pruned,
    Status,
    SweepReport,
    SweepStatus,
)

__all__ = [
    "SHOWN_CONFIDENCE",
    "Appearance",
    "Box",
    "ClassDetails",
    "ClassInfo",
    "ClassMark",
    "ClassScore",
    "ClassVersion",
    "CollectionStatus",
    "Crop",
    "Detection",
    "EngineChoice",
    "Entity",
    "Evaluation",
    "Facets",
    "Failure",
    "Finding",
    "ForestInfo",
    "FrameInfo",
    "Hit",
    "HitCount",
    "Hits",
    "KeptWindows",
    "Mark",
    "Markable",
    "Progress",
    "Pruned",
    "Refinement",
    "Rows",
    "Status",
    "SweepReport",
    "SweepStatus",
    "Tag",
    "TagCount",
    "Track",
    "TrainingReport",
    "Withheld",
]
