"""What describes a class, and the reports of training one."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from sightdb.result_lists import Results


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
