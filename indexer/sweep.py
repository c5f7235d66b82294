"""A sweep: walk, leave what is done, and have workers score and store the rest."""

import functools
import hashlib
import itertools
import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer import vanished
from sightdb.indexer.job import Job
from sightdb.indexer.pictures import decode, open_regular
from sightdb.indexer.walk import Walk, stamp
from sightdb.results import Progress, SweepReport
from sightdb.store import coverage, files, history, schema
from sightdb.store.coverage import Scope
from sightdb.store.database import Database
from sightdb.store.detections import write_picture
from sightdb.store.expressions import intern
from sightdb.store.files import Seen
from sightdb.store.names import MAX_PATH_BYTES

if TYPE_CHECKING:
    from sightdb.indexer.scorer import Scorer

log = logging.getLogger(__name__)
_BATCH_FILES = 2000


class _Failure(NamedTuple):
    cause: str
    lasting: bool
    """Whether it lies in the file's bytes. Any other may pass, so the next sweep tries again."""


def sweep(
    database: Database,
    job: Job,
    roots: Sequence[str],
    collection: str | None,
    workers: int | None,
    progress: Progress,
) -> SweepReport:
    """Bring the pictures under `roots` up to date with the job's model versions."""
    with database.transaction() as connection:
        scope = Scope(history.settings_id(connection, job.identity), coverage.as_ranges(job.versions["id"]))
        label = intern(connection, schema.collection, name=collection) if collection else None
    report, walk = SweepReport(), Walk(roots, database.home)
    pending = _survey(database, walk, scope, label, report)
    vanished.mark_unmet(database, walk)
    if not pending:
        return report

    from sightdb.indexer.cluster import spread  # A sweep with nothing to do loads neither Dask nor numba.

    with database.transaction() as connection:
        sweep_id = history.record_sweep(connection, scope.settings_id, job.floor)
    task = functools.partial(_index_file, scope=scope, label=label)
    for seen, outcome in spread(database, job, workers, task, pending, progress):
        if isinstance(outcome, SweepReport):
            report.files += 1
            report.frames += outcome.frames
            report.detections += outcome.detections
        else:
            _record_failure(database, walk, seen, label, outcome or _Failure("it crashed the worker", False))
            report.failed += 1
    vanished.mark_moved(database, sweep_id)
    return report


def _survey(
    database: Database, walk: Walk, scope: Scope, label: int | None, report: SweepReport
) -> list[Seen]:
    """Return the files that need work, and count the others."""
    pending, still_unreadable, found = [], 0, iter(walk)
    while batch := list(itertools.islice(found, _BATCH_FILES)):
        with database.transaction() as connection:
            unchanged = files.settle_unchanged(connection, batch, scope, label)
        pending += [seen for seen in batch if seen.path not in unchanged]
        report.unchanged += len(unchanged)
        still_unreadable += sum(unchanged.values())
    if still_unreadable:
        log.warning(
            "Unchanged files that are still unreadable: %d; `sightdb status` says why.", still_unreadable
        )
    return pending


def _record_failure(database: Database, walk: Walk, seen: Seen, label: int | None, failure: _Failure) -> None:
    if not os.path.lexists(seen.path):
        for top in walk.tops:
            if seen.path.startswith(os.path.join(top, "")) and vanished.looks_unmounted(database, top):
                raise SightdbError(f"{top} went away during the sweep; mount it, and index again to resume")
    log.warning("Cannot index %s: %s", seen.path, failure.cause)
    if len(os.fsencode(seen.path)) <= MAX_PATH_BYTES:
        with database.transaction() as connection:
            if failure.lasting:
                files.record(connection, seen, label, failure.cause)
            elif not files.still_holds(connection, seen):
                files.record(connection, seen._replace(stamp=None), label, failure.cause)


def _index_file(
    database: Database, scorer: "Scorer", seen: Seen, scope: Scope, label: int | None
) -> SweepReport | _Failure:
    """Runs on a worker."""
    if len(os.fsencode(seen.path)) > MAX_PATH_BYTES:
        return _Failure(f"its path is longer than {MAX_PATH_BYTES:,} bytes", True)
    ids = scorer.job.versions["id"]
    try:
        with open_regular(seen.path) as file:
            opened = stamp(os.fstat(file.fileno()))
            sha256 = hashlib.file_digest(file, "sha256").digest()
            with database.transaction() as connection:
                wanted = ~coverage.within(ids, coverage.seen_by(connection, sha256, scope.settings_id))
            picture = decode(file, scorer.job.settings.max_pixels) if wanted.any() else None
            if stamp(os.fstat(file.fileno())) != opened:
                return _Failure("it changed while it was being read", False)
    except UnreadableFileError as error:
        return _Failure(error.cause, True)
    except OSError as error:
        return _Failure(error.strerror or str(error), False)

    written = SweepReport(files=1, frames=int(picture is not None))
    found = scorer.score(picture, wanted) if picture else None
    with database.transaction() as connection:
        content_id = intern(connection, schema.content, sha256=sha256)
        if picture and found is not None:
            scored = scope._replace(versions=coverage.as_ranges(ids[wanted]))
            written.detections = write_picture(connection, content_id, picture.size, scored, found)
        files.record(connection, seen, label, content_id)
    return written
