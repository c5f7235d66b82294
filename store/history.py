"""Records of sweeps and evaluations."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.postgresql import insert

from sightdb.results import ClassScore
from sightdb.store.catalog import hold_versions
from sightdb.store.expressions import intern
from sightdb.store.schema import class_ap, coverage, model_set, model_version, settings, sweep


def settings_id(connection: Connection, choices: Mapping[str, Any]) -> int:
    return intern(connection, settings, choices=choices)


def record_sweep(connection: Connection, settings_id: int, floor: float) -> int:
    """Note that detections of lower confidence than `floor` may be left out from now on. Returns an id."""
    row = insert(sweep).values(settings_id=settings_id, floor=floor)
    return int(connection.execute(row.returning(sweep.c.id)).scalar_one())


def floor_above(connection: Connection, class_id: int, wanted: float) -> float | None:
    """The highest floor above `wanted` under whose settings some of a class's rows were stored."""
    active = select(model_version.c.id).where(model_version.c.class_id == class_id, model_version.c.active)
    in_use = select(coverage).join(model_set).where(coverage.c.settings_id == sweep.c.settings_id)
    in_use = in_use.where(model_set.c.versions.contains(active.scalar_subquery()))
    query = select(func.max(sweep.c.floor)).where(sweep.c.floor > func.float4(wanted), in_use.exists())
    floor: float | None = connection.scalar(query)
    return floor


def record_ap(connection: Connection, scores: Mapping[int, ClassScore], **run: Any) -> None:
    """Store each version's score. `run` gives `dataset`, `split`, `settings_id` and `pictures`."""
    ids = hold_versions(connection, [*scores])
    row = insert(class_ap)
    latest = {column.name: column for column in row.excluded if not class_ap.c[column.name].primary_key}
    if ids:
        rows = [{"model_version_id": version, **vars(scores[version]), **run} for version in ids]
        connection.execute(row.on_conflict_do_update(constraint=class_ap.primary_key, set_=latest), rows)
