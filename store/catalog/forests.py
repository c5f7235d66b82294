"""The store's Hough forest, as Postgres holds it."""

import hashlib
from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection, delete, insert, select

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.proposers.hough.forest import Forest, Taxonomy
from sightdb.errors import SightdbError
from sightdb.results import ForestInfo
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.postgres.schema import forest, forest_node, forest_tree


def save(connection: Connection, run_id: int, names: Sequence[str], grown: Forest, sharing: Array) -> None:
    """In place of any other. `sharing` is (2, classes, classes)."""
    stop_writers(connection)
    connection.execute(delete(forest))
    digest = hashlib.sha256(
        b"".join(hashlib.sha256(own.tobytes()).digest() for tree in grown.trees for own in tree)
    )
    own = insert(forest).values(training_run_id=run_id, fingerprint=digest.hexdigest()[:16])
    forest_id = connection.execute(own.returning(forest.c.id)).scalar_one()
    for number, tree in enumerate(grown.trees):
        connection.execute(
            insert(forest_tree).values((forest_id, number, *(array.tobytes() for array in tree)))
        )
    facts = zip(
        names, *grown.scale_ranges.T.tolist(), grown.typical_votes.tolist(), *sharing.tolist(), strict=True
    )
    for node, (parent, linkage) in enumerate(zip(*(array.tolist() for array in grown.taxonomy), strict=True)):
        row = forest_id, node, None if parent < 0 else parent, linkage, *next(facts, (None,) * 6)
        connection.execute(insert(forest_node).values(row))


def describe(connection: Connection, forest_id: int | None = None) -> tuple[ForestInfo, Forest]:
    """The latest, or that one, without its trees."""
    own = connection.execute(
        select(forest).where(*[forest.c.id == forest_id] * bool(forest_id))
    ).one_or_none()
    if own is None:
        cause = "the forest was grown again meanwhile" if forest_id else "this store has no Hough forest"
        raise SightdbError(
            f"{cause}; {'run the command again' if forest_id else 'see `sightdb forest train`'}"
        )
    nodes = connection.execute(
        select(forest_node).where(forest_node.c.forest_id == own.id).order_by("node")
    ).all()
    named = [row for row in nodes if row.name]
    parents = [-1 if row.parent is None else row.parent for row in nodes]
    numbers = connection.scalars(select(forest_tree.c.number).where(forest_tree.c.forest_id == own.id)).all()
    info = ForestInfo(
        own.id, own.training_run_id, len(numbers), [row.name for row in named], parents,
        [row.linkage for row in nodes], [row.appearance for row in named], [row.location for row in named],
    )  # fmt: skip
    ranges = [(row.first_scale, row.last_scale) for row in named]
    levels = [row.level for row in named]
    return info, Forest(
        [], Taxonomy(np.array(parents), np.array(info.linkages)), np.array(ranges), np.array(levels)
    )
