"""Classes and their model versions."""

import difflib
import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.geometry import Array
from sightdb.detect.model import Models
from sightdb.errors import SightdbError
from sightdb.results import ClassInfo
from sightdb.store.database import CATALOG_LOCK
from sightdb.store.expressions import is_in
from sightdb.store.names import checked, folded
from sightdb.store.schema import class_, class_ap, detection, file_frame, model_version


class NewModel(NamedTuple):
    name: str
    model: Models
    calibration: Array
    """One CALIBRATION record."""
    method: str
    """How it was calibrated."""
    source: str


def check_names(connection: Connection, names: Sequence[str], replace: bool) -> None:
    """Raise unless classes of these names can be registered together."""
    keys = [folded(checked(name, "class")) for name in names]
    for key, times in Counter(keys).most_common(1):
        if times > 1:
            raise SightdbError(
                f"{times} of these models are named {key!r}; import them one by one with --name"
            )
    taken = connection.scalars(select(class_.c.name).where(is_in(class_.c.folded_name, keys))).all()
    if taken and not replace:
        more = f" (and {len(taken) - 1} more)" if len(taken) > 1 else ""
        raise SightdbError(
            f"the class {taken[0]!r}{more} already exists; add --replace to make a new version"
        )


def register(connection: Connection, models: Sequence[NewModel], replace: bool) -> None:
    """Add classes, or with `replace` new versions of them, in a fixed number of round trips."""
    connection.execute(select(func.pg_advisory_xact_lock(CATALOG_LOCK)))
    check_names(connection, [new.name for new in models], replace)
    keys = [folded(new.name) for new in models]
    named = [{"name": new.name.strip(), "folded_name": folded(new.name), "engine": "dpm"} for new in models]
    connection.execute(insert(class_).on_conflict_do_nothing(), named)
    ids = _ids_by_key(connection, keys)
    retire = update(model_version).where(
        model_version.c.active, is_in(model_version.c.class_id, [*ids.values()])
    )
    retired = connection.execute(
        retire.values(active=False).returning(model_version.c.class_id, model_version.c.number)
    )
    numbers: dict[int, int] = dict(retired.all())
    rows = [
        {
            "class_id": ids[key],
            "number": numbers.get(ids[key], 0) + 1,
            "active": True,
            **_version_columns(new),
        }
        for key, new in zip(keys, models, strict=True)
    ]
    connection.execute(insert(model_version), rows)


def _version_columns(new: NewModel) -> dict[str, Any]:
    buffers = {name: array.tobytes() for name, array in new.model._asdict().items()}
    digest = hashlib.sha256(b"".join(buffers.values())).digest()
    return {
        **buffers,
        **dict(zip(CALIBRATION.names or (), new.calibration.item(), strict=True)),
        "calibration": new.method,
        "source": new.source,
        "fingerprint": int.from_bytes(digest[:8], signed=True),
        "component_count": len(new.model.components),
        "part_count": len(new.model.parts),
    }


def _ids_by_key(connection: Connection, keys: Sequence[str]) -> dict[str, int]:
    found = select(class_.c.folded_name, class_.c.id).where(is_in(class_.c.folded_name, keys))
    return dict(connection.execute(found).all())


def class_ids(connection: Connection, names: Sequence[str]) -> list[int]:
    """Look classes up by name. An unknown one raises, with the nearest names."""
    keys = [folded(checked(name, "class")) for name in names]
    ids = _ids_by_key(connection, keys)
    for name, key in zip(names, keys, strict=True):
        if key not in ids:
            nearest = difflib.get_close_matches(key, connection.scalars(select(class_.c.folded_name)).all())
            hint = f"did you mean {' or '.join(map(repr, nearest))}? " if nearest else ""
            raise SightdbError(f"there is no class {name!r}; {hint}`sightdb class list` shows them all")
    return [ids[key] for key in keys]


def class_names(connection: Connection, ids: Sequence[int] | Array) -> dict[int, str]:
    found = connection.execute(select(class_.c.id, class_.c.name).where(is_in(class_.c.id, ids)))
    return dict(found.all())


def describe(connection: Connection, ids: Sequence[int] | None = None) -> list[ClassInfo]:
    """The given classes, or all, by name."""
    v = model_version.c
    ap = (
        select(class_ap.c.ap)
        .where(class_ap.c.model_version_id == v.id)
        .order_by(class_ap.c.evaluated_at.desc())
    )
    query = select(
        *class_.c["name", "mid", "engine"],
        *v["number", "component_count", "part_count"],
        ap.limit(1).scalar_subquery(),
        *v["calibration", "prior", "source", "created_at"],
    )
    query = query.join_from(class_, model_version).where(v.active).order_by(class_.c.folded_name)
    return [
        ClassInfo(*row)
        for row in connection.execute(query if ids is None else query.where(is_in(class_.c.id, ids)))
    ]


def hold_versions(connection: Connection, ids: Sequence[int] | Array) -> Sequence[int]:
    """Those of the versions that still exist. No class is removed until this transaction ends.

    Call it before touching any row that a removal would, or the two can deadlock.
    """
    connection.execute(select(func.pg_advisory_xact_lock_shared(CATALOG_LOCK)))
    return connection.scalars(select(model_version.c.id).where(is_in(model_version.c.id, ids))).all()


def count_detections(connection: Connection, ids: Sequence[int]) -> int:
    """Counted as the `detections` view does, but with those of missing files."""
    shown = detection.join(file_frame, file_frame.c.frame_id == detection.c.frame_id)
    return connection.execute(
        select(func.count()).select_from(shown).where(is_in(detection.c.class_id, ids))
    ).scalar_one()


def remove(connection: Connection, ids: Sequence[int]) -> None:
    """Delete classes, with their versions, detections and APs."""
    connection.execute(select(func.pg_advisory_xact_lock(CATALOG_LOCK)))
    connection.execute(delete(class_).where(is_in(class_.c.id, ids)))
