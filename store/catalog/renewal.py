"""Finds the neural classes that were made from words before there was a naming stage."""

from collections.abc import Sequence

from sqlalchemy import Connection

from sightdb.store.catalog.depth import THOROUGH_BUDGET
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.schema import SCHEMA

# A migration or an old pack leaves such a version with no role among tags. Entities are a bulk vocabulary
# however few of them were added together.
_OUTDATED = f"""
    SELECT c.id,
        CASE WHEN v.budget < {THOROUGH_BUDGET} OR (c.mid IS NOT NULL AND r.classes > 1) THEN c.name END
    FROM {SCHEMA}.checkpoint k JOIN {SCHEMA}.model_version v ON v.checkpoint_id = k.id
    JOIN {SCHEMA}.class c ON c.id = v.class_id LEFT JOIN {SCHEMA}.training_run r ON r.id = v.training_run_id
    WHERE k.naming IS NULL AND v.active AND v.tag_role IS NULL ORDER BY 1
"""
_KEEP = f"""
    UPDATE {SCHEMA}.model_version v SET tag_role = 'kind' FROM {SCHEMA}.class c
    WHERE c.id = v.class_id AND v.active AND c.name = ANY(%s)
"""
_DROP_UNUSED = f"""
    DELETE FROM {SCHEMA}.kept_windows WHERE checkpoint_id IN (
        SELECT id FROM {SCHEMA}.checkpoint
        EXCEPT SELECT checkpoint_id FROM {SCHEMA}.model_version WHERE active
    )
"""


def outdated_classes(connection: Connection) -> dict[int, str | None]:
    """Return their ids, each with the class's name if it came in a bulk vocabulary."""
    return dict(raw(connection).execute(_OUTDATED).fetchall())


def keep_as_they_are(connection: Connection, names: Sequence[str]) -> None:
    """Take classes off that list. They are the user's own, so they may be tags."""
    raw(connection).execute(_KEEP, [[*names]])


def drop_unused_windows(connection: Connection) -> None:
    """Make room under the cap, by deleting the windows of checkpoints that no class uses any more."""
    raw(connection).execute(_DROP_UNUSED)
