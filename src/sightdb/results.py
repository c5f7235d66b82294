"""The result types of the public API."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from sightdb.result_lists import Results, data_frame

if TYPE_CHECKING:
    import pandas

Box = tuple[float, float, float, float]
"""(x0, y0, x1, y1) in pixels of the upright original, from 0, with exclusive right and bottom edges."""

SHOWN_CONFIDENCE = 0.3
"""What `search` and `detect` show by default."""

Progress = Callable[[float, int], None]
"""Called with the work done so far and its total. Part of a video counts as a fraction."""


@dataclass(frozen=True)
class Detection:
    """One object in a picture. `score` is the model's raw output, and `confidence` estimates precision."""

    path: str
    class_name: str
    score: float
    confidence: float
    box: Box


@dataclass(frozen=True)
class Hit:
    """A photo that matches, or the best frame of a video's matching time from `start_s` to `end_s`."""

    path: str
    time_s: float | None
    score: float
    detections: Results[Detection]
    """The detections that the query asks for."""
    start_s: float | None
    end_s: float | None
    frame_id: int
    size: tuple[int, int]
    """(width, height)"""

    def _repr_html_(self) -> str | None:
        return Hits([self])._repr_html_()


class Hits(Results[Hit]):
    """A page of hits, best first."""

    next: str | None = None
    """The token to pass as `after` for the next page, or None on the last page."""
    sql: str = ""
    """A SQL statement that selects every matching frame. It is empty if embeddings were compared."""
    phrases: tuple[str, ...] = ()
    """The parts of the query that name no class, and were searched for as free text."""
    by_appearance: bool = False
    """Whether an example was compared by its embedding, and not by its objects."""
    is_partial: bool = False
    """Whether embeddings were compared, and some files have none."""
    to_html: ClassVar[Callable[[Hits], str] | None] = None
    """Draws hits. `sightdb.library` supplies it, since the layers that import this module may not draw."""

    def to_pandas(self) -> pandas.DataFrame:
        """Return a row for each detection, and one for a hit that has none. `score` is the hit's."""
        hit_columns = ["frame_id", "path", "time_s", "start_s", "end_s", "score"]
        rows = list[tuple[Any, ...]]()
        for hit in self:
            shared = [getattr(hit, name) for name in hit_columns]
            objects: list[Any] = [(item.class_name, item.confidence, *item.box) for item in hit.detections]
            rows += [(*shared, *values) for values in objects or [(None,) * 6]]
        return data_frame([*hit_columns, "class", "confidence", "x0", "y0", "x1", "y1"], rows)

    def _repr_html_(self) -> str | None:
        """Notebooks call this to show the hits."""
        return Hits.to_html(self) if Hits.to_html else None


@dataclass(frozen=True)
class Tag:
    """A label that is fit to publish for a file. `class_name` is one of the synonyms that go by `name`."""

    path: str
    name: str
    class_name: str
    mid: str | None
    confidence: float
    seconds: float | None
    """How long a video shows it."""
    role: str
    """`kind`, `finer`, `scene`, or `general` where no kind is known."""


@dataclass(frozen=True)
class Track:
    """An object that is followed through a shot of a video. `frame_id`, `time_s` and `box` are its best."""

    track_id: int
    path: str
    class_name: str
    start_s: float
    end_s: float
    seconds: float
    confidence: float
    frames: int
    """How many frames it was found in."""
    frame_id: int
    time_s: float
    box: Box


@dataclass(frozen=True)
class ClassInfo:
    """A class and its active model version. `ap` is from that version's latest evaluation."""

    name: str
    mid: str | None
    engine: str
    version: int
    components: int
    parts: int
    ap: float | None
    recall: float | None
    """The share of its held-out objects that were found with the confidence that a search shows."""
    flag: str | None
    """A warning about its quality, if any."""
    calibration: str
    prior: float
    source: str
    run_id: int | None
    created_at: datetime
    checkpoint: str | None
    """The pretrained detector of a neural class."""
    budget: float
    """Multiplies the number of candidate locations that are tried for it."""
    floor: float
    """The lowest confidence that a sweep stores."""
    ap_objects: int | None
    """The number of labelled objects that `ap` was measured on."""


@dataclass(frozen=True)
class ClassVersion:
    """One version of a class. `ap` is from its latest evaluation, on `ap_objects` objects of `dataset`."""

    version: int
    active: bool
    ap: float | None
    ap_objects: int | None
    dataset: str | None
    split: str | None
    engine: str
    budget: float
    prior: float
    floor: float
    refined_from: int | None
    """The version that it was refined from."""
    created_at: datetime
    source: str


@dataclass(frozen=True)
class Crop:
    """An example that a model was trained on, with some of its surroundings."""

    jpeg: bytes
    box: list[float]


Withheld = Literal["never", "not on people"]


@dataclass(frozen=True)
class EngineChoice:
    """The engine that `auto` kept for a class."""

    engine: str
    aps: dict[str, float]
    """Each engine's cross-validated AP. It is empty if they could not be compared."""
    objects: int
    """The number of labelled objects behind those APs."""


@dataclass(frozen=True)
class TrainingReport:
    """The classes that a run trained, and in `failed`, the cause for each one that it could not."""

    run_id: int | None
    classes: Results[ClassInfo]
    failed: dict[str, str]
    withheld: dict[str, Withheld] = field(default_factory=dict)
    """Those of a bulk vocabulary that never fire, or only where no person is seen, lest they label one."""
    choices: dict[str, EngineChoice] = field(default_factory=dict)
    """With the engine `auto`, its choice for each class."""


@dataclass(frozen=True)
class Entity:
    """An entity of Freebase or WordNet. `parents` are MIDs, and `classes` names those linked to it."""

    mid: str
    name: str | None
    aliases: list[str]
    description: str | None
    types: list[str]
    notable_type: str | None
    parents: list[str]
    classes: list[str]


@dataclass
class SweepReport:
    """What one run of `index` did. Each file that it met counts in `files`, `unchanged` or `failed`."""

    files: int = 0
    frames: int = 0
    detections: int = 0
    unchanged: int = 0
    failed: int = 0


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


@dataclass(frozen=True)
class Rows:
    """The answer to a SQL query."""

    columns: list[str]
    rows: list[tuple[Any, ...]]

    def to_pandas(self) -> pandas.DataFrame:
        """Return the rows as a DataFrame."""
        return data_frame(self.columns, self.rows)


@dataclass(frozen=True)
class CollectionStatus:
    """How many of a collection's files are in each state."""

    name: str
    indexed: int
    failed: int
    missing: int


@dataclass(frozen=True)
class SweepStatus:
    """A sweep's progress. It is complete when `files` and `failed` add up to `pending`."""

    sweep_id: int
    outcome: str
    started_at: datetime
    seconds: float
    pending: int
    files: int
    failed: int
    detections: int
    paths: list[str]
    error: str | None


@dataclass(frozen=True)
class Failure:
    """A file that could not be indexed, and why."""

    path: str
    error: str


@dataclass(frozen=True)
class KeptWindows:
    """The disk space that the neural engine's cached windows take, and the most that they may."""

    bytes: int
    cap_bytes: int


@dataclass(frozen=True)
class Status:
    """A summary of the store."""

    home: str
    database: str
    classes: int
    frames: int
    detections: int
    is_estimate: bool
    """Whether `frames` and `detections` are Postgres's estimates, as they are above a million."""
    kept_windows: KeptWindows
    collections: Results[CollectionStatus]
    latest_sweeps: Results[SweepStatus]
    latest_failures: Results[Failure]


@dataclass(frozen=True)
class Finding:
    """Something that `check` found wrong."""

    problem: str
    repaired: bool


@dataclass(frozen=True)
class Pruned:
    """What `prune` deleted, or would delete."""

    files: int
    frames: int
    detections: int
    folders: dict[str, int] = field(default_factory=dict, compare=False)
    """How many of the files were in or under each folder."""
    spared: dict[str, int] = field(default_factory=dict, compare=False)
    """The same for missing files that stay, since their folder is unreadable, or empty like a mount point."""


@dataclass(frozen=True)
class ForestInfo:
    """A Hough forest. Its taxonomy's first nodes are the classes, and the last is the root."""

    forest_id: int
    run_id: int
    trees: int
    classes: list[str]
    parents: list[int]
    """Each node's parent, or -1 for the root."""
    linkages: list[float]
    appearance: list[list[float]]
    """The sharing matrix of the classes' appearance."""
    location: list[list[float]]
    """The sharing matrix of appearance and location together."""

    def walk(self, node: int = -1, depth: int = -1) -> list[tuple[int, int]]:
        """Return the taxonomy's nodes as (node, depth) pairs, depth first from the root."""
        children = (child for child, parent in enumerate(self.parents) if parent == node)
        return [pair for child in children for pair in [(child, depth + 1), *self.walk(child, depth + 1)]]


@dataclass(frozen=True)
class Mark:
    """A user's statement that a box is, or is not, an object of a class."""

    mark_id: int
    class_name: str
    is_right: bool
    box: Box


@dataclass(frozen=True)
class Appearance:
    """A stretch of a video that shows a class, with its best frame."""

    class_name: str
    frame_id: int
    start_s: float
    end_s: float
    confidence: float


@dataclass(frozen=True)
class FrameInfo:
    """A stored frame with its detections and marks."""

    frame_id: int
    path: str
    time_s: float | None
    end_s: float | None
    size: tuple[int, int]
    detections: Results[Detection]
    marks: Results[Mark]
    timeline: Results[Appearance]
    """What appears when in its whole video, for the twelve classes that appear most."""
    track_ids: list[int | None]
    """The track of each of `detections`, if it is in one."""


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
