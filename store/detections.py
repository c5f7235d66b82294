"""Writes a picture's detections, together with the coverage that says they are complete."""

import numpy as np
from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.postgresql import insert

from sightdb.detect.geometry import Array
from sightdb.store.catalog import hold_versions
from sightdb.store.coverage import Scope, claim, within
from sightdb.store.expressions import multirange
from sightdb.store.schema import detection, frame, model_version

FOUND = np.dtype(
    [("version_id", "i4"), ("class_id", "i4"), ("version", "i4"), ("score", "f4"), ("confidence", "f4"),
     ("box", "f4", (4,))]
)  # fmt: skip

_COPY = f"COPY {detection.fullname} ({', '.join(detection.c.keys())}) FROM STDIN (FORMAT BINARY)"
_COPY_TYPES = ["int8", "int4", "int4", *["float4"] * 6]


def write_picture(
    connection: Connection, content_id: int, size: tuple[int, int], scope: Scope, found: Array
) -> int:
    """Store the FOUND records of the versions in `scope`, in place of their classes' older detections.

    `size` is (width, height). Returns the number of rows written.
    """
    alive = hold_versions(connection, np.unique(found["version_id"]))
    claimed = claim(connection, content_id, 0, scope)
    still = insert(frame).values(content_id=content_id, chunk=0, width=size[0], height=size[1])
    frame_id = connection.scalar(still.on_conflict_do_nothing().returning(frame.c.id))
    if frame_id is None:
        frame_id = connection.execute(select(frame.c.id).where(frame.c.content_id == content_id)).scalar_one()
        rescored = multirange(claimed).contains(model_version.c.id)
        same_class = model_version.c.class_id == detection.c.class_id
        connection.execute(delete(detection).where(detection.c.frame_id == frame_id, same_class, rescored))

    rows = found[np.isin(found["version_id"], alive) & within(found["version_id"], claimed)]
    with connection.connection.cursor() as cursor, cursor.copy(_COPY) as copy:  # type: ignore[attr-defined]
        copy.set_types(_COPY_TYPES)
        for _, class_id, version, score, confidence, box in rows.tolist():
            copy.write_row((frame_id, class_id, version, score, confidence, *box))
    return len(rows)
