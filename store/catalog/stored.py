"""Reads classes back whole, as they were registered: for packs and for drawing."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, select

from sightdb.detect.arrays import Array
from sightdb.detect.calibration import CALIBRATION
from sightdb.results import Crop
from sightdb.store.catalog.depth import Depth
from sightdb.store.catalog.evaluations import evaluations_of
from sightdb.store.catalog.registry import NewModel, checkpoint_of
from sightdb.store.postgres.expressions import is_in
from sightdb.store.postgres.schema import class_, example, model_version

_CLASSES_AT_ONCE = 200
_AS_STORED = ("name", "prior", "source", "mid", "flag", "recall", "training_run_id", "refined_from", "engine")


@dataclass(frozen=True)
class StoredArrays:
    """A model as the store has it. Its engine's model type reads the bytes."""

    arrays: Sequence[bytes]
    component_count: int
    part_count: int

    def __iter__(self) -> Iterator[Array]:
        return (np.frombuffer(array, np.uint8) for array in self.arrays)


def stored_models(
    connection: Connection, class_ids: Sequence[int], examples: bool, version: int | None = None
) -> Iterator[NewModel]:
    """The classes' active versions, or the one with that id."""
    checkpoints = functools.cache(functools.partial(checkpoint_of, connection))
    for first in range(0, len(class_ids), _CLASSES_AT_ONCE):
        chosen = is_in(class_.c.id, class_ids[first : first + _CLASSES_AT_ONCE])
        query = (
            select(model_version, *class_.c["name", "mid"])
            .join(class_)
            .where(model_version.c.id == version if version else model_version.c.active, chosen)
        )
        rows = connection.execute(query.order_by(class_.c.folded_name)).mappings().all()
        grades = evaluations_of(connection, [row["id"] for row in rows])
        crops = defaultdict(list)
        own = is_in(example.c.model_version_id, [row["id"] for row in rows if examples])
        for owner, _, jpeg, box in connection.execute(select(example).where(own).order_by(example.c.rank)):
            crops[owner].append(Crop(jpeg, box))
        for row in rows:
            yield NewModel(
                model=StoredArrays(row["arrays"], row["component_count"], row["part_count"]),
                calibration=np.array(tuple(row[name] for name in CALIBRATION.names or ()), CALIBRATION),
                method=row["calibration"],
                examples=crops[row["id"]],
                checkpoint=row["checkpoint_id"] and checkpoints(row["checkpoint_id"]),
                evaluations=grades[row["id"]],
                depth=Depth(*(row[name] for name in Depth._fields)),
                **{name: row[name] for name in _AS_STORED},
            )


def lineage(connection: Connection, class_id: int) -> list[int]:
    """The active version's id, and then those that it was refined from in turn."""
    own = select(*model_version.c["id", "refined_from", "active"]).where(model_version.c.class_id == class_id)
    rows = connection.execute(own).all()
    earlier = {row.id: row.refined_from for row in rows}
    ids = [row.id for row in rows if row.active]
    while earlier[ids[-1]]:
        ids.append(earlier[ids[-1]])
    return ids
