"""A sweep: walk, leave what is done, and have workers score and store the rest."""

import errno
import functools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, NamedTuple

from sightdb.errors import SightdbError
from sightdb.indexer.job import Job
from sightdb.indexer.media.sources import is_absent
from sightdb.indexer.sweeping import vanished
from sightdb.indexer.sweeping.backlog import Backlog
from sightdb.indexer.sweeping.tasks import Done, Failure, Orders, index_pieces
from sightdb.indexer.sweeping.walk import Walk
from sightdb.requests import Sampling
from sightdb.results import Progress, SweepReport
from sightdb.store import files, history, runs, schema, upkeep
from sightdb.store.coverage import Scope, as_ranges
from sightdb.store.database import Database
from sightdb.store.expressions import intern
from sightdb.store.files import ABSENT, Seen
from sightdb.store.names import MAX_PATH_BYTES
from sightdb.store.survey import Survey
from sightdb.text import as_text

if TYPE_CHECKING:
    from sightdb.indexer.spreading import Workers

log = logging.getLogger(__name__)

_WORKER_DIED = Failure(
    "its worker died twice; if that recurs, look at free memory and `sightdb check`", False
)
_SHOWN_ROOTS = 20


class Request(NamedTuple):
    roots: Sequence[str]
    collection: str | None = None
    sampling: Sampling = Sampling()
    timeout_s: float = 60
    retry_failed: bool = False


def sweep(
    database: Database, job: Job, request: Request, workers: "Workers", progress: Progress
) -> SweepReport:
    """Bring the files under the request's roots, or all known ones, up to date with the job's versions."""
    with database.transaction() as connection:
        settings_id = history.settings_id(connection, job.identity)
        label = intern(connection, schema.collection, name=request.collection) if request.collection else None
    scope = Scope(settings_id, as_ranges(job.versions["id"]), str(request.sampling))
    report, walk = SweepReport(), Walk(request.roots, database.home)
    with database.session() as session:
        survey = Survey(
            session, _storable(walk if walk.roots else walk.again(files.known_paths(database)), report)
        )
        pending = _settle(survey, scope, label, request.retry_failed, report)
        vanished.mark_unmet(database, walk, survey)
        if not pending:
            vanished.mark_moved(database, survey)
            return report

        from sightdb.indexer.spreading import spread  # A sweep with nothing to do does not load numba.

        paths = [*map(as_text, request.roots[:_SHOWN_ROOTS])]
        facts = {"settings_id": settings_id, "pending": pending, "paths": paths, **job.floor}
        task = functools.partial(
            index_pieces, orders=Orders(scope, request.sampling, label, request.timeout_s)
        )
        with runs.recorded(database, schema.sweep, facts, lambda: asdict(report)) as run:
            backlog, progress = Backlog(survey.pending(), pending), run.ticking(progress)
            progress(0, pending)
            for pieces, done in spread(database, job, workers, task, backlog, backlog.most_tasks()):
                if done is None and len(pieces) > 1:
                    backlog.try_singly(pieces)
                    continue
                done = done or Done([_WORKER_DIED])
                report.frames = report.frames + done.frames
                report.detections = report.detections + done.detections
                for seen, failure in backlog.finish(pieces, done):
                    if failure:
                        _record_failure(database, walk, seen, label, failure)
                    report.files = report.files + (not failure)
                    report.failed = report.failed + bool(failure)
                progress(backlog.progress, pending)
            vanished.mark_moved(database, survey)
            upkeep.tidy(session, report.detections)
            run.note("done")
    return report


def _storable(met: Iterable[Seen], report: SweepReport) -> Iterator[Seen]:
    for seen in met:
        if len(os.fsencode(seen.path)) <= MAX_PATH_BYTES:
            yield seen
        else:
            log.warning("Cannot index %s: its path is longer than %d bytes", seen.path, MAX_PATH_BYTES)
            report.failed += 1


def _settle(survey: Survey, scope: Scope, label: int | None, retry_failed: bool, report: SweepReport) -> int:
    """Count the files that need no work in the report, and return the number of the others."""
    if path := survey.described_twice():
        log.warning("Some files are listed twice with different columns, and get the last: %s", path)
    counts = survey.settle(scope, label, retry_failed)
    report.unchanged = counts["unchanged"] + counts["unreadable"]
    if counts["unreadable"]:
        log.warning(
            "Unchanged files that are still unreadable: %d; `sightdb status` says why.", counts["unreadable"]
        )
    if counts["absent"]:
        log.warning("Listed files that are gone, and leave the results: %d", counts["absent"])
    return counts["pending"]


def _record_failure(database: Database, walk: Walk, seen: Seen, label: int | None, failure: Failure) -> None:
    if failure.cause == os.strerror(errno.ENOENT) and seen.stamp not in (None, ABSENT):
        if not is_absent(seen.path):
            raise SightdbError(f"a worker cannot find {seen.path}; mount it there under the same path")
        for top in walk.tops:
            if seen.path.startswith(os.path.join(top, "")) and vanished.looks_unmounted(database, top):
                raise SightdbError(f"{top} went away during the sweep; mount it, and index again to resume")
        if vanished.is_in_an_empty_folder(seen.path):
            raise SightdbError(
                f"all files near {seen.path} went away during the sweep; mount their share, or index again"
            )
    log.warning("Cannot index %s: %s", seen.path, failure.cause)
    with database.transaction() as connection:
        if (failure.lasting and not seen.stamp) or not files.still_holds(connection, seen):
            own = seen if failure.lasting else seen._replace(stamp=None)
            files.record(connection, [(own, failure.cause)], label)
