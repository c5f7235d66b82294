"""Writes and deletes detections, and keeps each class's tally of frames in step with them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Ints, Records
from sightdb.results import SHOWN_CONFIDENCE
from sightdb.store.postgres.expressions import int_array, raw
from sightdb.store.postgres.schema import SCHEMA

STORED_DETECTION = np.dtype(
    [("version_id", "i4"), ("class_id", "i4"), ("version", "i4"), ("score", "f4"), ("confidence", "f4"),
     ("box", "f4", (4,))]
)  # fmt: skip

TALLIED = f"rank = 1 AND confidence >= {SHOWN_CONFIDENCE}::real"

_EDGES = ("x0", "y0", "x1", "y1")
_COLUMNS = {"frame_id": ">i8", "class_id": ">i4", "rank": ">i2", "version": ">i4"}
_COLUMNS |= dict.fromkeys(("score", "confidence", *_EDGES), ">f4")
_ROW = np.dtype(
    [("fields", ">i2"), *((name, [("size", ">i4"), ("value", kind)]) for name, kind in _COLUMNS.items())]
)
"""A row of Postgres's binary COPY."""
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_COPY = f"COPY {SCHEMA}.detection ({', '.join(_COLUMNS)}) FROM STDIN (FORMAT BINARY)"

_ERASE = f"""
    WITH gone AS (
        DELETE FROM {SCHEMA}.detection d WHERE frame_id = ANY(%(frames)b::int8[]) AND (%(all)s OR EXISTS (
            SELECT FROM {SCHEMA}.model_version v
            WHERE v.class_id = d.class_id AND v.id <@ %(versions)s::text::int4multirange OFFSET 0
        )) RETURNING class_id, {TALLIED} AS counted
    )
    SELECT class_id, count(*) FROM gone WHERE counted GROUP BY 1
"""
_TALLY = f"""
    INSERT INTO {SCHEMA}.class_tally AS t (class_id, frames) SELECT * FROM unnest(%s::int[], %s::int8[])
    ON CONFLICT (class_id) DO UPDATE SET frames = t.frames + excluded.frames,
        packed_frames = NULL, packed_confidences = NULL
"""


def add(connection: Connection, frame_ids: Ints, records: Records) -> Counter[int]:
    """Write STORED_DETECTION records, each to its frame in `frame_ids`. Return the changes to the tallies."""
    order = np.lexsort((-records["score"], -records["confidence"], records["class_id"], frame_ids))
    frame_ids, records, positions = frame_ids[order], records[order], np.arange(len(order))
    is_first = (np.diff(frame_ids, prepend=-1) != 0) | (np.diff(records["class_id"], prepend=-1) != 0)
    values = {"frame_id": frame_ids, "rank": 1 + positions - np.maximum.accumulate(positions * is_first)}
    values |= zip(_EDGES, records["box"].T, strict=True)
    rows = np.empty(len(records), _ROW)
    rows["fields"] = len(_COLUMNS)
    for name, kind in _COLUMNS.items():
        rows[name]["size"] = np.dtype(kind).itemsize
        rows[name]["value"] = values[name] if name in values else records[name]
    with raw(connection).cursor() as cursor, cursor.copy(_COPY) as copy:
        copy.write(_HEADER + rows.tobytes() + _TRAILER)
    is_tallied = is_first & (records["confidence"] >= np.float32(SHOWN_CONFIDENCE))
    return Counter(records["class_id"][is_tallied].tolist())


def erase(connection: Connection, frame_ids: Sequence[int], versions: str | None = None) -> Counter[int]:
    """Delete the frames' detections, or only those of the classes of `versions`. Return the tally changes."""
    parameters = {"frames": [*frame_ids], "all": versions is None, "versions": versions or "{}"}
    return Counter({class_id: -count for class_id, count in raw(connection).execute(_ERASE, parameters)})


def update_tallies(connection: Connection, changes: Counter[int]) -> None:
    """Apply tally changes. Call it once, last in a transaction: all writers lock these rows in one order.

    A change of 0 still says that the class's rows have changed, and drops their packed copy.
    """
    if ids := sorted(changes):
        raw(connection).execute(_TALLY, [int_array(ids), int_array([changes[key] for key in ids])])
