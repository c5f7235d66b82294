"""The methods of `Library` for the Hough forest."""

from collections.abc import Sequence
from pathlib import Path

from sightdb.detect.recipe import ForestRecipe, Recipe
from sightdb.library.arguments import chosen, no_progress
from sightdb.library.opened import Opened
from sightdb.requests import PathLike
from sightdb.results import ForestInfo, Progress


class Forests(Opened):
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

        read = read_dataset(Path(dataset), split, TO_TRAIN, None if images is None else Path(images))
        with self._database.transaction() as connection:
            course = requests.for_dataset(
                connection, Path(dataset), read, chosen(classes), Recipe(seed=recipe.seed)
            )
        forest_training.train_forest(self._database, course, recipe, self._workers(workers), progress)
        return self.forest()

    def forest(self) -> ForestInfo:
        from sightdb.store.catalog.forests import describe

        with self._database.read_snapshot() as connection:
            return describe(connection)[0]
