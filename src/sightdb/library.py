"""The public API. Methods import what they need, so that a search never loads numba or Dask."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace as with_changes
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

import numpy as np
import platformdirs

from sightdb.detect.calibration import score_at_rate, score_for, stored_false_alarms
from sightdb.detect.settings import Settings, require
from sightdb.detect.training.recipe import Recipe
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.job import for_precision, pin
from sightdb.indexer.links import one_entity
from sightdb.requests import NewClass, PathLike
from sightdb.results import (
    SHOWN_CONFIDENCE,
    ClassInfo,
    Detection,
    Entity,
    Evaluation,
    Hit,
    Progress,
    Rows,
    Status,
    SweepReport,
    TrainingReport,
)
from sightdb.store import catalog, entities, history
from sightdb.store.database import Database
from sightdb.store.names import checked
from sightdb.store.search import best_frames
from sightdb.store.sql import run_query
from sightdb.store.status import summarise
from sightdb.store.versions import active_versions

if TYPE_CHECKING:
    from PIL import Image

log = logging.getLogger(__name__)


def _no_progress(done: int, total: int) -> None:
    """The default: report nothing."""


class Library:
    """An open store: its classes, and the files that have been swept for them.

    `home` defaults to SIGHTDB_HOME or the user's data folder, and `database_url` to SIGHTDB_DATABASE_URL or
    the embedded Postgres. Close it, or use it in a `with` block. Errors are `SightdbError`.
    """

    def __init__(self, home: PathLike | None = None, database_url: str | None = None) -> None:
        chosen = home or os.environ.get("SIGHTDB_HOME") or platformdirs.user_data_dir("sightdb")
        self.home = Path(chosen).expanduser().resolve()
        self._database = Database(
            self.home, os.environ.get("SIGHTDB_DATABASE_URL") if database_url is None else database_url
        )

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def import_classes(
        self, paths: PathLike | Sequence[PathLike], *, name: str | None = None, replace: bool = False
    ) -> list[ClassInfo]:
        """Register packs and voc-release5 models, all or none. `replace` makes new versions of classes."""
        from sightdb.indexer.importer import import_models

        return import_models(self._database, [Path(path) for path in _paths(paths)], name, replace)

    def export_classes(
        self, path: PathLike, names: str | Sequence[str] | None = None, *, examples: bool = False
    ) -> int:
        """Write the named classes, or all, as a pack, and count them. `examples` adds picture crops."""
        from sightdb.indexer.packs import write_pack
        from sightdb.store.stored import stored_models

        with self._database.transaction() as connection:
            chosen = _chosen(names) or [info.name for info in catalog.describe(connection)]
            if not chosen:
                raise SightdbError("this store has no classes to export")
            ids = [*dict.fromkeys(catalog.class_ids(connection, chosen))]
            return write_pack(Path(path), stored_models(connection, ids, examples))

    def add_classes(
        self,
        classes: NewClass | Sequence[NewClass] | PathLike,
        *,
        recipe: Recipe = Recipe(),
        replace: bool = False,
        workers: int | None = None,
        progress: Progress = _no_progress,
    ) -> TrainingReport:
        """Train classes that each have their own pictures. A path is that of a manifest."""
        from sightdb.indexer.training import manifest, requests, run

        if isinstance(classes, str | os.PathLike):
            classes = manifest.read_manifest(Path(classes))
        if not classes:
            raise SightdbError("the list of classes to add is empty")
        with self._database.transaction() as connection:
            listed = [classes] if isinstance(classes, NewClass) else classes
            courses = requests.for_classes(connection, listed, recipe, bulk=listed is classes)
        return run.train(self._database, courses, recipe, replace, workers, progress)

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
        progress: Progress = _no_progress,
    ) -> TrainingReport:
        """Train a class for each label of a dataset, or for those named. Call it again to resume."""
        from sightdb.indexer.datasets import TO_TRAIN, read_dataset
        from sightdb.indexer.training import requests, run

        read = read_dataset(Path(dataset), split, TO_TRAIN, None if images is None else Path(images))
        with self._database.transaction() as connection:
            course = requests.for_dataset(connection, Path(dataset), read, _chosen(classes), recipe)
        return run.train(self._database, [course], recipe, replace, workers, progress)

    def link_class(self, name: str, entity: str | None) -> None:
        """Tie a class to a MID or to the one entity of that name, or with None to nothing."""
        with self._database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [name])
            catalog.link(connection, class_id, None if entity is None else one_entity(connection, entity))

    def draw_class(self, name: str) -> "Image.Image":
        """A class's filters, its best and worst stored hits, and its best and worst fitting examples."""
        from sightdb.portrait import portrait
        from sightdb.store.stored import stored_models

        with self._database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [name])
            (stored,) = stored_models(connection, [class_id], examples=True)
            hits = [
                best_frames(connection, class_id, None, SHOWN_CONFIDENCE, 8, worst) for worst in (False, True)
            ]
        return portrait(stored, *hits)

    def load_entities(
        self, path: PathLike, *, language: str = "en", progress: Progress = _no_progress
    ) -> int:
        """Merge a Freebase, Open Images or FB15k file into the entities. Returns how many facts it had."""
        from sightdb.indexer.freebase import load

        return load(self._database, Path(path), language, progress)

    def find_entities(self, words: str, *, limit: int = 20) -> list[Entity]:
        """By MID, name or alias: exact matches first, and then those that have all of the words."""
        with self._database.transaction() as connection:
            return entities.find(connection, checked(words, "entity"), limit)

    def entity(self, name: str) -> Entity:
        """The entity with this MID, or the only one with this name."""
        with self._database.transaction() as connection:
            for found in entities.describe(connection, [one_entity(connection, name)]):
                return found
        raise SightdbError(f"no entity {name} has been loaded; see `sightdb entities load`")

    def classes(self, names: str | Sequence[str] | None = None) -> list[ClassInfo]:
        """The named classes, or all, in alphabetical order."""
        with self._database.transaction() as connection:
            return catalog.describe(
                connection, None if names is None else catalog.class_ids(connection, _names(names))
            )

    def find_classes(self, words: str = "", *, limit: int | None = None) -> list[ClassInfo]:
        """The classes with this MID, or with each of the words in their name, in alphabetical order."""
        require("the limit", 1 if limit is None else limit, 1, 2**31)
        words = words.strip() and checked(words, "class")
        with self._database.transaction() as connection:
            return catalog.describe(
                connection, catalog.find(connection, words, limit) if words or limit is not None else None
            )

    def count_detections(self, names: str | Sequence[str]) -> int:
        """How many stored detections would go with these classes."""
        with self._database.transaction() as connection:
            return catalog.count_detections(connection, catalog.class_ids(connection, _names(names)))

    def remove_classes(self, names: str | Sequence[str]) -> None:
        """Delete classes with their models, detections and APs."""
        with self._database.transaction() as connection:
            catalog.remove(connection, catalog.class_ids(connection, _names(names)))

    def detect(
        self,
        paths: PathLike | Sequence[PathLike],
        *,
        classes: str | Sequence[str] | None = None,
        settings: Settings = Settings(),
        min_confidence: float | None = None,
        min_score: float | None = None,
        precision: float | None = None,
        on_error: Callable[[UnreadableFileError], None] | None = None,
    ) -> list[Detection]:
        """Find objects in pictures, and store nothing. Each picture's come most confident first.

        `min_score` is a threshold on raw scores, and `precision` the share that should be right; either
        takes the place of the default: a confidence of 0.3, and no more false alarms than a sweep stores.
        An unreadable picture raises, unless `on_error` is there to take its error.
        """
        from sightdb.indexer.direct import detect_in

        by_default = min_confidence is None and min_score is None and precision is None
        least = SHOWN_CONFIDENCE if by_default else _chance(min_confidence or 0)
        job = pin(self._database, settings, _chosen(classes), least)
        if by_default:  # Many classes would otherwise drown a picture in false alarms.
            floor = score_at_rate(job.versions, stored_false_alarms(len(job.versions)))
            job = with_changes(job, thresholds=np.fmax(job.thresholds, floor))
        if min_score is not None:
            job = with_changes(job, thresholds=np.fmax(job.thresholds, min_score))
        if precision is not None:
            wanted = for_precision(self._database, job.versions, _chance(precision, "precision"))
            job = with_changes(job, thresholds=np.fmax(job.thresholds, score_for(job.versions, wanted)))
        return detect_in(self._database, job, [os.fspath(path) for path in _paths(paths)], on_error)

    def index(
        self,
        paths: PathLike | Sequence[PathLike],
        *,
        collection: str | None = None,
        classes: str | Sequence[str] | None = None,
        settings: Settings = Settings(),
        min_confidence: float | None = None,
        workers: int | None = None,
        progress: Progress = _no_progress,
    ) -> SweepReport:
        """Sweep folders and files, and store what is found. Work that is already done is not repeated."""
        from sightdb.indexer.sweep import sweep
        from sightdb.indexer.walk import resolve_roots

        roots = resolve_roots(_paths(paths))
        label = None if collection is None else checked(collection, "collection")
        job = pin(
            self._database,
            settings,
            _chosen(classes),
            None if min_confidence is None else _chance(min_confidence),
        )
        return sweep(self._database, job, roots, label, workers, progress)

    def search(
        self,
        query: str,
        *,
        collection: str | None = None,
        min_confidence: float | None = None,
        precision: float | None = None,
        limit: int = 20,
    ) -> list[Hit]:
        """The frames that most surely show the class named by `query`.

        `precision` goes as far down as that share was right when the class was last measured.
        """
        default = SHOWN_CONFIDENCE if precision is None else 0
        wanted = default if min_confidence is None else _chance(min_confidence)
        with self._database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [query])
            if precision is not None:
                version = active_versions(connection, class_id)
                wanted = max(
                    wanted, *for_precision(self._database, version, _chance(precision, "precision")).tolist()
                )
            if floor := history.floor_above(connection, class_id, wanted):
                log.warning(
                    "Sweeps stored only detections of confidence %.3g or more; "
                    "index again with --min-confidence to go lower.",
                    floor,
                )
            return best_frames(connection, class_id, collection, wanted, limit)

    def sql(self, statement: str) -> Rows:
        """Run one read-only query on the documented views."""
        return run_query(self._database, statement)

    def evaluate(
        self,
        dataset: PathLike,
        *,
        split: str | None = None,
        images: PathLike | None = None,
        classes: str | Sequence[str] | None = None,
        settings: Settings = Settings(),
        coco: bool = False,
        workers: int | None = None,
        progress: Progress = _no_progress,
    ) -> Evaluation:
        """Measure and store each class's AP on a dataset, and with `coco` its AP by COCO's rules too."""
        from sightdb.indexer.datasets import TO_EVALUATE, read_dataset
        from sightdb.indexer.evaluate import evaluate

        read = read_dataset(Path(dataset), split, TO_EVALUATE, None if images is None else Path(images))
        job = pin(self._database, settings, _chosen(classes), None)
        return evaluate(self._database, job, Path(dataset), read, coco, workers, progress)

    def status(self) -> Status:
        with self._database.transaction() as connection:
            kind = "server" if self._database.url else "embedded"
            version = ".".join(map(str, connection.dialect.server_version_info or ()))
            return summarise(connection, str(self.home), f"{kind} Postgres {version}")


def _paths(paths: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _names(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _chosen(classes: str | Sequence[str] | None) -> Sequence[str] | None:
    return None if classes is None else _names(classes)


def _chance(value: float, what: str = "confidence") -> float:
    if not 0 <= value <= 1:
        raise SightdbError(f"a {what} is from 0 to 1, not {value}")
    return value
