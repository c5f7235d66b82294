"""Reads whole classes back as they were registered, for packs, revisions and drawing."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, select

from sightdb.detect.arrays import UInt8s
from sightdb.detect.calibration import CALIBRATION
from sightdb.results import Crop
from sightdb.store.catalog.depth import Depth
from sightdb.store.catalog.evaluations import evaluations_of
from sightdb.store.catalog.registry import PLAIN_COLUMNS, NewModel, checkpoint_of
from sightdb.store.postgres.expressions import is_in
from sightdb.store.postgres.schema import class_, example, model_version

_BATCH_SIZE = 200


@dataclass(frozen=True)
class StoredArrays:
    """A model's arrays as raw bytes, which its engine's model type can read."""

    arrays: Sequence[bytes]
    component_count: int
    part_count: int

    def __iter__(self) -> Iterator[UInt8s]:
        return (np.frombuffer(array, np.uint8) for array in self.arrays)


def stored_models(
    connection: Connection, class_ids: Sequence[int], examples: bool, version: int | None = None
) -> Iterator[NewModel]:
    """Yield the classes' active versions, or the version with that id. `examples` includes their crops."""
    checkpoints = functools.cache(functools.partial(checkpoint_of, connection))
    for first in range(0, len(class_ids), _BATCH_SIZE):
        in_batch = is_in(class_.c.id, class_ids[first : first + _BATCH_SIZE])
        is_version = model_version.c.id == version if version else model_version.c.active
        query = select(model_version, *class_.c["name", "mid"]).join(class_).where(is_version, in_batch)
        rows = connection.execute(query.order_by(class_.c.folded_name)).mappings().all()
        evaluations = evaluations_of(connection, [row["id"] for row in rows])
        crops = defaultdict(list)
        is_wanted = is_in(example.c.model_version_id, [row["id"] for row in rows if examples])
        for owner, _, jpeg, box in connection.execute(select(example).where(is_wanted).order_by("rank")):
            crops[owner].append(Crop(jpeg, box))
        for row in rows:
            yield NewModel(
                model=StoredArrays(row["arrays"], row["component_count"], row["part_count"]),
                calibration=np.array(tuple(row[name] for name in CALIBRATION.names or ()), CALIBRATION),
                method=row["calibration"],
                examples=crops[row["id"]],
                checkpoint=row["checkpoint_id"] and checkpoints(row["checkpoint_id"]),
                evaluations=evaluations[row["id"]],
                depth=Depth(*(row[name] for name in Depth._fields)),
                **{name: row[name] for name in ("name", "mid", *PLAIN_COLUMNS)},
            )


def lineage(connection: Connection, class_id: int) -> list[int]:
    """Return the id of the active version, followed by those that it was refined from, latest first."""
    query = select(*model_version.c["id", "refined_from", "active"]).filter_by(class_id=class_id)
    rows = connection.execute(query).all()
    earlier = {row.id: row.refined_from for row in rows}
    ids = [row.id for row in rows if row.active]
    while earlier[ids[-1]]:
        ids.append(earlier[ids[-1]])
    return ids
