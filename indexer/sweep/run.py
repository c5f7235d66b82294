"""A sweep: walk, leave what is done, and have workers score and store the rest."""

import errno
import functools
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

from sightdb.errors import SightdbError
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.media.sources import is_absent
from sightdb.indexer.scoring.job import Job
from sightdb.indexer.sweep import departures, snapshots
from sightdb.indexer.sweep.backlog import Backlog
from sightdb.indexer.sweep.manifest import is_manifest
from sightdb.indexer.sweep.planning import Planner
from sightdb.indexer.sweep.presence import is_in_an_empty_folder
from sightdb.indexer.sweep.tasks import Done, Failure, Piece, SweepOptions, index_pieces
from sightdb.indexer.sweep.walk import Walk
from sightdb.results import Progress, SweepReport
from sightdb.store.admin.vacuum import vacuum_after_writes
from sightdb.store.catalog import runs
from sightdb.store.catalog.names import MAX_PATH_BYTES
from sightdb.store.postgres import schema
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.expressions import intern
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.results import contents, files, sources
from sightdb.store.results.files import ABSENT, WalkedFile
from sightdb.store.results.plans import PlanChange
from sightdb.store.results.survey import Survey
from sightdb.text import as_text

log = logging.getLogger(__name__)

_WORKER_DIED = Failure(
    "its worker died twice; if that recurs, look at free memory and `sightdb check`", False
)
_SHOWN_ROOTS = 20


class Request(NamedTuple):
    roots: Sequence[str]
    collection: str | None = None
    change: PlanChange = PlanChange()
    timeout_s: float = 60
    retry_failed: bool = False
    excludes: Sequence[str] | None = None
    """Globs for the roots, in place of those that they remember."""
    reread: bool = False


def sweep(
    database: Database, job: Job, request: Request, workers: Workers, progress: Progress
) -> SweepReport:
    """Bring the files under the request's roots, or all known ones, up to date with the job's versions."""
    with database.transaction() as connection:
        settings_id = runs.settings_id(connection, job.identity)
        label = intern(connection, schema.collection, name=request.collection) if request.collection else None
        manifest_ids = {
            root: sources.manifest_id(connection, root) for root in request.roots if is_manifest(root)
        }
        globs = {**sources.excludes(connection)}
    if request.excludes is not None:
        globs |= {root: [*request.excludes] for root in request.roots}
    walk = Walk(
        request.roots, database.home, {top: some for top, some in globs.items() if some}, manifest_ids
    )
    report = SweepReport()
    snapshots.complete(database)

    with database.session() as session:
        survey = Survey(
            session, _storable(walk if walk.roots else walk.again(files.known_files(database)), report)
        )
        if path := survey.path_with_conflicting_columns():
            log.warning("Some files are listed twice with different columns, and get the last: %s", path)
        survey.list_sources(walk.sources)
        if request.excludes is not None:
            with database.transaction() as connection:
                sources.set_excludes(connection, request.roots, request.excludes)
        work = Planner(database, job.versions, request.change).unchanged_work()
        pending = _count(survey.compare(work, label, request.retry_failed, request.reread), report)
        for content_ids in survey.previous_contents() if request.reread else ():
            with database.transaction() as connection:
                stop_writers(connection)
                contents.delete(connection, content_ids)

        def finish() -> None:
            if count := sources.drop_unlisted(session, [*manifest_ids.values()], walk.left_out):
                log.warning(
                    "Indexed files that are no longer listed or are excluded, and leave the results: %d",
                    count,
                )
            departures.note_departures(database, walk, survey, label)

        if not pending:
            finish()
            return report
        paths = [*map(as_text, request.roots[:_SHOWN_ROOTS])]
        facts = {"settings_id": settings_id, "pending": pending, "paths": paths}
        with runs.recorded(database, schema.sweep, facts, lambda: asdict(report)) as run:
            from sightdb.indexer.scoring.parallel import map_with_scorer

            task = functools.partial(
                index_pieces, orders=SweepOptions(request.change, label, request.timeout_s)
            )
            backlog, progress = Backlog(survey.pending(), pending), run.with_heartbeat(progress)
            progress(0, pending)
            for pieces, done in map_with_scorer(database, job, workers, task, backlog, backlog.most_tasks()):
                for seen, failure in _finished_files(backlog, pieces, done, report):
                    _record_failure(database, walk, seen, label, failure)
                progress(backlog.progress, pending)
            finish()
            vacuum_after_writes(session, report.detections)
            run.note("done")
    return report


def _finished_files(
    backlog: Backlog, pieces: list[Piece], done: Done | None, report: SweepReport
) -> Iterator[tuple[WalkedFile, Failure]]:
    """Count a task's result in the report, and yield the files that failed. It is None if the worker died."""
    if done is None and len(pieces) > 1:
        backlog.try_singly(pieces)
        return
    done = done or Done([_WORKER_DIED])
    report.frames += done.frames
    report.detections += done.detections
    for path, shortfall in done.shortfalls.items():
        log.warning("Indexed only part of %s: %s", path, shortfall)
    for seen, failure in backlog.finish(pieces, done):
        if failure:
            yield seen, failure
        report.files += not failure
        report.failed += bool(failure)


def _storable(met: Iterable[WalkedFile], report: SweepReport) -> Iterator[WalkedFile]:
    for seen in met:
        if len(os.fsencode(seen.path)) <= MAX_PATH_BYTES:
            yield seen
        else:
            log.warning("Cannot index %s: its path is longer than %d bytes", seen.path, MAX_PATH_BYTES)
            report.failed += 1


def _count(counts: Counter[str], report: SweepReport) -> int:
    """Count the files that need no work in the report, and return the number of the others."""
    report.unchanged = counts["unchanged"] + counts["unreadable"]
    if counts["unreadable"]:
        log.warning(
            "Unchanged files that are still unreadable: %d; `sightdb status` says why.", counts["unreadable"]
        )
    if counts["absent"]:
        log.warning("Listed files that are gone, and leave the results: %d", counts["absent"])
    return counts["pending"]


def _record_failure(
    database: Database, walk: Walk, seen: WalkedFile, label: int | None, failure: Failure
) -> None:
    if failure.cause == os.strerror(errno.ENOENT) and seen.stamp not in (None, ABSENT):
        if not is_absent(seen.path):
            raise SightdbError(f"a worker cannot find {seen.path}; mount it there under the same path")
        for top in walk.tops:
            if seen.path.startswith(os.path.join(top, "")) and departures.looks_unmounted(database, top):
                raise SightdbError(f"{top} went away during the sweep; mount it, and index again to resume")
        if is_in_an_empty_folder(seen.path):
            raise SightdbError(
                f"all files near {seen.path} went away during the sweep; mount their share, or index again"
            )
    log.warning("Cannot index %s: %s", seen.path, failure.cause)
    with database.transaction() as connection:
        if (failure.lasting and not seen.stamp) or not files.is_fully_indexed(connection, seen):
            own = seen if failure.lasting else seen._replace(stamp=None)
            files.record(connection, [(own, failure.cause)], label)
