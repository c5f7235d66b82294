"""Saves the store's one Hough forest in Postgres, and reads its description back."""

import hashlib
from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection, delete, insert, select

from sightdb.detect.arrays import Floats
from sightdb.detect.dpm.proposers.hough.forest import Forest, Taxonomy
from sightdb.errors import SightdbError
from sightdb.results import ForestInfo
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.postgres.schema import forest, forest_node, forest_tree


def save(connection: Connection, run_id: int, names: Sequence[str], trained: Forest, sharing: Floats) -> None:
    """Replace the stored forest. `sharing` holds both sharing matrices, shaped (2, classes, classes)."""
    stop_writers(connection)
    connection.execute(delete(forest))
    digests = (hashlib.sha256(array.tobytes()).digest() for tree in trained.trees for array in tree)
    fingerprint = hashlib.sha256(b"".join(digests)).hexdigest()[:16]
    added = insert(forest).values(training_run_id=run_id, fingerprint=fingerprint)
    forest_id = connection.execute(added.returning(forest.c.id)).scalar_one()
    for number, tree in enumerate(trained.trees):
        arrays = (array.tobytes() for array in tree)
        connection.execute(insert(forest_tree).values((forest_id, number, *arrays)))
    per_class = *trained.scale_ranges.T.tolist(), trained.typical_votes.tolist(), *sharing.tolist()
    leaves = zip(names, *per_class, strict=True)
    parents, linkages = (array.tolist() for array in trained.taxonomy)
    for node, parent in enumerate(parents):
        row = forest_id, node, None if parent < 0 else parent, linkages[node], *next(leaves, (None,) * 6)
        connection.execute(insert(forest_node).values(row))


def describe(connection: Connection, forest_id: int | None = None) -> tuple[ForestInfo, Forest]:
    """Return the forest's summary, and the forest without its trees. Raise if it is not `forest_id`."""
    stored = connection.execute(select(forest)).one_or_none()
    if forest_id and (stored is None or stored.id != forest_id):
        raise SightdbError("the forest was grown again meanwhile; run the command again")
    if stored is None:
        raise SightdbError("this store has no Hough forest; see `sightdb forest train`")
    nodes = connection.execute(select(forest_node).filter_by(forest_id=stored.id).order_by("node")).all()
    leaves = [row for row in nodes if row.name]
    parents = [-1 if row.parent is None else row.parent for row in nodes]
    numbers = connection.scalars(select(forest_tree.c.number).filter_by(forest_id=stored.id)).all()
    info = ForestInfo(
        stored.id, stored.training_run_id, len(numbers), [row.name for row in leaves], parents,
        [row.linkage for row in nodes], [row.appearance for row in leaves], [row.location for row in leaves],
    )  # fmt: skip
    ranges = [(row.first_scale, row.last_scale) for row in leaves]
    levels = [row.level for row in leaves]
    taxonomy = Taxonomy(np.array(parents), np.array(info.linkages))
    return info, Forest([], taxonomy, np.array(ranges), np.array(levels))
