"""The methods of `Library` for the Hough forest."""

from collections.abc import Sequence
from pathlib import Path

from sightdb.detect.recipe import ForestRecipe, Recipe
from sightdb.library.arguments import class_filter, no_progress
from sightdb.library.base import LibraryBase
from sightdb.requests import PathLike
from sightdb.results import ForestInfo, Progress


class Forests(LibraryBase):
    """Trains and describes the Hough forest."""

    def train_forest(
        self,
        dataset: PathLike,
        *,
        split: str | None = None,
        images: PathLike | None = None,
        classes: str | Sequence[str] | None = None,
        recipe: ForestRecipe = ForestRecipe(),
        workers: int | None = None,
        progress: Progress = no_progress,
    ) -> ForestInfo:
        """Grow the store's forest for a dataset's labels, or those named, in place of any earlier one."""
        from sightdb.indexer.datasets import TO_TRAIN, read_dataset
        from sightdb.indexer.engines.dpm import forest_training
        from sightdb.indexer.training_runs import requests

        labelled = read_dataset(Path(dataset), split, TO_TRAIN, None if images is None else Path(images))
        with self._database.transaction() as connection:
            names, seeded = class_filter(classes), Recipe(seed=recipe.seed)
            training_set = requests.for_dataset(connection, Path(dataset), labelled, names, seeded)
        forest_training.train_forest(self._database, training_set, recipe, self._workers(workers), progress)
        return self.forest()

    def forest(self) -> ForestInfo:
        """Return the store's Hough forest: its classes, taxonomy and sharing matrices."""
        from sightdb.store.catalog.forests import describe

        with self._database.read_snapshot() as connection:
            return describe(connection)[0]
