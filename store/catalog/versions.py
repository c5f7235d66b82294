"""Model versions in bulk, as arrays: what a search pins, and the weights that banks are built from."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, func, select

from sightdb.detect.arrays import Array
from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.interface import FlatModel, ModelType
from sightdb.store.postgres.expressions import is_in, multirange, raw
from sightdb.store.postgres.schema import SCHEMA, model_version

VERSION = np.dtype(
    [("id", "<i4"), ("class_id", "<i4"), ("number", "<i4"), ("part_count", "<i4"), ("fingerprint", "<i8"),
     ("engine", "S8"), ("checkpoint_id", "<i4"), ("budget", "<f4"), ("floor", "<f4"), *CALIBRATION.descr]
)  # fmt: skip
"""`checkpoint_id` is 0 for an engine that has none."""
_NETWORK_ORDER = VERSION.newbyteorder(">")


def active_versions(connection: Connection, class_ids: Sequence[int] | None = None) -> Array:
    """A VERSION record for some classes or for each, by id."""
    own = [] if class_ids is None else [is_in(model_version.c.class_id, class_ids)]
    return _versions(connection, model_version.c.active, *own)


def versions_in(connection: Connection, ranges: str) -> Array:
    """The same for those in an int4multirange that still exist."""
    return _versions(connection, multirange(ranges).contains(model_version.c.id))


def _versions(connection: Connection, *conditions: ColumnElement[bool]) -> Array:
    """They travel as one value."""
    senders: dict[str, Any] = {
        "<i4": func.int4send,
        "<i8": func.int8send,
        "<f4": func.float4send,
        "|S8": _padded,
    }
    values = {**model_version.c, "checkpoint_id": func.coalesce(model_version.c.checkpoint_id, 0)}
    first, *rest = (senders[str(kind)](values[name]) for name, kind, *_ in VERSION.descr)
    for field in rest:
        first = first.op("||")(field)
    packed = connection.scalar(select(func.string_agg(first, b"")).where(*conditions))
    versions = np.frombuffer(packed or b"", _NETWORK_ORDER).astype(VERSION)
    return versions[np.argsort(versions["id"])]


def _padded(name: ColumnElement[str]) -> ColumnElement[bytes]:
    return func.substr(func.textsend(name).op("||")(bytes(8)), 1, 8)


def same_engine(versions: Array, version: Array) -> Array:
    """Return which of the versions have the engine and the checkpoint of one."""
    mask: Array = (versions["engine"] == version["engine"]) & (
        versions["checkpoint_id"] == version["checkpoint_id"]
    )
    return mask


def fingerprint(model: FlatModel) -> int:
    return int.from_bytes(
        hashlib.sha256(b"".join(array.tobytes() for array in model)).digest()[:8], signed=True
    )


def load_models(connection: Connection, ids: Array, model_type: ModelType) -> tuple[Array, Any]:
    """Return the ids that still exist, ascending, and their models in one set of arrays, if there are any."""
    query = f"SELECT id, arrays FROM {SCHEMA}.model_version WHERE id = ANY(%b::int[]) ORDER BY 1"
    rows = dict(raw(connection).execute(query, [ids.tolist()], binary=True).fetchall())
    singles = [model_type.from_buffers(*arrays) for arrays in rows.values()]
    return np.array([*rows], np.int32), model_type.concatenate(singles) if singles else None
