"""What an engine must do: describe a frame, score classes on that description, train and refine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from sightdb.detect.arrays import Floats, Records
from sightdb.detect.interface import FlatModel, ModelType
from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import Settings
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.media.pictures import Picture
from sightdb.results import Progress
from sightdb.store.catalog.depth import BulkDefaults
from sightdb.store.catalog.registry import Checkpoint, NewModel
from sightdb.store.postgres.database import Database
from sightdb.store.results.snapshots import MarkedFrame

if TYPE_CHECKING:
    from PIL import Image

    from sightdb.indexer.training_runs.training_set import TrainingSet

Map = Callable[..., Iterable[Any]]
"""Like `map`, or an executor's."""
ScoreFrame = Callable[[Any, tuple[int, int]], Records]
"""Takes a frame's description and its (width, height)."""


class TrainedBatch(NamedTuple):
    """Classes that are registered together."""

    models: list[NewModel]
    failed: dict[str, str]
    """The cause for each class that could not be trained."""
    notes: list[str]
    """Warnings about skipped boxes and pictures."""


class Refiner(Protocol):
    """Learns a new model for one class from marked boxes."""

    def features(self, frame: MarkedFrame) -> list[Any]:
        """Return what it learns from for each marked box, or None for one that it cannot use."""

    def scores(self, model: Any, features: Sequence[Any]) -> Floats:
        """Return a model's score for each of those features, shaped (n,)."""

    def learn(self, right: Sequence[Any], wrong: Sequence[Any]) -> FlatModel:
        """Return a model trained on the features of boxes marked right and wrong."""

    def calibration(self, model: Any) -> Records:
        """Return the CALIBRATION record of a model from `learn`."""


class Engine(ABC):
    """An engine with its checkpoint, if it has such things. Several threads may use one."""

    model_type: ClassVar[ModelType]
    bulk_defaults: ClassVar[BulkDefaults]
    learns_from_words: ClassVar[bool] = False
    keeps_descriptions: ClassVar[bool] = False
    """If so, each is a `Description`, which sweeps store under the checkpoint."""
    frames_at_once = 1
    """How many pictures are worth gathering for `describe`."""

    def __init__(self, checkpoint: Checkpoint | None = None) -> None:
        self.checkpoint = checkpoint

    @classmethod
    def for_recipe(cls, recipe: Recipe) -> Self:
        """Return the engine that a recipe trains with, ready to do so."""
        return cls()

    @abstractmethod
    def describe(self, pictures: Sequence[Picture], settings: Settings) -> Sequence[Any]:
        """Compute for each picture all that scoring needs of it, whatever the classes."""

    @abstractmethod
    def load(self, database: Database, versions: Records, settings: Settings) -> Any:
        """Return stored classes, given by their VERSION records, in the form that `score` takes."""

    @abstractmethod
    def hold(self, models: Any, versions: Records, settings: Settings) -> Any:
        """Do the same for models that are not stored, one for each record."""

    @abstractmethod
    def score(
        self, classes: Any, description: Any, size: tuple[int, int], thresholds: Floats, each: Map
    ) -> Records:
        """Return DETECTION records in a picture of that size, best first within each class.

        Classes are numbered as their versions were. Each has a threshold, where infinity turns it off. Some
        detections may fall short of theirs. `each` may spread the work over threads.
        """

    def scoring(self, classes: Any, thresholds: Floats, each: Map) -> ScoreFrame:
        """Return `score` for many frames. An engine may do here, once, whatever no frame changes."""
        return lambda description, size: self.score(classes, description, size, thresholds, each)

    def needing_pixels(self, classes: Any) -> list[int]:
        """Return the numbers of the classes that a kept description cannot serve, though it serves others."""
        return []

    @abstractmethod
    def warm_up(self, classes: Any) -> None:
        """Do what several workers should not each do, such as compiling and downloading."""

    @abstractmethod
    def train(
        self,
        database: Database,
        sets: Sequence[TrainingSet],
        recipe: Recipe,
        workers: Workers,
        progress: Progress,
    ) -> Iterator[TrainedBatch]:
        """Yield the classes of the training sets as they are finished."""

    @abstractmethod
    def refiner(self, unrefined: NewModel) -> Refiner:
        """Return a refiner that starts from a class's unrefined version."""

    @abstractmethod
    def pack(self, model: FlatModel) -> dict[str, bytes]:
        """Return the files that hold one model in a pack, by name."""

    @abstractmethod
    def unpack(self, read: Callable[[str], bytes]) -> FlatModel:
        """Read those files back. Kernels trust their arrays, so raise ValueError for any that is unsound."""

    def draw(self, model: FlatModel) -> list[Image.Image]:
        """Return pictures of what a model looks for, if it has any."""
        return []
