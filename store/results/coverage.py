"""Which model versions have seen which content: the rule behind resuming and "score only what is new".

A coverage row names a set of versions for one (content, chunk, settings). A class has one set of
detections on a frame, so a version that is added under some settings is taken out under all others.
All rows of a chunk have the same `sampling`: that of its frames, or null for a photo.
"""

import functools
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Array
from sightdb.errors import SightdbError
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.schema import SCHEMA


class Scope(NamedTuple):
    """The work of one sweep, or its share in one chunk."""

    settings_id: int
    versions: str
    """From `as_ranges`."""
    sampling: str | None
    searched: str | None = None
    """All versions of the sweep, if `versions` are only those that have these settings."""


class Claim(NamedTuple):
    versions: str
    """Those whose detections should be written."""
    had_frames: bool
    resampled: bool
    """Whether those frames must go, since they were picked in another way."""


def as_ranges(ids: Array) -> str:
    """Ascending ids in the notation of an int4multirange."""
    runs = np.split(ids, np.flatnonzero(np.diff(ids) > 1) + 1) if len(ids) else []
    return "{" + ",".join(f"[{run[0]},{run[-1] + 1})" for run in runs) + "}"


def within(ids: Array, ranges: str) -> Array:
    """Which of `ids` lie in an int4multirange."""
    edges = np.array(ranges.translate(str.maketrans("{}[),", "     ")).split(), np.int64)
    inside: Array = np.searchsorted(edges, ids, side="right") % 2 == 1
    return inside


_ROWS = f"""
    SELECT w.n - 1, g.sampling, g.settings_id, s.versions::text
    FROM unnest(%b::int8[], %b::int[]) WITH ORDINALITY AS w(content_id, chunk, n)
    JOIN {SCHEMA}.coverage g USING (content_id, chunk) JOIN {SCHEMA}.model_set s ON s.id = g.model_set_id
    ORDER BY 1, 3
"""
_SETTLE = f"""
    WITH old AS (
        SELECT settings_id, versions::int4multirange
        FROM unnest(%(settings)s::int[], %(sets)s::text[]) AS old(settings_id, versions)
    ), seen AS (
        SELECT coalesce(range_agg(versions), '{{}}') AS at_all, %(versions)s::text::int4multirange AS asked,
               coalesce(range_agg(versions) FILTER (WHERE settings_id = %(own)s), '{{}}') AS here
        FROM old
    ), claimed AS (
        SELECT here, asked - here - (
            SELECT coalesce(range_agg(int4range(v.id, v.id + 1)), '{{}}')
            FROM {SCHEMA}.model_version v JOIN {SCHEMA}.model_version newer USING (class_id)
            WHERE NOT v.active AND v.id <@ asked AND newer.number > v.number AND newer.id <@ at_all
        ) AS new
        FROM seen
    )
    SELECT new::text, settings_id, (versions - new)::text FROM old, claimed
    WHERE settings_id <> %(own)s AND versions && new
    UNION ALL SELECT new::text, %(own)s, (here + new)::text FROM claimed
"""
_LEFT_OUT = f"""
    SELECT FROM {SCHEMA}.model_version v WHERE v.id <@ ANY(%s::text[]::int4multirange[]) AND NOT EXISTS (
        SELECT FROM {SCHEMA}.model_version WHERE class_id = v.class_id AND id <@ %s::text::int4multirange
    ) LIMIT 1
"""
_FORGET = f"DELETE FROM {SCHEMA}.coverage WHERE content_id = %s AND chunk = %s"
_ADD_SETS = f"""
    INSERT INTO {SCHEMA}.model_set (digest, versions)
    SELECT digest, versions::int4multirange FROM unnest(%b::bytea[], %b::text[]) AS new(digest, versions)
    WHERE NOT EXISTS (SELECT FROM {SCHEMA}.model_set WHERE digest = new.digest) ORDER BY 1
    ON CONFLICT DO NOTHING
"""
_SET_IDS = f"SELECT digest, id FROM {SCHEMA}.model_set WHERE digest = ANY(%b)"
_RECORD = f"""
    INSERT INTO {SCHEMA}.coverage (content_id, chunk, settings_id, sampling, model_set_id)
    SELECT * FROM unnest(%b::int8[], %b::int[], %b::int[], %b::text[], %b::int[])
    ON CONFLICT (content_id, chunk, settings_id) DO UPDATE SET model_set_id = excluded.model_set_id
"""


def claim(connection: Connection, chunks: Sequence[tuple[int, int, Scope]]) -> list[Claim]:
    """Record that distinct chunks of held contents have been scored. Each is (content id, number, scope).

    A claim leaves out what another sweep has written meanwhile, with the same version or a newer one.
    """
    execute = raw(connection).execute

    @functools.cache
    def settle(old: tuple[tuple[int, str], ...], scope: Scope) -> list[tuple[str, int, str]]:
        given = {"settings": [own for own, _ in old], "sets": [own for _, own in old]}
        return execute(_SETTLE, given | {"versions": scope.versions, "own": scope.settings_id}).fetchall()

    olds, samplings = [list[tuple[int, str]]() for _ in chunks], {}
    for index, sampling, *row in execute(_ROWS, [[own[0] for own in chunks], [own[1] for own in chunks]]):
        olds[index].append((row[0], row[1]))
        samplings[index] = sampling
    claims, rows = [], []
    for index, ((content_id, chunk, scope), old) in enumerate(zip(chunks, olds, strict=True)):
        if resampled := bool(old) and samplings[index] != scope.sampling:
            if execute(_LEFT_OUT, [[own for _, own in old], scope.searched or scope.versions]).rowcount:
                raise SightdbError(
                    f"a video was swept with {samplings[index]} for other classes, whose detections would go "
                    "with its frames; give those options again, or leave out --classes"
                )
            execute(_FORGET, [content_id, chunk])
        changes = settle(() if resampled else tuple(old), scope)
        claims.append(Claim(changes[0][0], bool(old), resampled))
        rows += [(content_id, chunk, settings_id, scope.sampling, own) for _, settings_id, own in changes]
    *columns, sets = map(list, zip(*rows, strict=True))
    digests = {own: hashlib.sha256(own.encode()).digest() for own in {*sets}}
    execute(_ADD_SETS, [[*digests.values()], [*digests]])
    ids = dict(execute(_SET_IDS, [[*digests.values()]]).fetchall())
    execute(_RECORD, [*columns, [ids[digests[own]] for own in sets]])
    return claims
