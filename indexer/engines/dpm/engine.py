"""The `dpm` engine. A frame's description is its HOG pyramid."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Float64s, Floats, Records
from sightdb.detect.calibration import proposal_thresholds, score_at_confidence, score_of_vote
from sightdb.detect.dpm.detector import detect_in
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget
from sightdb.detect.dpm.proposers.sketch.proposer import SketchProposer
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.dpm.quantise import as_floats, check_integers
from sightdb.detect.interface import FlatModel
from sightdb.detect.nms import enclosing_duplicates
from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import Settings
from sightdb.indexer.engines.dpm.proposers import LoadedModels, load_proposers
from sightdb.indexer.engines.interface import Engine, Map, Refiner, TrainedBatch
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.media.pictures import Picture
from sightdb.results import SHOWN_CONFIDENCE, Progress
from sightdb.store.catalog.depth import THOROUGH_BUDGET, BulkDefaults, Depth
from sightdb.store.catalog.registry import NewModel
from sightdb.store.postgres.database import Database

if TYPE_CHECKING:
    from PIL import Image

    from sightdb.indexer.training_runs.training_set import TrainingSet


class Description(NamedTuple):
    """A frame as the part models search it."""

    scene: Scene
    to_original: Float64s
    """What a box in the scene is multiplied by."""
    is_verified: bool


class DpmEngine(Engine):
    """Detects with deformable part models. `Engine` documents its methods."""

    model_type = Models
    bulk_defaults = BulkDefaults(Depth(budget=1, floor=SHOWN_CONFIDENCE), prior=0.001)
    """With that prior, 100,000 classes store tens of rows a frame."""

    def describe(self, pictures: Sequence[Picture], settings: Settings) -> list[Description]:
        descriptions = []
        for picture in pictures:
            picture = picture.at_least(min(settings.min_pixels, settings.max_pixels))
            scene = Scene(build_pyramid(picture.pixels, settings.levels_per_octave), picture.pixels)
            descriptions.append(Description(scene, picture.to_original, settings.hough.verify))
        return descriptions

    def load(self, database: Database, versions: Records, settings: Settings) -> LoadedModels:
        return load_proposers(database, versions, settings)

    def hold(self, models: Models, versions: Records, settings: Settings) -> LoadedModels:
        proposer = SketchProposer.of(models, CascadeBudget.of(settings.budget or THOROUGH_BUDGET), versions)
        return LoadedModels([proposer], np.arange(models.size), versions)

    def score(
        self,
        classes: LoadedModels,
        description: Description,
        size: tuple[int, int],
        thresholds: Floats,
        each: Map,
    ) -> Records:
        searched = np.where(thresholds < np.inf, proposal_thresholds(classes.versions, thresholds), np.inf)
        searched = np.append(searched, np.inf)[classes.version_indices]
        if description.is_verified:
            found = detect_in(description.scene, classes.proposers, searched, each)
        else:
            found = _unverified(classes, description.scene, searched, each)
        found["model"] = classes.version_indices[found["model"]]
        is_sure = found["score"] >= score_at_confidence(classes.versions[found["model"]], 0.5)
        found = found[~enclosing_duplicates(found["model"].copy(), found["box"].copy(), is_sure)]
        found["box"] = np.minimum(found["box"] * description.to_original, size * 2)
        return found

    def warm_up(self, classes: LoadedModels) -> None:
        blank = Picture(np.zeros((48, 48, 3), np.uint8), (48, 48))
        thresholds = np.full(len(classes.versions), np.inf)
        thresholds[0] = classes.versions["tail_score"][0]
        self.score(classes, self.describe([blank], Settings())[0], blank.size, thresholds, map)

    def train(
        self,
        database: Database,
        sets: Sequence[TrainingSet],
        recipe: Recipe,
        workers: Workers,
        progress: Progress,
    ) -> Iterator[TrainedBatch]:
        from sightdb.indexer.engines.dpm.training import train

        return train(database.home, sets, recipe, workers.here(), progress)

    def refiner(self, unrefined: NewModel) -> Refiner:
        from sightdb.indexer.engines.dpm.refiner import DpmRefiner

        return DpmRefiner(unrefined)

    def pack(self, model: FlatModel) -> dict[str, bytes]:
        return {name: array.tobytes() for name, array in zip(Models._fields, model, strict=True)}

    def unpack(self, read: Callable[[str], bytes]) -> Models:
        buffers = [*map(read, Models._fields)]
        model = Models.join(np.array([Models.from_buffers(*buffers).component_count]), *buffers)
        with np.errstate(all="ignore"):  # The check itself reports numbers that are not finite.
            check_integers(model)
        return model

    def draw(self, model: FlatModel) -> list[Image.Image]:
        from sightdb.indexer.engines.dpm.drawing import draw_filters

        components = as_floats(Models.from_buffers(*model))
        return [picture for component in components for picture in draw_filters(component)]


def _unverified(classes: LoadedModels, scene: Scene, thresholds: Floats, each: Map) -> Records:
    """Take a Hough forest's votes for scores. Classes that it does not know are searched for as usual."""
    proposers: list[Any] = classes.proposers
    found, first = [], 0
    for proposer in proposers:
        voted = proposer.unverified(scene)
        voted["model"] += first
        voted = voted[thresholds[voted["model"]] < np.inf]
        versions = classes.versions[classes.version_indices[voted["model"]]]
        voted["score"] = score_of_vote(versions, voted["score"])
        found.append(voted)
        first += proposer.models.size
    is_unknown = np.concatenate([proposer.labels < 0 for proposer in proposers])
    searched = detect_in(scene, proposers, np.where(is_unknown, thresholds, np.inf), each)
    return np.concatenate([*found, searched])
