"""Runs a job's scoring tasks on an executor. A worker process loads the models from Postgres itself."""

import functools
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from sightdb.cores import available_cores
from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError
from sightdb.indexer.execution.executor import THREADS, Workers
from sightdb.indexer.scoring.job import Job
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.store.catalog.versions import versions_in
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.embedded import default_home
from sightdb.store.results.coverage import as_ranges

_FEW, _MAX_THREADS = 200, 8
"""So few pictures and classes run on threads. Dask scales further, but starts in the time of 100 photos."""

_opening = threading.Lock()


def map_with_scorer[Item, Result](
    database: Database,
    job: Job,
    workers: Workers,
    task: Callable[[Database, Scorer, Item], Result],
    items: Iterable[Item],
    max_tasks: int,
) -> Iterator[tuple[Item, Result | None]]:
    """Run `task` on each item, and yield (item, result) as `Executor.as_finished` does."""
    if workers == Workers() and max_tasks <= (_FEW if len(job.versions) <= _FEW else _MAX_THREADS):
        workers = Workers(min(_MAX_THREADS, available_cores()), THREADS)
    if workers.scheduler == THREADS:
        bound = functools.partial(task, database, Scorer.open(database, job))
    else:
        bound = functools.partial(run_task, JobReference.of(database, job, not workers.scheduler), task)
        if not workers.scheduler:
            Scorer.open(database, job).warm_up()
    with workers.start(max_tasks) as executor:
        yield from executor.as_finished(bound, items)


class JobReference(NamedTuple):
    """A small description of a job. It goes with every task, so a worker that joins late needs no more."""

    key: str
    home: Path | None
    """None for a worker elsewhere, which has its own."""
    url: str | None
    store: str
    release: str
    settings: Settings
    versions: str
    min_confidence: float | None
    false_alarms: float | None

    @classmethod
    def of(cls, database: Database, job: Job, is_local: bool) -> JobReference:
        """Describe a job to local or remote workers. No password goes to a scheduler."""
        home, url = database.home if is_local else None, database.url
        if not is_local:
            if not url:
                raise SightdbError(
                    "workers elsewhere cannot reach the embedded store; set SIGHTDB_DATABASE_URL too"
                )
            parts: Any = psycopg.conninfo.conninfo_to_dict(database.address())
            public = {key: value for key, value in parts.items() if "password" not in key}
            url = psycopg.conninfo.make_conninfo(**public)
        job_fields = job.settings, as_ranges(job.versions["id"]), job.min_confidence, job.false_alarms
        return cls(uuid.uuid4().hex, home, url, database.identity(), version("sightdb"), *job_fields)


def run_task[Result](
    reference: JobReference, task: Callable[[Database, Scorer, Any], Result], item: Any
) -> Result:
    """Run a task in a worker process, which opens the job's store and scorer only once."""
    with _opening:
        database, scorer = _session(reference)
    return task(database, scorer, item)


@functools.lru_cache(2)
def _session(reference: JobReference) -> tuple[Database, Scorer]:
    if reference.release != version("sightdb"):
        raise SightdbError(f"a worker has sightdb {version('sightdb')}; install {reference.release} there")
    worker_url = None if reference.home else os.environ.get("SIGHTDB_DATABASE_URL")
    database = _database(reference.home or default_home(), worker_url or reference.url)
    if database.identity() != reference.store:
        raise SightdbError("a worker's SIGHTDB_DATABASE_URL names another store; set it to this one")
    with database.transaction() as connection:
        versions = versions_in(connection, reference.versions)
    job = Job.of(reference.settings, versions, reference.min_confidence, reference.false_alarms)
    return database, Scorer.open(database, job)


_database = functools.lru_cache(2)(Database)
