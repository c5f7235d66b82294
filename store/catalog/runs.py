"""Records training runs and sweeps, with their progress and outcome."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, Table, func, insert, select, text, update

from sightdb.errors import SightdbError
from sightdb.store.catalog.names import folded
from sightdb.store.postgres.database import RUN_LOCK, SWEEP_LOCK, Database
from sightdb.store.postgres.expressions import intern, is_in
from sightdb.store.postgres.schema import SCHEMA, class_, model_version, settings, sweep, training_run
from sightdb.text import escape_undecodable

_HEARTBEAT_SECONDS = 1


class Run:
    """A row of `training_run` or `sweep`. `counts` gives the columns that change as it goes."""

    def __init__(
        self, database: Database, table: Table, run_id: int, counts: Callable[[], dict[str, Any]]
    ) -> None:
        self._database = database
        self._table = table
        self.id = run_id
        self._counts = counts

    def note(self, outcome: str | None = None, error: str | None = None) -> None:
        """Bring the row up to date, and give it its outcome if it has ended."""
        error = error and escape_undecodable(error).replace("\0", "")
        columns = {"seen_at": func.now(), "outcome": outcome, "error": error, **self._counts()}
        is_this_run = self._table.c.id == self.id, self._table.c.outcome.is_(None)
        with self._database.transaction() as connection:
            connection.execute(update(self._table).where(*is_this_run).values(columns))

    @contextmanager
    def kept_current(self) -> Iterator[None]:
        """Update the row every second during a block, for watchers, and in case the process is killed."""
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(_HEARTBEAT_SECONDS):
                with suppress(SightdbError):  # If the store is away, the run itself will say so.
                    self.note()

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()


@contextmanager
def recorded(
    database: Database, table: Table, columns: Mapping[str, Any], counts: Callable[[], dict[str, Any]] = dict
) -> Iterator[Run]:
    """Insert a run and yield it, recording any failure. An advisory lock shows that it is still running."""
    with database.session() as holder:
        with database.transaction() as connection:
            added = insert(table).values(**columns, **counts())
            run_id = connection.execute(added.returning(table.c.id)).scalar_one()
            lock = SWEEP_LOCK if table is sweep else RUN_LOCK
            holder.execute("SELECT pg_advisory_lock(%s::integer, %s::integer)", [lock, run_id])
        run = Run(database, table, run_id, counts)
        try:
            with run.kept_current():
                yield run
        except BaseException as error:
            with suppress(SightdbError):
                if isinstance(error, Exception):
                    run.note("failed", str(error))
                else:
                    run.note("interrupted")
            raise


def already_trained(connection: Connection, digests: Mapping[str, bytes]) -> set[str]:
    """Return the names of the classes that an unfinished run has already trained with the same digest."""
    query = (
        select(class_.c.folded_name, model_version.c.lesson)
        .select_from(class_.join(model_version).join(training_run))
        .where(model_version.c.active, training_run.c.outcome.is_distinct_from("done"))
        .where(is_in(class_.c.folded_name, [*map(folded, digests)]))
    )
    stored = dict(connection.execute(query).all())
    return {name for name, digest in digests.items() if stored.get(folded(name)) == digest}


def has_swept(connection: Connection) -> bool:
    """Return whether the store has ever begun a sweep."""
    return connection.scalar(select(sweep.c.id).limit(1)) is not None


def runs_of(connection: Connection, class_id: int) -> list[dict[str, Any]]:
    """Return the rows of the view `training_runs` that made a class's versions, latest first."""
    run_ids = f"SELECT training_run_id FROM {SCHEMA}.model_version WHERE class_id = :class_id"
    query = text(f"SELECT * FROM public.training_runs WHERE run_id IN ({run_ids}) ORDER BY 1 DESC")
    return [*map(dict, connection.execute(query, {"class_id": class_id}).mappings())]


def splits_trained_on(connection: Connection, versions: Sequence[int], dataset: str) -> Sequence[str]:
    """Return the splits of a dataset that any of the versions was trained on."""
    query = select(training_run.c.split).join(model_version).where(training_run.c.split.is_not(None))
    query = query.where(is_in(model_version.c.id, versions), model_version.c.source == dataset)
    return connection.scalars(query.distinct()).all()


def settings_id(connection: Connection, choices: Mapping[str, Any]) -> int:
    """Return the id of the settings that a sweep or an evaluation runs with."""
    return intern(connection, settings, choices=choices)
