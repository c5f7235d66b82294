"""Model versions in bulk, as arrays: what a search pins, and the weights that banks are built from."""

import hashlib
from collections.abc import Sequence

import numpy as np
from sqlalchemy import ColumnElement, Connection, func, select

from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.geometry import Array
from sightdb.detect.model import Models
from sightdb.store.expressions import is_in, multirange
from sightdb.store.schema import model_version

VERSION = np.dtype(
    [("id", "<i4"), ("class_id", "<i4"), ("number", "<i4"), ("part_count", "<i4"), ("fingerprint", "<i8"),
     ("checkpoint_id", "<i4"), ("budget", "<f4"), ("floor", "<f4"), *CALIBRATION.descr]
)  # fmt: skip
"""`checkpoint_id` is 0 for a deformable part model."""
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
    senders = {"<i4": func.int4send, "<i8": func.int8send, "<f4": func.float4send}
    values = {**model_version.c, "checkpoint_id": func.coalesce(model_version.c.checkpoint_id, 0)}
    first, *rest = (senders[str(kind)](values[name]) for name, kind, *_ in VERSION.descr)
    for field in rest:
        first = first.op("||")(field)  # type: ignore[assignment]
    packed = connection.scalar(select(func.string_agg(first, b"")).where(*conditions))
    versions = np.frombuffer(packed or b"", _NETWORK_ORDER).astype(VERSION)
    return versions[np.argsort(versions["id"])]


def fingerprint(model: Models) -> int:
    return int.from_bytes(
        hashlib.sha256(b"".join(array.tobytes() for array in model)).digest()[:8], signed=True
    )


def load_models(connection: Connection, ids: Array) -> tuple[Array, Models]:
    """The ids that still exist, ascending, and their models."""
    columns = model_version.c["id", "component_count", *Models._fields]
    rows = connection.execute(select(*columns).where(is_in(model_version.c.id, ids)).order_by("id")).all()
    found, counts, *buffers = zip(*rows, strict=True) if rows else [()] * len(columns)
    return np.array(found, np.int32), Models.join(np.array(counts, np.int64), *map(b"".join, buffers))
