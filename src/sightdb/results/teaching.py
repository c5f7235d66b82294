"""What a user reviews to improve a class."""

from dataclasses import dataclass
from typing import Any

from sightdb.results.classes import ClassInfo, Crop, Entity


@dataclass(frozen=True)
class ClassDetails:
    """A class with its entity, examples, precision-recall curve, training runs and counts of marks."""

    info: ClassInfo
    entity: Entity | None
    examples: list[Crop]
    precisions: list[float]
    """From its latest evaluation: the precision at a recall of 1%, 2% and so on."""
    runs: list[dict[str, Any]]
    """The rows of the view `training_runs` that made its versions, latest first."""
    right_marks: int
    wrong_marks: int
    is_refined: bool


@dataclass(frozen=True)
class Refinement:
    """The result of `refine`. The APs are measured on held-out marks, and are None if those are too few."""

    info: ClassInfo
    right: int
    wrong: int
    held_out: int
    ap_before: float | None
    ap_after: float | None
    ap_objects: int
    """The held-out marks that are right."""
    accepted: bool
    """Whether there is a new version. One that ranks the marks worse is dropped, and `info` is as it was."""
