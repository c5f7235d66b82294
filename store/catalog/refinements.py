"""Stores each attempt to refine a class, and reads what a comparison with the version in use needs."""

from dataclasses import fields
from datetime import datetime

from sqlalchemy import Connection, insert, select

from sightdb.results import ClassInfo, Refinement
from sightdb.store.postgres.schema import model_version, refinement, training_run

_FIELDS = tuple(field.name for field in fields(Refinement) if field.name != "info")


def record(connection: Connection, class_id: int, attempt: Refinement) -> None:
    """Store an attempt, whether it was accepted or not."""
    values = {name: getattr(attempt, name) for name in _FIELDS}
    connection.execute(insert(refinement).values(class_id=class_id, **values))


def latest(connection: Connection, class_id: int, info: ClassInfo) -> Refinement | None:
    """Return a class's latest attempt, if it has one, with `info` as the class."""
    query = select(*refinement.c[_FIELDS]).filter_by(class_id=class_id).order_by(refinement.c.id.desc())
    row = connection.execute(query.limit(1)).first()
    return None if row is None else Refinement(info, *row)


def learnt_until(connection: Connection, version_id: int) -> datetime | None:
    """Return the time up to which a version has learnt from marks, or None if it is unrefined."""
    query = select(training_run.c.started_at).join(model_version).where(model_version.c.id == version_id)
    started_at: datetime | None = connection.scalar(query.where(model_version.c.refined_from.is_not(None)))
    return started_at
