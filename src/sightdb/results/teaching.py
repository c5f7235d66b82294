"""What a user reviews to improve a class."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sightdb.results.classes import ClassInfo, Crop, Entity


@dataclass(frozen=True)
class ClassDetails:
    """A class with its entity, examples, precision-recall curve, training runs and counts of marks."""

    info: ClassInfo
    entity: Entity | None
    examples: list[Crop]
    precisions: list[float]
    """From the latest evaluation of `precisions_version`: the precision at a recall of 1%, 2% and so on."""
    runs: list[dict[str, Any]]
    """The rows of the view `training_runs` that made its versions, latest first."""
    right_marks: int
    wrong_marks: int
    is_refined: bool
    refinement: Refinement | None
    """The latest attempt, accepted or not. Its `info` is the class as it is now."""
    precisions_version: int | None
    """The active version if it has been evaluated, and else the one that was evaluated last, if any."""
    unswept_files: int
    """The indexed files that the active version has yet to score, in whole or in part."""


@dataclass(frozen=True)
class Refinement:
    """The result of `refine`. The APs are measured on held-out marks, and are None if those are too few."""

    info: ClassInfo
    right: int
    wrong: int
    held_out: int
    ap_before: float | None
    """Of `compared_version`."""
    ap_after: float | None
    ap_objects: int
    """The held-out marks that are right."""
    accepted: bool
    """Whether there is a new version. One that ranks the marks worse is dropped, and `info` is as it was."""
    compared_version: int
    """The version that was in use."""
    refined_at: datetime
    is_conclusive: bool
    """Whether ten or more right marks, and as many wrong ones, stand behind the APs."""
    precisions_before: list[float]
    """The curve of `ap_before`: the precision at a recall of 1%, 2% and so on."""
    precisions_after: list[float]
