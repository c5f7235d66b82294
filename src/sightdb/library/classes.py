"""The methods of `Library` that make, list and remove classes."""

import os
from collections.abc import Sequence
from dataclasses import replace as with_changes
from pathlib import Path
from typing import TYPE_CHECKING

from sightdb.detect.neural import vocabulary
from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import require
from sightdb.engine_registry import ENGINE_FOR_WORDS
from sightdb.errors import SightdbError
from sightdb.indexer.engines import engine_class
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.training_runs.links import resolve_entity
from sightdb.library.arguments import class_filter, listed_names, listed_paths, no_progress
from sightdb.library.base import LibraryBase
from sightdb.outputs import require_absent
from sightdb.requests import NewClass, PathLike
from sightdb.result_lists import Results
from sightdb.results import ClassInfo, ClassVersion, Progress, TrainingReport
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import depth, entities, history
from sightdb.store.catalog.names import checked
from sightdb.store.results import marks
from sightdb.store.search.requests import extremes

if TYPE_CHECKING:
    from PIL import Image

_MAX_ENTITIES = 500_000


class Classes(LibraryBase):
    """Makes, lists, changes and removes classes."""

    def import_classes(
        self, paths: PathLike | Sequence[PathLike], *, name: str | None = None, replace: bool = False
    ) -> Results[ClassInfo]:
        """Register packs and voc-release5 models, all or none. `replace` makes new versions of classes."""
        from sightdb.indexer.training_runs.importer import import_models

        return import_models(self._database, [Path(path) for path in listed_paths(paths)], name, replace)

    def export_classes(
        self,
        path: PathLike,
        names: str | Sequence[str] | None = None,
        *,
        examples: bool = False,
        replace: bool = False,
    ) -> int:
        """Write the named classes, or all, as a pack, and count them.

        `examples` adds picture crops. A file at `path` is refused, unless `replace` is set.
        """
        from sightdb.indexer.formats.packs import write_pack
        from sightdb.store.catalog.stored import stored_models

        require_absent(Path(path), replace)
        with self._database.transaction() as connection:
            wanted = class_filter(names) or [info.name for info in catalog.describe(connection)]
            if not wanted:
                raise SightdbError("this store has no classes to export")
            ids = [*dict.fromkeys(catalog.class_ids(connection, wanted))]
            return write_pack(Path(path), stored_models(connection, ids, examples))

    def add_classes(
        self,
        classes: NewClass | Sequence[NewClass] | PathLike,
        *,
        recipe: Recipe = Recipe(),
        replace: bool = False,
        workers: int | None = None,
        progress: Progress = no_progress,
    ) -> TrainingReport:
        """Make classes that each have their own pictures, or only words. A path is that of a manifest."""
        from sightdb.indexer.training_runs import choosing, manifest, requests, run

        if isinstance(classes, str | os.PathLike):
            classes = manifest.read_manifest(Path(classes))
        if not classes:
            raise SightdbError("the list of classes to add is empty")
        listed = [classes] if isinstance(classes, NewClass) else classes
        with self._database.transaction() as connection:
            recipe = choosing.with_engine(connection, recipe, any(map(requests.has_pictures, listed)))
            training_sets = requests.for_classes(
                connection, listed, recipe, bulk=listed is classes, withhold=len(listed) >= depth.BULK_CLASSES
            )
        return run.train(self._database, training_sets, recipe, replace, self._workers(workers), progress)

    def add_entities(
        self,
        *,
        under: str | None = None,
        kind: str | None = None,
        recipe: Recipe = Recipe(),
        workers: int | None = None,
        progress: Progress = no_progress,
    ) -> TrainingReport:
        """Add a neural class for each entity without one: all, or those at or `under` one, of a `kind`."""
        from sightdb.indexer.training_runs import requests

        digest = checkpoints.identify(recipe.checkpoint).digest
        with self._database.transaction() as connection:
            root = under and resolve_entity(connection, under)
            mids = entities.select_mids(connection, root, kind, _MAX_ENTITIES + 1)
            if not 0 < len(mids) <= _MAX_ENTITIES:
                count = f"over {_MAX_ENTITIES:,}" if mids else "no"
                raise SightdbError(
                    f"{count} loaded entities match; see `sightdb entities load`, --under and --type"
                )
            classes = requests.for_entities(connection, mids, digest)
        return self._add_words(classes, len(mids), recipe, workers, progress, replace=False)

    def add_vocabulary(
        self, name: str = "everyday", *, recipe: Recipe = Recipe(), progress: Progress = no_progress
    ) -> TrainingReport:
        """Add a neural class for each everyday thing and scene that has none, and load them as entities.

        Starter classes that are as they came get a new version. Any other class is left alone.
        """
        from sightdb.indexer.training_runs import everyday

        if name != "everyday":
            raise SightdbError(f"there is no vocabulary {name!r}; sightdb comes with 'everyday'")
        with self._database.transaction() as connection:
            everyday.load_entities(connection)
            classes = everyday.missing_classes(connection)
        return self._add_words(classes, len(vocabulary.entries()), recipe, None, progress, replace=True)

    def _add_words(
        self,
        classes: Sequence[NewClass],
        total: int,
        recipe: Recipe,
        workers: int | None,
        progress: Progress,
        replace: bool,
    ) -> TrainingReport:
        """Register what is left of a vocabulary of `total` names."""
        from sightdb.indexer.training_runs import requests, run

        if not classes:
            return TrainingReport(None, Results(of=ClassInfo), {})
        # A run that is resumed must give the rest of its classes the same defaults as the first.
        recipe = with_changes(recipe, engine=ENGINE_FOR_WORDS)
        recipe = engine_class(recipe.engine).bulk_defaults.apply_to(recipe, total)
        with self._database.transaction() as connection:
            training_sets = requests.for_classes(connection, classes, recipe, bulk=True, withhold=True)
        return run.train(self._database, training_sets, recipe, replace, self._workers(workers), progress)

    def train(
        self,
        dataset: PathLike,
        *,
        split: str | None = None,
        images: PathLike | None = None,
        classes: str | Sequence[str] | None = None,
        recipe: Recipe = Recipe(),
        replace: bool = False,
        workers: int | None = None,
        progress: Progress = no_progress,
    ) -> TrainingReport:
        """Train a class for each label of a dataset, or for those named. Call it again to resume."""
        from sightdb.indexer.datasets import TO_TRAIN, read_dataset
        from sightdb.indexer.training_runs import choosing, requests, run

        names = class_filter(classes)
        labelled = read_dataset(Path(dataset), split, TO_TRAIN, None if images is None else Path(images))
        with self._database.transaction() as connection:
            recipe = choosing.with_engine(connection, recipe)
            training_set = requests.for_dataset(connection, Path(dataset), labelled, names, recipe)
        return run.train(self._database, [training_set], recipe, replace, self._workers(workers), progress)

    def set_classes(
        self,
        names: str | Sequence[str],
        *,
        budget: float | None = None,
        prior: float | None = None,
        floor: float | None = None,
        thorough: bool = False,
    ) -> Results[ClassInfo]:
        """Change how deeply classes are searched and stored, or how common they are taken to be.

        `thorough` gives them the budget and floor of a class that is added on its own. Each class that
        changes gets a new version with the same weights, which the next sweep scores.
        """
        from sightdb.store.catalog.revising import revise

        Recipe(budget=budget, prior=prior, floor=floor)  # It checks their ranges.
        wanted = depth.Depth(budget, floor).with_defaults(depth.THOROUGH if thorough else depth.Depth())
        with self._database.transaction() as connection:
            ids = [*dict.fromkeys(catalog.class_ids(connection, class_filter(names) or []))]
            revise(connection, ids, wanted, prior)
            return catalog.describe(connection, ids)

    def rename_class(self, name: str, new_name: str) -> ClassInfo:
        """Rename a class. It keeps its versions, detections, marks and entity, and needs no sweep."""
        with self._database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [name])
            catalog.rename(connection, class_id, new_name)
            return catalog.describe(connection, [class_id])[0]

    def class_versions(self, name: str) -> Results[ClassVersion]:
        """Return a class's versions, oldest first, each with its latest AP."""
        with self._database.transaction() as connection:
            return Results(history.versions_of(connection, name), ClassVersion)

    def restore_class(self, name: str, version: int) -> ClassInfo:
        """Bring back an earlier version as a new one, which the next sweep scores. No version is lost."""
        from sightdb.store.catalog.revising import restore

        with self._database.transaction() as connection:
            restore(connection, name, version)
            return catalog.describe(connection, catalog.class_ids(connection, [name]))[0]

    def link_class(self, name: str, entity: str | None) -> None:
        """Link a class to a MID, or to the only entity of that name. None removes its link."""
        with self._database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [name])
            catalog.link(connection, class_id, None if entity is None else resolve_entity(connection, entity))

    def draw_class(self, name: str) -> "Image.Image":  # noqa: UP037 - `inspect.signature` would evaluate it.
        """Return a picture of a class's filters, its best and worst hits, and its best and worst examples."""
        from sightdb.plotting.class_sheet import class_sheet
        from sightdb.store.catalog.stored import stored_models

        with self._database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [name])
            (stored,) = stored_models(connection, [class_id], examples=True)
            hits = extremes(connection, name, 8)
        return class_sheet(stored, *hits)

    def classes(self, names: str | Sequence[str] | None = None) -> Results[ClassInfo]:
        """Return the named classes, or all, in alphabetical order."""
        with self._database.transaction() as connection:
            ids = None if names is None else catalog.class_ids(connection, listed_names(names))
            return catalog.describe(connection, ids)

    def find_classes(self, words: str = "", *, limit: int | None = None) -> Results[ClassInfo]:
        """Return the classes with this MID, or with all of the words in their name, in alphabetical order."""
        require("the limit", 1 if limit is None else limit, 1, 2**31)
        words = words.strip() and checked(words, "class")
        with self._database.transaction() as connection:
            ids = catalog.find(connection, words, limit) if words or limit is not None else None
            return catalog.describe(connection, ids)

    def count_detections(self, names: str | Sequence[str]) -> int:
        """Count the stored detections that removing these classes would delete."""
        with self._database.transaction() as connection:
            return catalog.count_detections(connection, catalog.class_ids(connection, listed_names(names)))

    def count_marks(self, names: str | Sequence[str]) -> int:
        """Count the marks that removing these classes would delete."""
        with self._database.transaction() as connection:
            return sum(marks.count(connection, catalog.class_ids(connection, listed_names(names))))

    def remove_classes(self, names: str | Sequence[str]) -> None:
        """Delete classes with their models, detections and APs."""
        with self._database.transaction() as connection:
            catalog.remove(connection, catalog.class_ids(connection, listed_names(names)))
            marks.drop_unused_snapshots(connection)
