"""Lists the versions that a class has had, and finds one by its number."""

from dataclasses import fields

from sqlalchemy import Connection, select, true

from sightdb.errors import SightdbError
from sightdb.results import ClassVersion
from sightdb.store.catalog.classes import class_ids
from sightdb.store.postgres.schema import class_ap, model_version


def versions_of(connection: Connection, name: str) -> list[ClassVersion]:
    """Return a class's versions, oldest first, each with its latest evaluation."""
    (class_id,) = class_ids(connection, [name])
    evaluations = select(class_ap).where(class_ap.c.model_version_id == model_version.c.id)
    latest = evaluations.order_by(class_ap.c.evaluated_at.desc()).limit(1).lateral()
    earlier = model_version.alias()
    columns = {**latest.c, **model_version.c, "version": model_version.c.number}
    columns |= {"ap_objects": latest.c.objects, "refined_from": earlier.c.number}
    query = (
        select(*(columns[field.name] for field in fields(ClassVersion)))
        .select_from(model_version)
        .outerjoin(latest, true())
        .outerjoin(earlier, earlier.c.id == model_version.c.refined_from)
        .where(model_version.c.class_id == class_id)
    )
    return [ClassVersion(*row) for row in connection.execute(query.order_by(model_version.c.number))]


def version_id(connection: Connection, name: str, number: int) -> int:
    """Return the id of a class's version, or raise if it has none of that number."""
    (class_id,) = class_ids(connection, [name])
    numbered = select(model_version.c.number, model_version.c.id).filter_by(class_id=class_id)
    ids: dict[int, int] = dict(connection.execute(numbered).all())
    if number not in ids:
        raise SightdbError(f"{name!r} has no version {number!r}; it has 1 to {len(ids)}")
    return ids[number]
