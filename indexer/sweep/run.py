"""Runs a sweep: walks the files, skips those that are up to date, and has workers score the rest."""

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
from sightdb.indexer.sweep.dating import date_older_files
from sightdb.indexer.sweep.manifest import is_manifest
from sightdb.indexer.sweep.planning import Planner
from sightdb.indexer.sweep.presence import is_in_an_empty_folder
from sightdb.indexer.sweep.tasks import Failure, SweepOptions, TaskResult, WorkItem, index_items
from sightdb.indexer.sweep.walk import Walk
from sightdb.results import Progress, SweepReport
from sightdb.store.admin.vacuum import vacuum_after_writes
from sightdb.store.catalog import runs
from sightdb.store.catalog.names import MAX_PATH_BYTES
from sightdb.store.postgres import schema
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.expressions import intern
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.results import contents, files, packed_postings, sources
from sightdb.store.results.files import ABSENT, WalkedFile
from sightdb.store.results.plans import PlanChange
from sightdb.store.results.survey import Survey
from sightdb.store.results.tracks import linking
from sightdb.text import as_text

log = logging.getLogger(__name__)

_WORKER_DIED = Failure(
    "its worker died twice; if that recurs, look at free memory and `sightdb check`", False
)
_SHOWN_ROOTS = 20
_VIDEOS_PER_NOTICE = 1000


class Request(NamedTuple):
    """What the user asked a sweep to do."""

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
    report, position = SweepReport(), {"pending": 0, "done": 0.0}

    def advance(done: float, pending: int) -> None:
        position.update(done=done, pending=pending)
        progress(done, pending)

    facts = {"settings_id": settings_id, "paths": [*map(as_text, request.roots[:_SHOWN_ROOTS])]}
    with runs.recorded(database, schema.sweep, facts, lambda: asdict(report) | position) as run:
        _sweep(database, job, request, workers, advance, report)
        run.note("done")
    return report


def _sweep(
    database: Database, job: Job, request: Request, workers: Workers, progress: Progress, report: SweepReport
) -> None:
    with database.transaction() as connection:
        name, manifests = request.collection, filter(is_manifest, request.roots)
        collection_id = intern(connection, schema.collection, name=name) if name else None
        manifest_ids = {root: sources.manifest_id(connection, root) for root in manifests}
        globs = {**sources.excludes(connection)}
    if request.excludes is not None:
        globs |= {root: [*request.excludes] for root in request.roots}
    globs = {top: patterns for top, patterns in globs.items() if patterns}
    walk = Walk(request.roots, database.home, globs, manifest_ids)
    snapshots.complete(database)

    with database.session() as session:
        walked = walk if walk.roots else walk.again(files.known_files(database))
        survey = Survey(session, _storable(walked, report))
        if path := survey.path_with_conflicting_columns():
            log.warning("Some files are listed twice with different columns, and get the last: %s", path)
        survey.list_sources(walk.sources)
        if request.excludes is not None:
            with database.transaction() as connection:
                sources.set_excludes(connection, request.roots, request.excludes)
        work = Planner(database, job.versions, request.change).unchanged_work()
        pending = _count(survey.compare(work, collection_id, request.retry_failed, request.reread), report)
        for content_ids in survey.previous_contents() if request.reread else ():
            with database.transaction() as connection:
                stop_writers(connection)
                contents.delete(connection, content_ids)

        if pending:
            from sightdb.indexer.scoring.parallel import map_with_scorer

            options = SweepOptions(request.change, collection_id, request.timeout_s)
            task = functools.partial(index_items, options=options)
            backlog = Backlog(survey.pending(), pending)
            progress(0, pending)
            for items, result in map_with_scorer(database, job, workers, task, backlog, backlog.max_tasks()):
                for file, failure in _finished_files(backlog, items, result, report):
                    _record_failure(database, walk, file, collection_id, failure)
                progress(backlog.progress, pending)

        if count := sources.drop_unlisted(session, [*manifest_ids.values()], walk.left_out):
            message = "Indexed files that are no longer listed or are excluded, and leave the results: %d"
            log.warning(message, count)
        departures.note_departures(database, walk, survey, collection_id)
        report.unreachable = walk.unreachable.total()
        walk.unreachable.warn()
        date_older_files(database, survey, request.timeout_s)
        _link_leftovers(database, survey)
        packed_postings.pack(session)
        if pending:
            vacuum_after_writes(session, report.detections)


def _finished_files(
    backlog: Backlog, items: list[WorkItem], result: TaskResult | None, report: SweepReport
) -> Iterator[tuple[WalkedFile, Failure]]:
    """Count a task's result in the report, and yield the files that failed. It is None if the worker died."""
    if result is None and len(items) > 1:
        backlog.try_singly(items)
        return
    result = result or TaskResult([_WORKER_DIED])
    report.frames += result.frames
    report.detections += result.detections
    for path, shortfall in result.shortfalls.items():
        log.warning("Indexed only part of %s: %s", path, shortfall)
    for file, failure in backlog.finish(items, result):
        if failure:
            yield file, failure
        report.files += not failure
        report.failed += bool(failure)


def _link_leftovers(database: Database, survey: Survey) -> None:
    """Track the videos that no worker has: those from an older version, and those with a failed chunk."""
    for count, video_id in enumerate(survey.untracked()):
        if count % _VIDEOS_PER_NOTICE == 0:
            log.info("Linking the stored detections of videos into tracks: %d so far.", count)
        with database.transaction() as connection:
            linking.lock_and_link(connection, video_id)


def _storable(walked: Iterable[WalkedFile], report: SweepReport) -> Iterator[WalkedFile]:
    for file in walked:
        if len(os.fsencode(file.path)) <= MAX_PATH_BYTES:
            yield file
        else:
            log.warning("Cannot index %s: its path is longer than %d bytes", file.path, MAX_PATH_BYTES)
            report.failed += 1


def _count(counts: Counter[str], report: SweepReport) -> int:
    """Count the files that need no work in the report, and return the number of the others."""
    report.unchanged = counts["unchanged"] + counts["unreadable"]
    if unreadable := counts["unreadable"]:
        log.warning("Unchanged files that are still unreadable: %d; `sightdb status` says why.", unreadable)
    if counts["absent"]:
        log.warning("Listed files that are gone, and leave the results: %d", counts["absent"])
    return counts["pending"]


def _record_failure(
    database: Database, walk: Walk, file: WalkedFile, collection_id: int | None, failure: Failure
) -> None:
    if failure.cause == os.strerror(errno.ENOENT) and file.stamp not in (None, ABSENT):
        if not is_absent(file.path):
            raise SightdbError(f"a worker cannot find {file.path}; mount it there under the same path")
        for top in walk.tops:
            if file.path.startswith(os.path.join(top, "")) and departures.looks_unmounted(database, top):
                raise SightdbError(f"{top} went away during the sweep; mount it, and index again to resume")
        if is_in_an_empty_folder(file.path):
            raise SightdbError(
                f"all files near {file.path} went away during the sweep; mount their share, or index again"
            )
    log.warning("Cannot index %s: %s", file.path, failure.cause)
    with database.transaction() as connection:
        if (failure.lasting and not file.stamp) or not files.is_fully_indexed(connection, file):
            recorded = file if failure.lasting else file._replace(stamp=None)
            files.record(connection, [(recorded, failure.cause)], collection_id)
