"""The tables of what users teach: marks, their undo, drawn boxes and refinements."""

from typing import Any

from sqlalchemy import (
    ARRAY,
    REAL,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from sightdb.store.postgres.schema.columns import metadata, owned_by, required, serial_key, timestamp


def _mark_columns() -> list[Column[Any]]:
    return [
        required("picture", LargeBinary, index=True),
        Column("time_s", Double),
        owned_by("class", index=True),
        required("is_right", Boolean),
        *(required(name, REAL) for name in ("x0", "y0", "x1", "y1")),
        timestamp("marked_at"),
        Column("snapshot_id", ForeignKey("snapshot.id"), index=True),
        Column("crop", LargeBinary),
        Column("crop_box", ARRAY(REAL)),
        Column("leader_id", BigInteger),
        required("is_track", Boolean, server_default=text("false")),
    ]


# A user's right or wrong label on a box. It belongs to a content's `picture`, so it outlasts sweeps and
# edits of metadata. `crop` is a JPEG of the box and its surroundings, and `crop_box` is the box in it.
# When a track is marked wrong, the marks on its other boxes follow that on its best one, and get no pixels.
mark = Table(
    "mark",
    metadata,
    serial_key(BigInteger),
    *_mark_columns(),
    CheckConstraint("0 <= x0 AND x0 < x1 AND 0 <= y0 AND y0 < y1", "box_has_area"),
)

# The latest calls of `set_marks`. One that has not arrived was undone first.
mark_action = Table(
    "mark_action",
    metadata,
    serial_key(BigInteger),
    required("name", Text, unique=True),
    required("has_arrived", Boolean),
)

# A copy of a mark that an action added or deleted, until it is undone: see `results/mark_actions.py`.
mark_change = Table(
    "mark_change",
    metadata,
    owned_by("mark_action", primary_key=True),
    required("was_added", Boolean),
    required("mark_id", BigInteger, primary_key=True),
    *_mark_columns(),
)

# All examples of a run that trained a class from drawn boxes, so that it can be trained again with more.
drawn_box = Table(
    "drawn_box",
    metadata,
    serial_key(BigInteger),
    owned_by("class", index=True),
    owned_by("training_run"),
    owned_by("snapshot", index=True),
    required("box", ARRAY(REAL)),
)

# An attempt to refine a class, with the fields of `Refinement`.
refinement = Table(
    "refinement",
    metadata,
    serial_key(),
    owned_by("class", index=True),
    *(required(name, Integer) for name in ("right", "wrong", "held_out", "ap_objects", "compared_version")),
    *(Column(name, Double) for name in ("ap_before", "ap_after")),
    *(required(name, Boolean) for name in ("accepted", "is_conclusive")),
    timestamp("refined_at"),
    *(required(name, ARRAY(Double)) for name in ("precisions_before", "precisions_after")),
)

# A marked frame as a small JPEG, with the size of the original.
snapshot = Table(
    "snapshot",
    metadata,
    serial_key(BigInteger),
    required("digest", LargeBinary, unique=True),
    required("jpeg", LargeBinary),
    *(required(name, Integer) for name in ("width", "height")),
)

# Detections that are marked wrong wait here, in case the mark is taken back.
hidden_detection = Table(
    "hidden_detection",
    metadata,
    owned_by("frame", index=True),
    owned_by("class", index=True),
    required("version", Integer),
    *(required(name, REAL) for name in ("score", "confidence", "x0", "y0", "x1", "y1")),
)
