"""Records of training runs."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, func, insert, select, update

from sightdb.errors import SightdbError
from sightdb.results import Progress
from sightdb.store.database import RUN_LOCK, Database
from sightdb.store.expressions import is_in
from sightdb.store.names import folded
from sightdb.store.schema import class_, model_version, training_run
from sightdb.text import as_text

_TICK_SECONDS = 5


@contextmanager
def recorded_run(database: Database, **facts: Any) -> Iterator[int]:
    """Yield a new run's id, and note how the block ends. A lock that dies with us says that it runs."""
    with closing(database.connect()) as holder:
        holder.autocommit = True
        with database.transaction() as connection:
            run_id = connection.execute(
                insert(training_run).values(facts).returning(training_run.c.id)
            ).scalar_one()
            holder.execute("SELECT pg_advisory_lock(%s::integer, %s::integer)", [RUN_LOCK, run_id])
        try:
            yield run_id
        except BaseException as error:
            stopped = not isinstance(error, Exception)
            with suppress(SightdbError):
                note(
                    database, run_id, "interrupted" if stopped else "failed", None if stopped else str(error)
                )
            raise


def note(database: Database, run_id: int, outcome: str | None = None, error: str | None = None) -> None:
    """Bring a run's duration up to date, and give it its outcome if it has ended."""
    values = {"seen_at": func.now(), "outcome": outcome, "error": error and as_text(error).replace("\0", "")}
    with database.transaction() as connection:
        connection.execute(update(training_run).where(training_run.c.id == run_id).values(values))


def ticking(database: Database, run_id: int, progress: Progress) -> Progress:
    """Passes progress on, and now and then notes the run's duration, which a kill would lose."""
    last = time.monotonic()

    def tick(done: int, total: int) -> None:
        nonlocal last
        progress(done, total)
        if time.monotonic() - last > _TICK_SECONDS:
            last = time.monotonic()
            note(database, run_id)

    return tick


def already_learned(connection: Connection, lessons: Mapping[str, bytes]) -> set[str]:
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


def splits_trained_on(connection: Connection, versions: Sequence[int], dataset: str) -> Sequence[str]:
    query = select(training_run.c.split).join(model_version).where(training_run.c.split.is_not(None))
    return connection.scalars(
        query.where(is_in(model_version.c.id, versions), model_version.c.source == dataset).distinct()
    ).all()
