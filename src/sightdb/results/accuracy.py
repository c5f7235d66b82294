"""The results of an evaluation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sightdb.result_lists import Results

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class ClassScore:
    """One class's accuracy on a dataset."""

    ap: float
    """VOC2007's 11-point average precision."""
    ap_all_points: float
    objects: int
    false_alarms: float
    """False positives per picture, at the confidence that a search shows by default."""
    coco_ap: float | None
    precisions: list[float]
    """The precision at a recall of 1%, 2% and so on, up to the highest recall reached."""
    confidences: list[float]
    """The confidence at the same points."""

    def at_precision(self, wanted: float) -> tuple[float, float] | None:
        """Return (the lowest confidence that reaches a precision, the recall there), or None if none does."""
        reached = [step for step, precision in enumerate(self.precisions) if precision >= wanted]
        return (self.confidences[reached[-1]], (reached[-1] + 1) / 100) if reached else None


@dataclass(frozen=True)
class Evaluation:
    """Each class's accuracy on one split. The properties give the mean of each kind of AP."""

    split: str
    pictures: int
    level: str
    """`boxes`, or `pictures` for a dataset that says only which pictures show a class."""
    classes: dict[str, ClassScore]

    @property
    def objects(self) -> int:
        """Return the number of labelled objects behind those means."""
        return sum(score.objects for score in self.classes.values())

    @property
    def map(self) -> float:
        return sum(score.ap for score in self.classes.values()) / len(self.classes)

    @property
    def map_all_points(self) -> float:
        return sum(score.ap_all_points for score in self.classes.values()) / len(self.classes)

    @property
    def coco_map(self) -> float | None:
        aps = [score.coco_ap for score in self.classes.values() if score.coco_ap is not None]
        return sum(aps) / len(aps) if aps else None

    def to_pandas(self) -> pandas.DataFrame:
        """Return a row for each class."""
        table = Results(self.classes.values(), ClassScore).to_pandas()
        table.insert(0, "class", [*self.classes])
        return table
