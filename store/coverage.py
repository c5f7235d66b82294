"""Which model versions have seen which content: the rule behind resuming and "score only what is new".

A coverage row names a set of versions for one (content, chunk, settings). A class has one set of
detections on a frame, so a version that is added under some settings is taken out under all others.
"""

from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, Text, cast, func, select, text
from sqlalchemy.dialects.postgresql import insert

from sightdb.detect.geometry import Array
from sightdb.store.expressions import intern, multirange
from sightdb.store.schema import SCHEMA, content, coverage, model_set


class Scope(NamedTuple):
    """The work of one sweep."""

    settings_id: int
    versions: str
    """From `as_ranges`."""


def as_ranges(ids: Array) -> str:
    """Ascending ids in the notation of an int4multirange."""
    runs = np.split(ids, np.flatnonzero(np.diff(ids) > 1) + 1) if len(ids) else []
    return "{" + ",".join(f"[{run[0]},{run[-1] + 1})" for run in runs) + "}"


def within(ids: Array, ranges: str) -> Array:
    """Which of `ids` lie in an int4multirange."""
    edges = np.array(ranges.translate(str.maketrans("{}[),", "     ")).split(), np.int64)
    inside: Array = np.searchsorted(edges, ids, side="right") % 2 == 1
    return inside


def seen_by(connection: Connection, sha256: bytes, settings_id: int) -> str:
    """The versions that have seen a picture under these settings."""
    query = select(cast(model_set.c.versions, Text)).select_from(content.join(coverage).join(model_set))
    return (
        connection.scalar(query.where(content.c.sha256 == sha256, coverage.c.settings_id == settings_id))
        or "{}"
    )


_CLAIM = text(f"""
    WITH seen AS (
        SELECT coalesce(range_agg(s.versions), '{{}}') AS at_all,
               coalesce(range_agg(s.versions) FILTER (WHERE g.settings_id = :settings_id), '{{}}') AS here
        FROM {SCHEMA}.coverage g JOIN {SCHEMA}.model_set s ON s.id = g.model_set_id
        WHERE g.content_id = :content_id AND g.chunk = :chunk
    ), outdated AS (
        SELECT coalesce(range_agg(int4range(old.id, old.id + 1)), '{{}}') AS versions
        FROM {SCHEMA}.model_version old JOIN {SCHEMA}.model_version new USING (class_id), seen
        WHERE NOT old.active AND old.id <@ CAST(:versions AS int4multirange)
          AND new.number > old.number AND new.id <@ seen.at_all
    )
    SELECT CAST(CAST(:versions AS int4multirange) - seen.here - outdated.versions AS text) FROM seen, outdated
""")

_CHANGED_SETS = text(f"""
    SELECT g.settings_id, CAST(s.versions - CAST(:versions AS int4multirange) AS text)
    FROM {SCHEMA}.coverage g JOIN {SCHEMA}.model_set s ON s.id = g.model_set_id
    WHERE g.content_id = :content_id AND g.chunk = :chunk AND g.settings_id <> :settings_id
      AND s.versions && CAST(:versions AS int4multirange)
    UNION ALL
    SELECT :settings_id,
           CAST(coalesce(range_agg(s.versions), '{{}}') + CAST(:versions AS int4multirange) AS text)
    FROM {SCHEMA}.coverage g JOIN {SCHEMA}.model_set s ON s.id = g.model_set_id
    WHERE g.content_id = :content_id AND g.chunk = :chunk AND g.settings_id = :settings_id
    ORDER BY 2
""")


def claim(connection: Connection, content_id: int, chunk: int, scope: Scope) -> str:
    """Record that a chunk has been scored, and return the versions whose detections should be written.

    That leaves out what another sweep has written meanwhile, with the same version or a newer one. The
    content stays locked until the transaction ends.
    """
    connection.execute(select(content.c.id).where(content.c.id == content_id).with_for_update(key_share=True))
    where = {"content_id": content_id, "chunk": chunk, "settings_id": scope.settings_id}
    claimed: str = connection.execute(_CLAIM, {**where, "versions": scope.versions}).scalar_one()
    for settings_id, versions in connection.execute(_CHANGED_SETS, {**where, "versions": claimed}).all():
        digest, ranges = func.sha256(versions.encode()), multirange(versions)
        named = {"model_set_id": intern(connection, model_set, digest=digest, versions=ranges)}
        row = insert(coverage).values({**where, "settings_id": settings_id, **named})
        connection.execute(row.on_conflict_do_update(constraint=coverage.primary_key, set_=named))
    return claimed
