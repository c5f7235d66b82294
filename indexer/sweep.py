"""A sweep: walk, leave what is done, and have workers score and store the rest."""

import functools
import hashlib
import itertools
import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sightdb.errors import UnreadableFileError
from sightdb.indexer.job import Job
from sightdb.indexer.pictures import decode, open_regular
from sightdb.indexer.walk import stamp, walk
from sightdb.results import Progress, SweepReport
from sightdb.store import coverage, files, history, schema
from sightdb.store.coverage import Scope
from sightdb.store.database import Database
from sightdb.store.detections import write_picture
from sightdb.store.files import Seen
from sightdb.store.names import MAX_PATH_BYTES

if TYPE_CHECKING:
    from sightdb.indexer.scorer import Scorer

log = logging.getLogger(__name__)
_BATCH_FILES = 2000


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
        label = coverage.intern(connection, schema.collection, name=collection) if collection else None
    report = SweepReport()
    pending = _survey(database, roots, scope, label, report)
    if not pending:
        return report

    from sightdb.indexer.cluster import spread  # A sweep with nothing to do loads neither Dask nor numba.

    with database.transaction() as connection:
        history.record_sweep(connection, scope.settings_id, job.floor)
    task = functools.partial(_index_file, scope=scope, label=label)
    for seen, outcome in spread(database, job, workers, task, pending, progress):
        if outcome is None:
            outcome = _fail(database, seen._replace(stamp=None), label, "reading it crashed the worker")
        if isinstance(outcome, str):
            log.warning("Cannot index %s: %s", seen.path, outcome)
            report.failed += 1
        else:
            report.files += 1
            report.frames += outcome.frames
            report.detections += outcome.detections
    return report


def _survey(
    database: Database, roots: Sequence[str], scope: Scope, label: int | None, report: SweepReport
) -> list[Seen]:
    """Return the files that need work. Count the others, and mark those that have vanished."""
    pending, still_unreadable = [], 0
    found = walk(roots, database.home)
    while batch := list(itertools.islice(found, _BATCH_FILES)):
        with database.transaction() as connection:
            unchanged = files.settle_unchanged(connection, batch, scope, label)
        pending += [seen for seen in batch if seen.path not in unchanged]
        report.unchanged += len(unchanged)
        still_unreadable += sum(unchanged.values())
    if still_unreadable:
        log.warning("%d unchanged files are still unreadable; `sightdb status` says why.", still_unreadable)
    for root in roots:
        if os.path.isdir(root):
            _mark_vanished(database, root)
    return pending


def _mark_vanished(database: Database, root: str) -> None:
    if next(walk([root], database.home), None) is None:
        # This is also how an unmounted share looks, so its rows are left alone.
        log.warning("There are no pictures under %s; if it is a share or a drive, mount it.", root)
        return
    with database.transaction() as connection:
        for paths in files.present_under(connection, root):
            if vanished := [path for path in paths if _has_vanished(path)]:
                files.mark_missing(connection, vanished)
                log.warning("%d files under %s have vanished, and leave search results.", len(vanished), root)


def _has_vanished(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _index_file(
    database: Database, scorer: "Scorer", seen: Seen, scope: Scope, label: int | None
) -> SweepReport | str:
    """Runs on a worker. Returns what was written, or why the file cannot be read."""
    if len(os.fsencode(seen.path)) > MAX_PATH_BYTES:
        return f"its path is longer than {MAX_PATH_BYTES:,} bytes"
    ids = scorer.job.versions["id"]
    try:
        with open_regular(seen.path) as file:
            opened = stamp(os.fstat(file.fileno()))
            sha256 = hashlib.file_digest(file, "sha256").digest()
            with database.transaction() as connection:
                wanted = ~coverage.within(ids, coverage.seen_by(connection, sha256, scope.settings_id))
            picture = decode(file, scorer.job.settings.max_pixels) if wanted.any() else None
            if stamp(os.fstat(file.fileno())) != opened:
                raise OSError("it changed while it was being read")
    except UnreadableFileError as error:
        return _fail(database, seen, label, error.cause)
    except OSError as error:  # It may pass with no change to the file, so the next sweep tries again.
        return _fail(database, seen._replace(stamp=None), label, error.strerror or str(error))

    written = SweepReport(files=1, frames=int(picture is not None))
    found = scorer.score(picture, wanted) if picture else None
    with database.transaction() as connection:
        content_id = coverage.intern(connection, schema.content, sha256=sha256)
        if picture and found is not None:
            scored = scope._replace(versions=coverage.as_ranges(ids[wanted]))
            written.detections = write_picture(connection, content_id, picture.size, scored, found)
        files.record(connection, seen, label, content_id)
    return written


def _fail(database: Database, seen: Seen, label: int | None, cause: str) -> str:
    with database.transaction() as connection:
        files.record(connection, seen, label, cause)
    return cause
