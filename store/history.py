"""Records of sweeps and evaluations."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.postgresql import insert

from sightdb.results import ClassScore
from sightdb.store.catalog import is_in
from sightdb.store.coverage import intern
from sightdb.store.schema import class_ap, model_version, settings, sweep


def settings_id(connection: Connection, choices: Mapping[str, Any]) -> int:
    return intern(connection, settings, choices=choices)


def record_sweep(connection: Connection, settings_id: int, floor: float) -> None:
    """Note that detections of lower confidence than `floor` may be left out from now on."""
    connection.execute(insert(sweep).values(settings_id=settings_id, floor=floor))


def highest_floor(connection: Connection) -> float:
    return connection.scalar(select(func.max(sweep.c.floor))) or 0.0


def record_ap(connection: Connection, scores: Mapping[int, ClassScore], **run: Any) -> None:
    """Store each model version's score in the run given by `dataset`, `split`, `settings_id` and `pictures`."""
    alive = select(model_version.c.id).where(is_in(model_version.c.id, [*scores]))
    ids = connection.scalars(alive.order_by("id").with_for_update(read=True, key_share=True)).all()
    row = insert(class_ap)
    latest = {column.name: column for column in row.excluded if not class_ap.c[column.name].primary_key}
    if ids:
        rows = [{"model_version_id": version, **vars(scores[version]), **run} for version in ids]
        connection.execute(row.on_conflict_do_update(constraint=class_ap.primary_key, set_=latest), rows)
