"""Stores a batch of a sweep's results in one transaction, with a fixed number of statements."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Records
from sightdb.errors import SightdbError
from sightdb.store.postgres.expressions import force_index_scans, raw, transposed
from sightdb.store.postgres.locks import lock_versions
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import contents, detections, files, kept_windows, marks
from sightdb.store.results.contents import Content
from sightdb.store.results.coverage import Scope, claim, is_complete, within
from sightdb.store.results.files import WalkedFile
from sightdb.store.results.kept_windows import CachedWindows
from sightdb.store.results.tracks import frames as video_frames
from sightdb.store.results.tracks import linking
from sightdb.store.results.tracks.frames import VideoFrame


class ScoredFrame(NamedTuple):
    """A frame with its detections, and any windows to cache."""

    time_s: float | None
    end_s: float | None
    size: tuple[int, int]
    """(width, height)"""
    found: Records
    """STORED_DETECTION records."""
    kept: Sequence[CachedWindows] = ()
    video: VideoFrame | None = None
    """Stored only with a frame that is new."""


class ScoredChunk(NamedTuple):
    """All frames of a chunk, as the versions in `scope` scored them."""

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
    UPDATE {SCHEMA}.frame r SET end_s = gap.next_s FROM {SCHEMA}.content c, LATERAL (
        SELECT id, lead(time_s) OVER (ORDER BY time_s) AS next_s FROM {SCHEMA}.frame WHERE content_id = c.id
        AND cardinality(c.chunk_starts) = (
            SELECT count(DISTINCT chunk) FROM {SCHEMA}.coverage WHERE (content_id, sampling) = (c.id, %b))
    ) gap WHERE c.id = %b AND r.id = gap.id AND r.end_s < gap.next_s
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
    file_contents: Sequence[tuple[WalkedFile, Content]],
    chunks: Sequence[ScoredChunk],
    collection_id: int | None,
) -> tuple[int, int]:
    """Store distinct chunks in place of their classes' older detections, and point files at their contents.

    A video's tracks are linked together with its last chunk. Return how many frames and detections were
    written.
    """
    force_index_scans(connection)
    # What a crash loses, the next sweep does again.
    raw(connection).execute("SET LOCAL synchronous_commit = off")
    frames = [frame for chunk in chunks for frame in chunk.frames]
    found = [np.empty(0, detections.STORED_DETECTION), *(frame.found for frame in frames)]
    records = np.concatenate(found, dtype=detections.STORED_DETECTION)
    version_ids = records["version_id"]
    is_written = np.isin(version_ids, lock_versions(connection, np.unique(version_ids)))
    involved = [content for _, content in file_contents] + [chunk.content for chunk in chunks]
    ids = contents.upsert_and_lock(connection, involved)
    tally_changes, claimed = Counter[int](), list[str]()
    if chunks:
        frame_ids, claimed = _replace_frames(connection, ids, chunks, tally_changes)
        counts = np.array([len(frame.found) for frame in frames], np.int64)
        for versions in set(claimed):
            in_claim = np.repeat([other == versions for other in claimed], counts)
            is_written[in_claim] &= within(version_ids[in_claim], versions)
        owners = np.repeat(np.array(frame_ids, np.int64), counts)
        tally_changes.update(detections.add(connection, owners[is_written], records[is_written]))
        tally_changes.update(marks.apply(connection, dict(zip(frame_ids, claimed, strict=True))))
        stored = [(frame_id, frame) for frame_id, frame in zip(frame_ids, frames, strict=True) if frame_id]
        kept_windows.add(connection, [(key, windows) for key, frame in stored for windows in frame.kept])
    files.record(connection, [(file, ids[content.sha256]) for file, content in file_contents], collection_id)
    videos = {(ids[chunk.content.sha256], chunk.scope) for chunk in chunks if chunk.content.chunk_starts}
    for video_id, scope in videos:
        if is_complete(connection, video_id, scope):
            linking.link(connection, video_id)
    for video_id in {ids[content.sha256] for _, content in file_contents if content.chunk_starts}:
        linking.share_with_files(connection, video_id)
    detections.update_tallies(connection, tally_changes)
    return sum(versions != "{}" for versions in claimed), int(is_written.sum())


def _replace_frames(
    connection: Connection, ids: dict[bytes, int], chunks: Sequence[ScoredChunk], tally_changes: Counter[int]
) -> tuple[list[int], list[str]]:
    """Store new frames and erase outdated detections. Return each frame's id, and its versions to write."""
    execute = raw(connection).execute
    keys = [(ids[chunk.content.sha256], chunk.chunk) for chunk in chunks]
    claims = claim(connection, [(*key, chunk.scope) for key, chunk in zip(keys, chunks, strict=True)])
    stored = defaultdict[tuple[int, int], dict[float | None, int]](dict)
    if older := [key for key, granted in zip(keys, claims, strict=True) if granted.had_frames]:
        for content_id, number, time_s, frame_id in execute(_OLD_FRAMES, transposed(older)):
            stored[content_id, number][time_s] = frame_id
    stale = defaultdict[str | None, list[int]](list)  # Frame ids by the versions to erase, or None for all.
    new_frames, new_video_frames, long_videos = [], [], {}
    for key, chunk, granted in zip(keys, chunks, claims, strict=True):
        stale[None if granted.resampled else granted.versions] += stored[key].values()
        is_new = granted.resampled or not granted.had_frames
        if chunk.content.chunk_starts:
            linking.discard(connection, key[0], None if is_new else granted.versions)
        if is_new:
            new_frames += [(*key, frame.time_s, frame.end_s, *frame.size) for frame in chunk.frames]
            new_video_frames += [(key, frame.time_s, frame.video) for frame in chunk.frames if frame.video]
            if len(chunk.content.chunk_starts or ()) > 1:
                long_videos[key[0]] = chunk.scope.sampling
        elif granted.versions != "{}" and stored[key].keys() != {frame.time_s for frame in chunk.frames}:
            raise SightdbError("two workers picked different frames of one video; run the sweep again")
    for versions, frame_ids in stale.items():
        if frame_ids:
            tally_changes.update(detections.erase(connection, frame_ids, versions))
    if stale[None]:
        execute(_DROP_FRAMES, [stale[None]])
    if new_frames:
        for content_id, number, time_s, frame_id in execute(_ADD_FRAMES, transposed(new_frames)):
            stored[content_id, number][time_s] = frame_id
    video_frames.add(connection, [(stored[key][time_s], video) for key, time_s, video in new_video_frames])
    for content_id, sampling in long_videos.items():
        execute(_CLOSE_GAPS, [sampling, content_id])
    frame_ids, claimed = [], []
    for key, chunk, granted in zip(keys, chunks, claims, strict=True):
        frame_ids += [stored[key].get(frame.time_s, 0) for frame in chunk.frames]
        claimed += [granted.versions] * len(chunk.frames)
    return frame_ids, claimed
