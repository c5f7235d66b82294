"""Stores a batch of a sweep's results in one transaction, with a fixed number of statements."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Array
from sightdb.errors import SightdbError
from sightdb.store.postgres.expressions import force_index_scans, raw
from sightdb.store.postgres.locks import lock_versions
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import contents, detections, files, kept_windows, marks
from sightdb.store.results.contents import Content
from sightdb.store.results.coverage import Scope, claim, within
from sightdb.store.results.files import WalkedFile
from sightdb.store.results.kept_windows import CachedWindows


class ScoredFrame(NamedTuple):
    time_s: float | None
    end_s: float | None
    size: tuple[int, int]
    """(width, height)"""
    found: Array
    """STORED_DETECTION records."""
    kept: Sequence[CachedWindows] = ()


class ScoredChunk(NamedTuple):
    """All frames of a chunk, as the versions in `scope` saw them."""

    content: Content
    chunk: int
    scope: Scope
    frames: list[ScoredFrame]


_OLD_FRAMES = f"""
    SELECT content_id, chunk, time_s, id
    FROM unnest(%b::int8[], %b::int[]) AS w(content_id, chunk) JOIN {SCHEMA}.frame USING (content_id, chunk)
"""
# A chunk's first frame may come after its start. Once all are in, the frame before stands for that time.
_CLOSE_GAPS = f"""
    UPDATE {SCHEMA}.frame r SET end_s = own.next_s FROM {SCHEMA}.content c, LATERAL (
        SELECT id, lead(time_s) OVER (ORDER BY time_s) AS next_s FROM {SCHEMA}.frame WHERE content_id = c.id
        AND cardinality(c.chunk_starts) = (
            SELECT count(DISTINCT chunk) FROM {SCHEMA}.coverage WHERE (content_id, sampling) = (c.id, %b))
    ) own WHERE c.id = %b AND r.id = own.id AND r.end_s < own.next_s
"""
_DROP_FRAMES = f"DELETE FROM {SCHEMA}.frame WHERE id = ANY(%b::int8[])"
_ADD_FRAMES = f"""
    WITH added AS (
        INSERT INTO {SCHEMA}.frame (content_id, chunk, time_s, end_s, width, height)
        SELECT * FROM unnest(%b::int8[], %b::int[], %b::float8[], %b::float8[], %b::int[], %b::int[])
        RETURNING content_id, chunk, time_s, id
    ), linked AS (
        INSERT INTO {SCHEMA}.file_frame (file_id, frame_id)
        SELECT f.id, added.id FROM added JOIN {SCHEMA}.file f USING (content_id)
    )
    TABLE added
"""


def write(
    connection: Connection,
    filed: Sequence[tuple[WalkedFile, Content]],
    scored: Sequence[ScoredChunk],
    label: int | None,
) -> tuple[int, int]:
    """Store distinct chunks in place of their classes' older detections, and point files at their contents.

    Returns how many frames and detections were written.
    """
    force_index_scans(connection)
    # What a crash loses, the next sweep does again.
    raw(connection).execute("SET LOCAL synchronous_commit = off")
    found = np.concatenate(
        [np.empty(0, detections.STORED_DETECTION), *(own.found for one in scored for own in one.frames)]
    )
    alive = lock_versions(connection, np.unique(found["version_id"]))
    ids = contents.upsert_and_lock(
        connection, [*(content for _, content in filed), *(one.content for one in scored)]
    )
    changes, frames, kept = Counter[int](), 0, np.isin(found["version_id"], alive)
    if scored:
        frame_ids, claimed = _replace_frames(
            connection, [ids[one.content.sha256] for one in scored], scored, changes
        )
        counts = np.array([len(own.found) for one in scored for own in one.frames], np.int64)
        for versions in set(claimed):
            own = np.repeat([other == versions for other in claimed], counts)
            kept[own] &= within(found["version_id"][own], versions)
        changes.update(detections.add(connection, np.repeat(frame_ids, counts)[kept], found[kept]))
        changes.update(marks.apply(connection, dict(zip(frame_ids.tolist(), claimed, strict=True))))
        every = zip(frame_ids.tolist(), (own for one in scored for own in one.frames), strict=True)
        kept_windows.add(
            connection, [(frame_id, own) for frame_id, frame in every if frame_id for own in frame.kept]
        )
        frames = sum(versions != "{}" for versions in claimed)
    files.record(connection, [(seen, ids[content.sha256]) for seen, content in filed], label)
    detections.update_tallies(connection, changes)
    return frames, int(kept.sum())


def _replace_frames(
    connection: Connection, content_ids: list[int], scored: Sequence[ScoredChunk], changes: Counter[int]
) -> tuple[Array, list[str]]:
    """For each frame in turn, its id and the versions to write, whose classes it now has no rows of."""
    execute = raw(connection).execute
    keys = [(own, one.chunk) for own, one in zip(content_ids, scored, strict=True)]
    claims = claim(connection, [(*key, one.scope) for key, one in zip(keys, scored, strict=True)])
    stored = defaultdict[tuple[int, int], dict[float | None, int]](dict)
    if older := [key for key, own in zip(keys, claims, strict=True) if own.had_frames]:
        for content_id, chunk, time_s, frame_id in execute(
            _OLD_FRAMES, [*map(list, zip(*older, strict=True))]
        ):
            stored[content_id, chunk][time_s] = frame_id
    stale = defaultdict[str | None, list[int]](list)
    new = []
    videos = dict[int, str | None]()
    for key, one, own in zip(keys, scored, claims, strict=True):
        stale[None if own.resampled else own.versions] += stored[key].values()
        if own.resampled or not own.had_frames:
            new += [(*key, frame.time_s, frame.end_s, *frame.size) for frame in one.frames]
            videos |= {key[0]: one.scope.sampling} if len(one.content.chunk_starts or ()) > 1 else {}
        elif own.versions != "{}" and stored[key].keys() != {frame.time_s for frame in one.frames}:
            raise SightdbError("two workers picked different frames of one video; run the sweep again")
    for versions, frame_ids in stale.items():
        if frame_ids:
            changes.update(detections.erase(connection, frame_ids, versions))
    if stale[None]:
        execute(_DROP_FRAMES, [stale[None]])
    if new:
        for content_id, chunk, time_s, frame_id in execute(_ADD_FRAMES, [*map(list, zip(*new, strict=True))]):
            stored[content_id, chunk][time_s] = frame_id
    for content_id, sampling in videos.items():
        execute(_CLOSE_GAPS, [sampling, content_id])
    frame_ids = [
        stored[key].get(own.time_s, 0) for key, one in zip(keys, scored, strict=True) for own in one.frames
    ]
    claimed = [own.versions for one, own in zip(scored, claims, strict=True) for _ in one.frames]
    return np.array(frame_ids, np.int64), claimed
