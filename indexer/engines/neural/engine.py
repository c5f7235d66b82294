"""The `neural` engine. A frame's description is the bytes of its kept windows."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sightdb.detect.arrays import Floats, Records
from sightdb.detect.interface import Description, FlatModel
from sightdb.detect.kernels.channels import CHANNELS, WEIGHT_MAX
from sightdb.detect.kernels.rounding import SUM_LIMIT, heaviest_sums
from sightdb.detect.neural.classifiers import Classifiers, search
from sightdb.detect.neural.windows import kept_type
from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError
from sightdb.indexer.engines.interface import Engine, Map, Refiner, TrainedBatch
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.media.pictures import Picture
from sightdb.results import Progress
from sightdb.store.bank.loading import Segment, load_segments
from sightdb.store.catalog.depth import BulkDefaults, Depth
from sightdb.store.catalog.registry import Checkpoint, NewModel
from sightdb.store.postgres.database import Database

if TYPE_CHECKING:
    from sightdb.indexer.training_runs.training_set import TrainingSet

# Pack format 1 has a classifier's record within that of a part model's component, with a root of one row.
_HEAD_BYTES, _TAIL_BYTES = 32, 16


class NeuralEngine(Engine):
    """Every search is exact, and of the kept windows only, so a class finds the same whenever it is added."""

    model_type = Classifiers
    bulk_defaults = BulkDefaults(Depth(budget=1, floor=0.07))
    """What a class finds just under that floor is mostly a real thing that a hundred other names find too."""
    learns_from_words = keeps_descriptions = True
    checkpoint: Checkpoint

    def __init__(self, checkpoint: Checkpoint | None = None) -> None:
        if checkpoint is None:
            raise ValueError("a neural class names no checkpoint")
        super().__init__(checkpoint)
        self._lock = threading.Lock()

    @classmethod
    def for_recipe(cls, recipe: Recipe) -> Self:
        engine = cls(checkpoints.identify(recipe.checkpoint))
        assert engine.backbone  # Other classes are not pointed at a folder that turns out to be incomplete.
        return engine

    @functools.cached_property
    def backbone(self) -> Any:
        return checkpoints.load(self.checkpoint)

    def describe(self, pictures: Sequence[Picture], settings: Settings) -> list[Description]:
        with self._lock:  # The runtime spreads one batch over the cores by itself.
            self.frames_at_once = self.backbone.batch_size
            return [
                Description(kept.tobytes())
                for kept in self.backbone.kept([picture.pixels for picture in pictures])
            ]

    def load(self, database: Database, versions: Records, settings: Settings) -> list[Segment]:
        segments = load_segments(database, versions, Classifiers)
        if any(segment.models.weights.shape[1] != self.checkpoint.dimensions for segment in segments):
            raise SightdbError(f"a class does not fit its checkpoint, {self.checkpoint.name}; remove it")
        return segments

    def hold(self, models: Classifiers, versions: Records, settings: Settings) -> list[Segment]:
        return [Segment(models, np.arange(models.size), [])]

    def score(
        self,
        classes: list[Segment],
        description: Description,
        size: tuple[int, int],
        thresholds: Floats,
        each: Map,
    ) -> Records:
        thresholds = np.append(thresholds, np.inf).astype(np.float32)
        turned_on, indices, first = [], [np.empty(0, np.int64)], 0
        for models, version_indices, _ in classes:
            if (thresholds[version_indices] < np.inf).any():
                turned_on.append((first, models, thresholds[version_indices]))
                indices.append(version_indices)
                first += models.size
        found = search(
            np.frombuffer(description.windows, kept_type(self.checkpoint.dimensions)), size, turned_on
        )
        found["model"] = np.concatenate(indices)[found["model"]]
        return found

    def warm_up(self, classes: list[Segment]) -> None:
        checkpoints.locate(self.checkpoint)
        blank = np.zeros(1, kept_type(self.checkpoint.dimensions))
        search(
            blank,
            (1, 1),
            [(0, segment.models, np.zeros(segment.models.size, np.float32)) for segment in classes[:1]],
        )

    def train(
        self,
        database: Database,
        sets: Sequence["TrainingSet"],
        recipe: Recipe,
        workers: Workers,
        progress: Progress,
    ) -> Iterator[TrainedBatch]:
        from sightdb.indexer.engines.neural.training import train

        return train(self, sets, recipe, progress)

    def refiner(self, unrefined: NewModel) -> Refiner:
        from sightdb.indexer.engines.neural.refiner import NeuralRefiner

        return NeuralRefiner(unrefined, self.backbone, self.checkpoint)

    def pack(self, model: FlatModel) -> dict[str, bytes]:
        record, weights = (array.tobytes() for array in model)
        component = self._component_head() + record + bytes(_TAIL_BYTES)
        return {"components": component, "parts": b"", "part_weights": b"", "root_weights": weights}

    def unpack(self, read: Callable[[str], bytes]) -> Classifiers:
        component = read("components")
        model = Classifiers.from_buffers(component[_HEAD_BYTES:-_TAIL_BYTES], read("root_weights"))
        expected_shape = 1, self.checkpoint.dimensions
        if model.weights.shape != expected_shape or not component.startswith(self._component_head()):
            raise ValueError("a filter does not fit its checkpoint")
        cells = model.weights.reshape(1, 1, -1, CHANNELS).astype(float)
        is_finite = np.isfinite(model.table.tolist()).all()
        if not is_finite or np.abs(cells).max() > WEIGHT_MAX or heaviest_sums(cells).max() > SUM_LIMIT:
            raise ValueError("a filter's weights are out of range")
        return model

    def _component_head(self) -> bytes:
        cells = self.checkpoint.dimensions // CHANNELS
        return np.array([0, 1, cells, 1, 0, 0, cells, 0], "<i4").tobytes()
