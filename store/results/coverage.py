"""Tracks which model versions have scored which content, so that a sweep scores only what is new.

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

from sightdb.detect.arrays import Bools, Ints
from sightdb.errors import SightdbError
from sightdb.store.postgres.expressions import raw, transposed
from sightdb.store.postgres.schema import SCHEMA


class Scope(NamedTuple):
    """The settings, model versions and frame sampling with which a sweep scores a chunk."""

    settings_id: int
    versions: str
    """Version ids as an int4multirange, from `as_ranges`."""
    sampling: str | None
    searched: str | None = None
    """All versions of the sweep, if `versions` are only those that have these settings."""


class Claim(NamedTuple):
    """What a sweep may write for one chunk, given what is stored already."""

    versions: str
    """The versions whose detections should be written."""
    had_frames: bool
    resampled: bool
    """Whether the stored frames must be deleted, since they were sampled differently."""


def as_ranges(ids: Ints) -> str:
    """Return ascending ids as the text of an int4multirange, such as `{[1,4),[7,8)}`."""
    runs = np.split(ids, np.flatnonzero(np.diff(ids) > 1) + 1) if len(ids) else []
    return "{" + ",".join(f"[{run[0]},{run[-1] + 1})" for run in runs) + "}"


def within(ids: Ints, ranges: str) -> Bools:
    """Return a mask of the `ids` that lie in an int4multirange."""
    edges = np.array(ranges.translate(str.maketrans("{}[),", "     ")).split(), np.int64)
    return np.asarray(np.searchsorted(edges, ids, side="right") % 2 == 1)


_ROWS = f"""
    SELECT w.n - 1, g.sampling, g.settings_id, s.versions::text
    FROM unnest(%b::int8[], %b::int[]) WITH ORDINALITY AS w(content_id, chunk, n)
    JOIN {SCHEMA}.coverage g USING (content_id, chunk) JOIN {SCHEMA}.model_set s ON s.id = g.model_set_id
    ORDER BY 1, 3
"""
# Gives the versions to write, and the new set of versions under each settings id that changes.
_NEW_COVERAGE = f"""
    WITH old AS (
        SELECT settings_id, versions::int4multirange
        FROM unnest(%(settings)s::int[], %(sets)s::text[]) AS old(settings_id, versions)
    ), covered AS (
        SELECT coalesce(range_agg(versions), '{{}}') AS anywhere,
               %(versions)s::text::int4multirange AS requested,
               coalesce(range_agg(versions) FILTER (WHERE settings_id = %(current)s), '{{}}') AS here
        FROM old
    ), claimed AS (
        SELECT here, requested - here - (
            SELECT coalesce(range_agg(int4range(v.id, v.id + 1)), '{{}}')
            FROM {SCHEMA}.model_version v JOIN {SCHEMA}.model_version newer USING (class_id)
            WHERE NOT v.active AND v.id <@ requested AND newer.number > v.number AND newer.id <@ anywhere
        ) AS new
        FROM covered
    )
    SELECT new::text, settings_id, (versions - new)::text FROM old, claimed
    WHERE settings_id <> %(current)s AND versions && new
    UNION ALL SELECT new::text, %(current)s, (here + new)::text FROM claimed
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
_IS_COMPLETE = f"""
    SELECT count(*) = (SELECT cardinality(chunk_starts) FROM {SCHEMA}.content WHERE id = %(video)s)
    FROM {SCHEMA}.coverage g JOIN {SCHEMA}.model_set s ON s.id = g.model_set_id
    WHERE g.content_id = %(video)s AND g.settings_id + 0 = %(settings_id)s AND g.sampling = %(sampling)s
      AND s.versions @> %(versions)s::text::int4multirange
"""


def is_complete(connection: Connection, video_id: int, scope: Scope) -> bool:
    """Return whether every chunk of a video's content has been scored as the scope would."""
    ((answer,),) = raw(connection).execute(_IS_COMPLETE, {"video": video_id, **scope._asdict()})
    return bool(answer)


def claim(connection: Connection, chunks: Sequence[tuple[int, int, Scope]]) -> list[Claim]:
    """Record that chunks, given as distinct (locked content id, number, scope), are scored. Return claims.

    A claim leaves out what another sweep has written meanwhile, with the same version or a newer one.
    """
    execute = raw(connection).execute

    @functools.cache
    def new_coverage(old: tuple[tuple[int, str], ...], scope: Scope) -> list[tuple[str, int, str]]:
        stored = {"settings": [settings_id for settings_id, _ in old], "sets": [ids for _, ids in old]}
        requested = {"versions": scope.versions, "current": scope.settings_id}
        return execute(_NEW_COVERAGE, stored | requested).fetchall()

    old_coverage, samplings = [list[tuple[int, str]]() for _ in chunks], {}
    for index, sampling, settings_id, versions in execute(_ROWS, transposed(chunks)[:2]):
        old_coverage[index].append((settings_id, versions))
        samplings[index] = sampling
    claims, rows = [], []
    for index, ((content_id, chunk, scope), old) in enumerate(zip(chunks, old_coverage, strict=True)):
        resampled = bool(old) and samplings[index] != scope.sampling
        if resampled:
            if execute(_LEFT_OUT, [[ids for _, ids in old], scope.searched or scope.versions]).rowcount:
                raise SightdbError(
                    f"a video was swept with {samplings[index]} for other classes, whose detections would go "
                    "with its frames; give those options again, or leave out --classes"
                )
            execute(_FORGET, [content_id, chunk])
        changes = new_coverage(() if resampled else tuple(old), scope)
        claims.append(Claim(changes[0][0], bool(old), resampled))
        for _, settings_id, ranges in changes:
            rows.append((content_id, chunk, settings_id, scope.sampling, ranges))
    *columns, sets = transposed(rows)
    digests = {ranges: hashlib.sha256(ranges.encode()).digest() for ranges in {*sets}}
    execute(_ADD_SETS, [[*digests.values()], [*digests]])
    set_ids = dict(execute(_SET_IDS, [[*digests.values()]]).fetchall())
    execute(_RECORD, [*columns, [set_ids[digests[ranges]] for ranges in sets]])
    return claims
