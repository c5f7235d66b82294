"""The `neural` engine. A frame's description is its kept windows and, with a naming model, its views."""

import functools
import hashlib
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from sightdb.detect.arrays import Bools, Floats, Ints, Pixels, Records
from sightdb.detect.interface import DETECTION, Description, FlatModel
from sightdb.detect.kernels.channels import CHANNELS, WEIGHT_MAX
from sightdb.detect.kernels.rounding import SUM_LIMIT, heaviest_sums
from sightdb.detect.neural import example_search, named_search
from sightdb.detect.neural.classifiers import FROM_EXAMPLES, Classifiers, search
from sightdb.detect.neural.learning import SHIPPED_VIEWS, Background
from sightdb.detect.neural.named_frames import frame_type
from sightdb.detect.neural.named_search import NamedSegment
from sightdb.detect.neural.shapes import shaped_type, with_shapes
from sightdb.detect.neural.views import view_type
from sightdb.detect.neural.vocabulary import entries
from sightdb.detect.neural.weights import fitted
from sightdb.detect.neural.windows import kept_type
from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError
from sightdb.indexer.engines.interface import Engine, Map, Refiner, ScoreFrame, TrainedBatch
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.media.pictures import Picture
from sightdb.results import Progress
from sightdb.store.bank.loading import load_segments
from sightdb.store.catalog.depth import BulkDefaults, Depth
from sightdb.store.catalog.registry import NO_NAMING, Checkpoint, NewModel
from sightdb.store.postgres.database import Database

if TYPE_CHECKING:
    from sightdb.detect.neural.example_learning import Learner
    from sightdb.detect.neural.examples import FrameWindows
    from sightdb.detect.neural.naming import Namer
    from sightdb.indexer.training_runs.training_set import TrainingSet

# Pack format 1 has a classifier's record within that of a part model's component, with a root of one row.
_HEAD_BYTES, _TAIL_BYTES = 32, 16
_MAX_REMEMBERED = 500  # Each takes 400 KB.
_FURTHER_FILES = ("name", "text", "example_class")
"""In a pack, the arrays of `Classifiers` that follow its weights, if they are not empty."""


class _Loaded(NamedTuple):
    """A segment of the filter bank, ready to score."""

    models: Classifiers
    version_indices: Ints
    is_thorough: Bools

    def example_classes(self, need_all_windows: bool) -> Ints:
        """Return the models from examples that search all windows, or those that search the kept ones."""
        records = self.models.example_classes
        return np.asarray(records["model"][(records["needs_all_windows"] > 0) == need_all_windows])


class NeuralEngine(Engine):
    """Every search is exact. A class always searches the kept windows or always all, whenever it is added."""

    model_type = Classifiers
    bulk_defaults = BulkDefaults(Depth(budget=1, floor=0.02), huge_floor=0.07)
    learns_from_words = keeps_descriptions = True
    checkpoint: Checkpoint

    def __init__(self, checkpoint: Checkpoint | None = None) -> None:
        if checkpoint is None:
            raise ValueError("a neural class names no checkpoint")
        super().__init__(checkpoint)
        self._lock, self._has_naming = threading.Lock(), checkpoints.has_naming(checkpoint)
        self._gives_all_windows = False
        self._remembered: dict[bytes, Description] | None = None
        """In training, the latest descriptions by their pixels' digest. Classes and folds share pictures."""
        self._expected_widths = (
            checkpoint.dimensions,
            checkpoint.naming.dimensions if checkpoint.naming else 0,
        )

    @classmethod
    def for_recipe(cls, recipe: Recipe) -> Self:
        detector = checkpoints.identify(recipe.checkpoint)
        # Other classes must not be pointed at a folder that turns out to be incomplete.
        checkpoints.load(detector)
        naming = checkpoints.identify_naming(recipe.naming)
        engine = cls(detector._replace(naming=None if naming == NO_NAMING else naming))
        engine._gives_all_windows, engine._remembered = True, {}
        return engine

    @functools.cached_property
    def backbone(self) -> Any:
        return checkpoints.load(self.checkpoint)

    @functools.cached_property
    def _namer(self) -> Namer:
        return checkpoints.load_namer(self.checkpoint)

    def describe(self, pictures: Sequence[Picture], settings: Settings) -> list[Description]:
        if self._remembered is None:
            return self._describe([picture.pixels for picture in pictures])
        descriptions = []
        for pixels, _ in pictures:
            key = hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest()
            known = self._remembered.pop(key, None)
            self._remembered[key] = known or self._describe([pixels])[0]
            descriptions.append(self._remembered[key])
            if len(self._remembered) > _MAX_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
        return descriptions

    def _describe(self, all_pixels: Sequence[Pixels]) -> list[Description]:
        with self._lock:  # The runtime spreads one batch over the cores by itself.
            self.frames_at_once = self.backbone.batch_size
            if self._has_naming:
                observations = map(self._namer.observe, all_pixels, self.backbone.windows(all_pixels))
                descriptions = [*map(self._namer.describe, observations)]
            else:
                descriptions = [Description(kept.tobytes()) for kept in self.backbone.kept(all_pixels)]
            if not self._gives_all_windows:
                return descriptions
            all_windows = self.backbone.windows(all_pixels)
        return [
            description._replace(unkept=with_shapes(windows, pixels).tobytes())
            for description, windows, pixels in zip(descriptions, all_windows, all_pixels, strict=True)
        ]

    def _records(self, description: Description) -> tuple[Records, Records, Records]:
        """Return a description's records: all windows if it has them, the kept ones, and its views."""
        dimensions, naming_dimensions = self._expected_widths
        every = np.frombuffer(description.unkept, shaped_type(dimensions))
        views = np.frombuffer(description.views, view_type(naming_dimensions))
        if self._has_naming:
            return every, np.frombuffer(description.windows, frame_type(dimensions))["windows"][0], views
        return every, np.frombuffer(description.windows, kept_type(dimensions)), views

    def frame_windows(self, picture: Picture) -> FrameWindows:
        """Return all of a picture's windows, to learn from."""
        from sightdb.detect.neural.examples import FrameWindows

        self._gives_all_windows = True
        return FrameWindows.of(*self._records(self.describe([picture], Settings())[0]))

    def learner(self, frames: Sequence[FrameWindows]) -> Learner:
        """Return a learner. The frames stand in for a background that is not shipped."""
        from sightdb.detect.neural.example_learning import Learner

        background = Background.shipped(self.checkpoint.digest)
        naming = self.checkpoint.naming
        return Learner(
            background or Background.of(np.concatenate([frame.vectors for frame in frames])),
            self.backbone.cached_queries([entry.name for entry in entries() if entry.role != "scene"]),
            naming and Background.shipped(naming.digest, SHIPPED_VIEWS),
        )

    def load(self, database: Database, versions: Records, settings: Settings) -> list[_Loaded]:
        segments = load_segments(database, versions, Classifiers)
        if any(self._widths(segment.models) != self._expected_widths for segment in segments):
            raise SightdbError(f"a class does not fit its checkpoint, {self.checkpoint.name}; remove it")
        is_thorough = np.append(np.full(len(versions), settings.budget or versions["budget"]) > 1, False)
        classes = [_Loaded(models, indices, is_thorough[indices]) for models, indices, _ in segments]
        self._gives_all_windows |= bool(self.needing_pixels(classes))
        return classes

    def hold(self, models: Classifiers, versions: Records, settings: Settings) -> list[_Loaded]:
        self._gives_all_windows |= bool(models.example_classes["needs_all_windows"].any())
        return [_Loaded(models, np.arange(models.size), np.ones(models.size, bool))]

    def needing_pixels(self, classes: list[_Loaded]) -> list[int]:
        indices = (segment.version_indices[segment.example_classes(True)].tolist() for segment in classes)
        return [index for index in itertools.chain(*indices) if index >= 0]

    def score(
        self,
        classes: list[_Loaded],
        description: Description,
        size: tuple[int, int],
        thresholds: Floats,
        each: Map,
    ) -> Records:
        return self.scoring(classes, thresholds, each)(description, size)

    def scoring(self, classes: list[_Loaded], thresholds: Floats, each: Map) -> ScoreFrame:
        thresholds = np.append(thresholds, np.inf).astype(np.float32)
        from_examples, others, first = [], [], 0
        indices: list[Ints] = [np.empty(0, np.int64)]
        for segment in classes:
            models, lowest = segment.models, thresholds[segment.version_indices]
            if lowest.min() == np.inf:
                continue
            for needs_all_windows in (True, False):
                chosen = segment.example_classes(needs_all_windows)
                if (lowest[chosen] < np.inf).any():
                    theirs = np.full_like(lowest, np.inf)
                    theirs[chosen], lowest[chosen] = lowest[chosen], np.inf
                    from_examples.append((needs_all_windows, (first, models, theirs)))
            if lowest.min() < np.inf:
                others.append(NamedSegment(first, models, lowest, segment.is_thorough))
            indices.append(segment.version_indices)
            first += models.size
        version_indices = np.concatenate(indices)
        search_others = self._searcher(others)

        def score(description: Description, size: tuple[int, int]) -> Records:
            detections = search_others(description, size)
            if from_examples:
                every, kept, views = self._records(description)
                frames = {
                    True: example_search.Frame(every["window"], every["shape"], views, size),
                    False: example_search.Frame(kept, None, views, size),
                }
                found = [example_search.search(frames[needs], *segment) for needs, segment in from_examples]
                detections = np.concatenate([*found, detections], dtype=DETECTION)
            detections["model"] = version_indices[detections["model"]]
            return detections

        return score

    def _searcher(self, segments: Sequence[NamedSegment]) -> ScoreFrame:
        """Return the search for classes that have no record from examples."""
        if not segments:
            return lambda description, size: np.empty(0, DETECTION)
        if self._has_naming:
            return named_search.searcher(segments, fitted())
        plain = [segment[:3] for segment in segments]
        return lambda description, size: search(self._records(description)[1], size, plain)

    def warm_up(self, classes: list[_Loaded]) -> None:
        checkpoints.locate(self.checkpoint)
        dimensions, naming_dimensions = self._expected_widths
        blank = Description(bytes(kept_type(dimensions).itemsize))
        if self._has_naming and self.checkpoint.naming:
            checkpoints.locate(self.checkpoint.naming)
            blank = Description(
                bytes(frame_type(dimensions).itemsize), bytes(view_type(naming_dimensions).itemsize)
            )
        blank = blank._replace(unkept=bytes(shaped_type(dimensions).itemsize))
        with_examples = [segment for segment in classes[1:] if len(segment.models.example_classes)]
        for segment in classes[:1] + with_examples[:1]:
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

        return train(self, sets, recipe, workers, progress)

    def refiner(self, unrefined: NewModel) -> Refiner:
        from sightdb.indexer.engines.neural.refiner import ExampleRefiner, WordRefiner

        model = Classifiers.from_buffers(*unrefined.model)
        if len(model.example_classes) or not (len(model.names) or unrefined.source == "words"):
            return ExampleRefiner(unrefined, self)
        return WordRefiner(unrefined, self.backbone, self.checkpoint)

    def pack(self, model: FlatModel) -> dict[str, bytes]:
        record, weights, *further = (array.tobytes() for array in model)
        component = self._component_head() + record + bytes(_TAIL_BYTES)
        files = {"components": component, "parts": b"", "part_weights": b"", "root_weights": weights}
        return files | {name: data for name, data in zip(_FURTHER_FILES, further, strict=False) if data}

    def unpack(self, read: Callable[[str], bytes]) -> Classifiers:
        component, further = read("components"), [b""] * len(_FURTHER_FILES)
        for index, name in enumerate(_FURTHER_FILES):
            with suppress(KeyError):
                further[index] = read(name)
        model = Classifiers.from_buffers(component[_HEAD_BYTES:-_TAIL_BYTES], read("root_weights"), *further)
        is_single = model.size == 1 and len(model.names) == self._has_naming
        has_widths = self._widths(model) == self._expected_widths
        if not (is_single and has_widths and component.startswith(self._component_head())):
            raise ValueError("a filter does not fit its checkpoint")
        has_record = model.example_classes["model"].tolist() == [0]
        if (
            len(model.example_classes) != has_record
            or ((model.names["mode"] == FROM_EXAMPLES) != has_record).any()
        ):
            raise ValueError("a class from examples is not whole")
        cells = model.weights.reshape(1, 1, -1, CHANNELS).astype(float)
        numbers = [model.table.tolist(), model.names.tolist()]
        numbers += [model.example_classes[field] for field in ("correction", "shape_filter")]
        is_finite = all(np.isfinite(array).all() for array in numbers)
        if not is_finite or np.abs(cells).max() > WEIGHT_MAX or heaviest_sums(cells).max() > SUM_LIMIT:
            raise ValueError("a filter's weights are out of range")
        return model

    @staticmethod
    def _widths(models: Classifiers) -> tuple[int, int]:
        return models.weights.shape[1], models.texts.shape[1]

    def _component_head(self) -> bytes:
        cells = self.checkpoint.dimensions // CHANNELS
        return np.array([0, 1, cells, 1, 0, 0, cells, 0], "<i4").tobytes()
