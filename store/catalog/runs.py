"""Records of training runs and sweeps."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, Table, func, insert, select, text, update

from sightdb.errors import SightdbError
from sightdb.results import Progress
from sightdb.store.catalog.names import folded
from sightdb.store.postgres.database import RUN_LOCK, SWEEP_LOCK, Database
from sightdb.store.postgres.expressions import intern, is_in
from sightdb.store.postgres.schema import SCHEMA, class_, model_version, settings, sweep, training_run
from sightdb.text import escape_undecodable

_TICK_SECONDS = 2


class Run:
    """A row of `training_run` or `sweep`. `counts` gives the columns that change as it goes."""

    def __init__(
        self, database: Database, table: Table, run_id: int, counts: Callable[[], dict[str, int]]
    ) -> None:
        self._database = database
        self._table = table
        self.id = run_id
        self._counts = counts

    def note(self, outcome: str | None = None, error: str | None = None) -> None:
        """Bring the row up to date, and give it its outcome if it has ended."""
        state = {
            "seen_at": func.now(),
            "outcome": outcome,
            "error": error and escape_undecodable(error).replace("\0", ""),
        }
        with self._database.transaction() as connection:
            connection.execute(
                update(self._table).where(self._table.c.id == self.id).values(**state, **self._counts())
            )

    def with_heartbeat(self, progress: Progress) -> Progress:
        """Passes progress on, and now and then notes how far the run is, which a kill would lose."""
        last = time.monotonic()

        def tick(done: float, total: int) -> None:
            nonlocal last
            progress(done, total)
            if time.monotonic() - last > _TICK_SECONDS:
                last = time.monotonic()
                self.note()

        return tick


@contextmanager
def recorded(
    database: Database, table: Table, facts: Mapping[str, Any], counts: Callable[[], dict[str, int]] = dict
) -> Iterator[Run]:
    """Yield a new run, and note if the block fails. A lock that dies with us says that it runs."""
    with database.session() as holder:
        with database.transaction() as connection:
            run_id = connection.execute(
                insert(table).values(**facts, **counts()).returning(table.c.id)
            ).scalar_one()
            lock = SWEEP_LOCK if table is sweep else RUN_LOCK
            holder.execute("SELECT pg_advisory_lock(%s::integer, %s::integer)", [lock, run_id])
        run = Run(database, table, run_id, counts)
        try:
            yield run
        except BaseException as error:
            with suppress(SightdbError):
                run.note(*(("failed", str(error)) if isinstance(error, Exception) else ("interrupted",)))
            raise


def already_trained(connection: Connection, lessons: Mapping[str, bytes]) -> set[str]:
    """The classes whose active version is from the same lesson, in a run that did not finish."""
    query = (
        select(class_.c.folded_name, model_version.c.lesson)
        .join_from(class_, model_version)
        .join(training_run)
    )
    query = query.where(model_version.c.active, training_run.c.outcome.is_distinct_from("done"))
    learned = dict(
        connection.execute(query.where(is_in(class_.c.folded_name, [*map(folded, lessons)]))).all()
    )
    return {name for name, lesson in lessons.items() if learned.get(folded(name)) == lesson}


def runs_of(connection: Connection, class_id: int) -> list[dict[str, Any]]:
    own = f"SELECT training_run_id FROM {SCHEMA}.model_version WHERE class_id = :class_id"
    query = text(f"SELECT * FROM public.training_runs WHERE run_id IN ({own}) ORDER BY 1 DESC")
    return [*map(dict, connection.execute(query, {"class_id": class_id}).mappings())]


def splits_trained_on(connection: Connection, versions: Sequence[int], dataset: str) -> Sequence[str]:
    query = select(training_run.c.split).join(model_version).where(training_run.c.split.is_not(None))
    return connection.scalars(
        query.where(is_in(model_version.c.id, versions), model_version.c.source == dataset).distinct()
    ).all()


def settings_id(connection: Connection, choices: Mapping[str, Any]) -> int:
    """Return the id of the settings that a sweep or an evaluation runs with."""
    return intern(connection, settings, choices=choices)
