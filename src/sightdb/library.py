"""The public API. Methods import what they need, so that a search never loads numba or Dask."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace as with_changes
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
import platformdirs

from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.job import pin
from sightdb.results import ClassInfo, Detection, Evaluation, Hit, Progress, Rows, Status, SweepReport
from sightdb.store import catalog, history
from sightdb.store.database import Database
from sightdb.store.names import checked
from sightdb.store.search import best_frames
from sightdb.store.sql import run_query
from sightdb.store.status import summarise

PathLike = str | os.PathLike[str]

SHOWN_CONFIDENCE = 0.3
"""What `search` and `detect` show by default."""
EVALUATED_CONFIDENCE = 0.002
"""How far down `evaluate` follows each class's ranking: about 25 false alarms a picture."""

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
        """Register voc-release5 models, all or none. `replace` makes new versions of existing classes."""
        from sightdb.indexer.importer import import_models

        return import_models(self._database, [Path(path) for path in _paths(paths)], name, replace)

    def classes(self, names: str | Sequence[str] | None = None) -> list[ClassInfo]:
        """The named classes, or all, in alphabetical order."""
        with self._database.transaction() as connection:
            return catalog.describe(
                connection, None if names is None else catalog.class_ids(connection, _names(names))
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
        on_error: Callable[[UnreadableFileError], None] | None = None,
    ) -> list[Detection]:
        """Find objects in pictures, and store nothing. Each picture's come most confident first.

        `min_score` is a threshold on raw scores, in place of the default confidence. An unreadable picture
        raises, unless `on_error` is there to take its error.
        """
        from sightdb.indexer.direct import detect_in

        if min_confidence is None:
            min_confidence = SHOWN_CONFIDENCE if min_score is None else 0
        job = pin(self._database, settings, _chosen(classes), _chance(min_confidence))
        if min_score is not None:
            job = with_changes(job, thresholds=np.fmax(job.thresholds, min_score))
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
        limit: int = 20,
    ) -> list[Hit]:
        """The frames that most surely show the class named by `query`."""
        wanted = SHOWN_CONFIDENCE if min_confidence is None else _chance(min_confidence)
        with self._database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [query])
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
        classes: str | Sequence[str] | None = None,
        settings: Settings = Settings(),
        workers: int | None = None,
        progress: Progress = _no_progress,
    ) -> Evaluation:
        """Measure and store each class's AP on a VOC dataset."""
        from sightdb.indexer.evaluate import evaluate

        job = pin(self._database, settings, _chosen(classes), EVALUATED_CONFIDENCE)
        return evaluate(self._database, job, Path(dataset), split, workers, progress)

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


def _chance(confidence: float) -> float:
    if not 0 <= confidence <= 1:
        raise SightdbError(f"a confidence is from 0 to 1, not {confidence}")
    return confidence
