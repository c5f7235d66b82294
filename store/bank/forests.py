"""Maps the Hough forest's trees from the bank, where tree n is the group `forest-<fingerprint>/<n>`."""

from sqlalchemy import select

from sightdb.detect.dpm.proposers.hough.forest import Forest, Tree
from sightdb.store.bank.environment import environment
from sightdb.store.bank.loading import folder_of
from sightdb.store.bank.segments import FOREST_PREFIX
from sightdb.store.catalog.forests import describe
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.schema import forest, forest_tree


def load(database: Database, forest_id: int | None) -> tuple[list[str], Forest]:
    """Return the forest's class names and the forest, whose trees are copied into the bank if need be."""
    bank = environment(folder_of(database))
    with database.read_snapshot() as connection:
        info, without_trees = describe(connection, forest_id)
        group = f"{FOREST_PREFIX}{connection.scalar(select(forest.c.fingerprint))}"
        while not (reader := bank.read()).has(group):
            with bank.write() as writer:
                for old in {key.partition("/")[0] for key in writer.keys() if key.startswith(FOREST_PREFIX)}:  # noqa: SIM118
                    writer.delete(old)
                for number in range(info.trees):
                    row = connection.execute(select(*forest_tree.c[Tree._fields]).filter_by(number=number))
                    writer.put(f"{group}/{number}", Tree.from_buffers(*row.one())._asdict())
    trees = [Tree.from_buffers(*reader.get(f"{group}/{n}", Tree._fields)) for n in range(info.trees)]
    return info.classes, without_trees._replace(trees=trees)
