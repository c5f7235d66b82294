"""The `neural` engine. A frame's description is its kept windows and, with a naming model, its views."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from sightdb.detect.arrays import Bools, Floats, Ints, Records
from sightdb.detect.interface import DETECTION, Description, FlatModel
from sightdb.detect.kernels.channels import CHANNELS, WEIGHT_MAX
from sightdb.detect.kernels.rounding import SUM_LIMIT, heaviest_sums
from sightdb.detect.neural import named_search
from sightdb.detect.neural.classifiers import Classifiers, search
from sightdb.detect.neural.named_frames import frame_type
from sightdb.detect.neural.named_search import NamedSegment
from sightdb.detect.neural.views import view_type
from sightdb.detect.neural.weights import fitted
from sightdb.detect.neural.windows import kept_type
from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError
from sightdb.indexer.engines.interface import Engine, Map, Refiner, TrainedBatch
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.media.pictures import Picture
from sightdb.results import Progress
from sightdb.store.bank.loading import load_segments
from sightdb.store.catalog.depth import BulkDefaults, Depth
from sightdb.store.catalog.registry import Checkpoint, NewModel
from sightdb.store.postgres.database import Database

if TYPE_CHECKING:
    from sightdb.detect.neural.naming import Namer
    from sightdb.indexer.training_runs.training_set import TrainingSet

# Pack format 1 has a classifier's record within that of a part model's component, with a root of one row.
_HEAD_BYTES, _TAIL_BYTES = 32, 16


class _Loaded(NamedTuple):
    """A segment of the filter bank, ready to score."""

    models: Classifiers
    version_indices: Ints
    is_thorough: Bools


class NeuralEngine(Engine):
    """Every search is exact, and of the kept windows only, so a class finds the same whenever it is added."""

    model_type = Classifiers
    bulk_defaults = BulkDefaults(Depth(budget=1, floor=0.02), huge_floor=0.07)
    learns_from_words = keeps_descriptions = True
    checkpoint: Checkpoint

    def __init__(self, checkpoint: Checkpoint | None = None) -> None:
        if checkpoint is None:
            raise ValueError("a neural class names no checkpoint")
        super().__init__(checkpoint)
        self._lock, self._has_naming = threading.Lock(), checkpoints.has_naming(checkpoint)
        self._expected_widths = (
            checkpoint.dimensions,
            checkpoint.naming.dimensions if checkpoint.naming else 0,
        )

    @classmethod
    def for_recipe(cls, recipe: Recipe) -> Self:
        engine = cls(checkpoints.identify(recipe.checkpoint))
        assert engine.backbone  # Other classes are not pointed at a folder that turns out to be incomplete.
        return engine

    @functools.cached_property
    def backbone(self) -> Any:
        return checkpoints.load(self.checkpoint)

    @functools.cached_property
    def _namer(self) -> Namer:
        return checkpoints.load_namer(self.checkpoint)

    def describe(self, pictures: Sequence[Picture], settings: Settings) -> list[Description]:
        all_pixels = [picture.pixels for picture in pictures]
        with self._lock:  # The runtime spreads one batch over the cores by itself.
            self.frames_at_once = self.backbone.batch_size
            if not self._has_naming:
                return [Description(kept.tobytes()) for kept in self.backbone.kept(all_pixels)]
            observations = map(self._namer.observe, all_pixels, self.backbone.windows(all_pixels))
            return [*map(self._namer.describe, observations)]

    def load(self, database: Database, versions: Records, settings: Settings) -> list[_Loaded]:
        segments = load_segments(database, versions, Classifiers)
        if any(self._widths(segment.models) != self._expected_widths for segment in segments):
            raise SightdbError(f"a class does not fit its checkpoint, {self.checkpoint.name}; remove it")
        is_thorough = np.append(np.full(len(versions), settings.budget or versions["budget"]) > 1, False)
        return [_Loaded(models, indices, is_thorough[indices]) for models, indices, _ in segments]

    def hold(self, models: Classifiers, versions: Records, settings: Settings) -> list[_Loaded]:
        return [_Loaded(models, np.arange(models.size), np.ones(models.size, bool))]

    def score(
        self,
        classes: list[_Loaded],
        description: Description,
        size: tuple[int, int],
        thresholds: Floats,
        each: Map,
    ) -> Records:
        thresholds = np.append(thresholds, np.inf).astype(np.float32)
        turned_on, indices, first = [], [], 0
        for models, version_indices, is_thorough in classes:
            if (lowest := thresholds[version_indices]).min() < np.inf:
                turned_on.append(NamedSegment(first, models, lowest, is_thorough))
                indices.append(version_indices)
                first += models.size
        if not turned_on:
            return np.empty(0, DETECTION)
        if self._has_naming:
            found = named_search.search(description, size, turned_on, fitted())
        else:
            kept = np.frombuffer(description.windows, kept_type(self.checkpoint.dimensions))
            found = search(kept, size, [segment[:3] for segment in turned_on])
        found["model"] = np.concatenate(indices)[found["model"]]
        return found

    def warm_up(self, classes: list[_Loaded]) -> None:
        checkpoints.locate(self.checkpoint)
        dimensions, naming_dimensions = self._expected_widths
        blank = Description(bytes(kept_type(dimensions).itemsize))
        if self._has_naming and self.checkpoint.naming:
            checkpoints.locate(self.checkpoint.naming)
            blank = Description(
                bytes(frame_type(dimensions).itemsize), bytes(view_type(naming_dimensions).itemsize)
            )
        for segment in classes[:1]:
            self.score([segment], blank, (1, 1), np.zeros(segment.version_indices.max() + 1), map)

    def train(
        self,
        database: Database,
        sets: Sequence[TrainingSet],
        recipe: Recipe,
        workers: Workers,
        progress: Progress,
    ) -> Iterator[TrainedBatch]:
        from sightdb.indexer.engines.neural.training import train

        return train(database, self, sets, recipe, workers, progress)

    def refiner(self, unrefined: NewModel) -> Refiner:
        from sightdb.indexer.engines.neural.refiner import NeuralRefiner

        return NeuralRefiner(unrefined, self.backbone, self.checkpoint)

    def pack(self, model: FlatModel) -> dict[str, bytes]:
        record, weights, *naming = (array.tobytes() for array in model)
        component = self._component_head() + record + bytes(_TAIL_BYTES)
        files = {"components": component, "parts": b"", "part_weights": b"", "root_weights": weights}
        return files | dict(zip(self._naming_files, naming, strict=False))

    def unpack(self, read: Callable[[str], bytes]) -> Classifiers:
        component, naming = read("components"), map(read, self._naming_files)
        model = Classifiers.from_buffers(component[_HEAD_BYTES:-_TAIL_BYTES], read("root_weights"), *naming)
        is_single = model.size == 1 and len(model.names) == self._has_naming
        has_widths = self._widths(model) == self._expected_widths
        if not (is_single and has_widths and component.startswith(self._component_head())):
            raise ValueError("a filter does not fit its checkpoint")
        cells = model.weights.reshape(1, 1, -1, CHANNELS).astype(float)
        is_finite = np.isfinite(model.table.tolist()).all() and np.isfinite(model.names.tolist()).all()
        if not is_finite or np.abs(cells).max() > WEIGHT_MAX or heaviest_sums(cells).max() > SUM_LIMIT:
            raise ValueError("a filter's weights are out of range")
        return model

    @property
    def _naming_files(self) -> tuple[str, ...]:
        return ("name", "text") if self._has_naming else ()

    @staticmethod
    def _widths(models: Classifiers) -> tuple[int, int]:
        return models.weights.shape[1], models.texts.shape[1]

    def _component_head(self) -> bytes:
        cells = self.checkpoint.dimensions // CHANNELS
        return np.array([0, 1, cells, 1, 0, 0, cells, 0], "<i4").tobytes()
