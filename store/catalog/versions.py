"""Reads model versions in bulk: their metadata as one structured array, and their weights for the bank."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, func, select

from sightdb.detect.arrays import Bools, Ints, Records
from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.interface import FlatModel, ModelType
from sightdb.store.postgres.expressions import fetch_ids, is_in, multirange, raw
from sightdb.store.postgres.schema import SCHEMA, model_version

VERSION = np.dtype(
    [("id", "<i4"), ("class_id", "<i4"), ("number", "<i4"), ("part_count", "<i4"), ("fingerprint", "<i8"),
     ("engine", "S8"), ("checkpoint_id", "<i4"), ("budget", "<f4"), ("floor", "<f4"), *CALIBRATION.descr]
)  # fmt: skip
"""`checkpoint_id` is 0 for an engine that has none."""
_NETWORK_ORDER = VERSION.newbyteorder(">")

IS_GENERAL = "(v.tag_role = 'general' OR (v.tag_role IS NULL AND v.tag IS NOT NULL)) IS TRUE"
"""Whether the version `v` gives way to an object's other labels: it is like animal, clothing or wheel."""


def active_versions(connection: Connection, class_ids: Sequence[int] | None = None) -> Records:
    """Return a VERSION record for the active version of these classes, or of all, sorted by id."""
    conditions = [] if class_ids is None else [is_in(model_version.c.class_id, class_ids)]
    return _versions(connection, model_version.c.active, *conditions)


def versions_in(connection: Connection, ranges: str) -> Records:
    """Return a VERSION record for each version in an int4multirange that still exists, sorted by id."""
    return _versions(connection, multirange(ranges).contains(model_version.c.id))


def general_version_ids(connection: Connection) -> Ints:
    """Return the ids of the versions that meet IS_GENERAL."""
    return fetch_ids(connection, f"SELECT id FROM {SCHEMA}.model_version v WHERE {IS_GENERAL}")


def _versions(connection: Connection, *conditions: ColumnElement[bool]) -> Records:
    """Fetch all records as one packed value, which is much faster than a row each."""
    senders: dict[str, Any] = {"<i4": func.int4send, "<i8": func.int8send, "<f4": func.float4send}
    senders["|S8"] = _padded
    values = {**model_version.c, "checkpoint_id": func.coalesce(model_version.c.checkpoint_id, 0)}
    record, *rest = (senders[str(kind)](values[name]) for name, kind, *_ in VERSION.descr)
    for field in rest:
        record = record.op("||")(field)
    packed = connection.scalar(select(func.string_agg(record, b"")).where(*conditions))
    versions = np.frombuffer(packed or b"", _NETWORK_ORDER).astype(VERSION)
    return versions[np.argsort(versions["id"])]


def _padded(name: ColumnElement[str]) -> ColumnElement[bytes]:
    return func.substr(func.textsend(name).op("||")(bytes(8)), 1, 8)


def same_engine(versions: Records, version: Records) -> Bools:
    """Return a mask of the VERSION records that have the engine and the checkpoint of `version`."""
    same_checkpoint = versions["checkpoint_id"] == version["checkpoint_id"]
    return np.asarray(same_checkpoint & (versions["engine"] == version["engine"]))


def fingerprint(model: FlatModel) -> int:
    """Return the first eight bytes of the SHA-256 of a model's arrays, as a signed integer."""
    digest = hashlib.sha256(b"".join(array.tobytes() for array in model)).digest()
    return int.from_bytes(digest[:8], signed=True)


def load_models(connection: Connection, ids: Ints, model_type: ModelType) -> tuple[Ints, Any]:
    """Return the ids that still exist, ascending, and their models in one set of arrays, if there are any."""
    query = f"SELECT id, arrays FROM {SCHEMA}.model_version WHERE id = ANY(%b::int[]) ORDER BY 1"
    rows = dict(raw(connection).execute(query, [ids.tolist()], binary=True).fetchall())
    singles = [model_type.from_buffers(*arrays) for arrays in rows.values()]
    return np.array([*rows], np.int32), model_type.concatenate(singles) if singles else None
