"""Keeps the pictures and boxes of a class that was drawn, so that more boxes can join them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, insert, select

from sightdb.results import Box
from sightdb.store.postgres.locks import lock_versions
from sightdb.store.postgres.schema import drawn_box, model_version, snapshot, training_run
from sightdb.store.results.snapshots import intern_snapshot


class DrawnBox(NamedTuple):
    """An object in a frame. `box` is in pixels of the original, whose (width, height) is `size`."""

    jpeg: bytes
    size: tuple[int, int]
    box: Box


def record(connection: Connection, class_id: int, run_id: int, boxes: Sequence[DrawnBox]) -> None:
    """Store all examples of a class's training run. Runs share the pictures that they have in common."""
    lock_versions(connection, [])  # No snapshot is dropped meanwhile.
    rows = [{"snapshot_id": intern_snapshot(connection, jpeg, size), "box": box} for jpeg, size, box in boxes]
    connection.execute(insert(drawn_box).values(class_id=class_id, training_run_id=run_id), rows)


def of_version(connection: Connection, version_id: int) -> list[DrawnBox]:
    """Return the boxes that an unrefined version was trained on. There are none unless it was drawn."""
    is_its_run = model_version.c.training_run_id == drawn_box.c.training_run_id
    query = (
        select(*snapshot.c["jpeg", "width", "height"], drawn_box.c.box)
        .select_from(drawn_box.join(snapshot).join(model_version, is_its_run))
        .where(model_version.c.id == version_id, model_version.c.class_id == drawn_box.c.class_id)
    )
    rows = connection.execute(query.order_by(drawn_box.c.id))
    # Reals come back as their shortest decimals, which would not equal the boxes that were stored.
    return [
        DrawnBox(row.jpeg, (row.width, row.height), (*np.array(row.box, np.float32).tolist(),))
        for row in rows
    ]


def recipe_of(connection: Connection, version_id: int) -> dict[str, Any]:
    """Return the fields of the recipe that trained a version."""
    query = select(training_run.c.recipe).join(model_version).where(model_version.c.id == version_id)
    return dict(connection.execute(query).scalar_one())
