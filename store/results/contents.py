"""Stores contents: the distinct byte strings of files, keyed by SHA-256, and what has been scored of each."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.store.postgres.expressions import raw, transposed
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import detections
from sightdb.store.results.coverage import Scope


class Content(NamedTuple):
    """The bytes of a photo or video. Copies of a file share one content, and so its frames and detections."""

    sha256: bytes
    """If a sidecar turns the picture, its orientation follows as one more byte."""
    chunk_starts: list[float] | None
    """In seconds. None for a photo."""
    picture: bytes | None = None
    """A digest of what it shows, whatever its metadata. Marks belong to that."""
    shortfall: str | None = None
    """How much could be read of a video that is cut short."""
    plan_id: int | None = None
    id: int | None = None
    """Set if it was already stored when the sweep looked it up."""


class StoredContent(NamedTuple):
    """A stored content, and the work that has been done on it."""

    content: Content
    samplings: dict[int, str | None]
    """How the stored frames of each chunk were picked."""
    versions: dict[tuple[int, int], str]
    """For each chunk and settings id, the versions that have scored it."""

    def has_frames(self, chunk: int, scope: Scope) -> bool:
        """Return whether the chunk's frames are stored, and are those that the scope would sample."""
        return chunk in self.samplings and self.samplings[chunk] in (None, scope.sampling)

    def scored_by(self, chunk: int, scope: Scope) -> str:
        """Return the versions that have scored a chunk as the scope would."""
        return self.versions.get((chunk, scope.settings_id), "{}") if self.has_frames(chunk, scope) else "{}"


class PrunedError(Exception):
    """A content whose stored frames a sweep was counting on has been deleted since."""


_ADD = f"""
    INSERT INTO {SCHEMA}.content (sha256, chunk_starts, picture, shortfall, plan_id)
    SELECT sha256, starts::float8[], picture, shortfall, plan_id
    FROM unnest(%b::bytea[], %b::text[], %b::bytea[], %b::text[], %b::int[])
        AS new(sha256, starts, picture, shortfall, plan_id)
    ON CONFLICT DO NOTHING RETURNING sha256, id
"""
_LOCK = f"""
    SELECT sha256, id, plan_id FROM {SCHEMA}.content WHERE sha256 = ANY(%b) ORDER BY 1 FOR NO KEY UPDATE
"""
_REPLAN = f"""
    UPDATE {SCHEMA}.content c SET plan_id = new.plan_id
    FROM unnest(%b::int8[], %b::int[]) AS new(id, plan_id) WHERE c.id = new.id
"""
_FIND = f"""
    SELECT c.sha256, c.chunk_starts, c.picture, c.shortfall, c.plan_id, c.id,
           g.chunk, g.sampling, g.settings_id, s.versions::text
    FROM {SCHEMA}.content c
    LEFT JOIN {SCHEMA}.coverage g ON g.content_id = c.id
    LEFT JOIN {SCHEMA}.model_set s ON s.id = g.model_set_id
    WHERE c.sha256 = ANY(%b)
"""
_SAMPLED = f"""
    SELECT r.time_s FROM {SCHEMA}.content c
    LEFT JOIN {SCHEMA}.frame r ON (r.content_id, r.chunk) = (c.id, %(chunk)s)
    WHERE c.sha256 = %(sha256)s AND EXISTS (
        SELECT FROM {SCHEMA}.coverage g
        WHERE (g.content_id, g.chunk, g.sampling) = (c.id, %(chunk)s, %(sampling)s)
    ) ORDER BY 1
"""
_FRAMES_OF = f"""
    SELECT id, (SELECT count(*) FROM {SCHEMA}.detection WHERE frame_id = r.id)
    FROM {SCHEMA}.frame r WHERE content_id = ANY(%s::int8[])
"""
_DETACH = f"""
    UPDATE {SCHEMA}.file f SET content_id = NULL, stamp = NULL, error = %s, plan_id = c.plan_id
    FROM {SCHEMA}.content c WHERE c.id = f.content_id AND c.id = ANY(%s::int8[])
"""


def upsert_and_lock(connection: Connection, contents: Iterable[Content]) -> dict[bytes, int]:
    """Add or update contents, and return their ids. They stay locked until the transaction ends.

    Locks are always taken in one order. Raises PrunedError if a content with an `id` is gone.
    """
    execute, by_digest = raw(connection).execute, {content.sha256: content for content in contents}
    rows = []
    for sha256 in sorted(by_digest):
        _, starts, picture, shortfall, plan_id, _ = by_digest[sha256]
        rows.append((sha256, starts and "{" + ",".join(map(repr, starts)) + "}", picture, shortfall, plan_id))
    ids = dict(execute(_ADD, transposed(rows)).fetchall())
    if older := [sha256 for sha256 in by_digest if sha256 not in ids]:
        stored = execute(_LOCK, [older]).fetchall()
        ids |= {sha256: content_id for sha256, content_id, _ in stored}
        plans = {
            key: by_digest[sha256].plan_id for sha256, key, old in stored if by_digest[sha256].plan_id != old
        }
        if plans:
            execute(_REPLAN, [[*plans], [*plans.values()]])
    if any(content.id not in (None, ids[sha256]) for sha256, content in by_digest.items()):
        raise PrunedError
    return ids


def find(connection: Connection, digests: list[bytes]) -> dict[bytes, StoredContent]:
    """Return the stored contents that have these SHA-256 digests, by digest."""
    found = dict[bytes, StoredContent]()
    for *columns, chunk, sampling, settings_id, versions in raw(connection).execute(_FIND, [digests]):
        stored = found.setdefault(columns[0], StoredContent(Content(*columns), {}, {}))
        if versions:
            stored.samplings[chunk] = sampling
            stored.versions[chunk, settings_id] = versions
    return found


def sampled_times(connection: Connection, sha256: bytes, chunk: int, scope: Scope) -> list[float] | None:
    """Return the times of a chunk's stored frames, or None unless it was sampled as the scope would."""
    rows = raw(connection).execute(_SAMPLED, {"sha256": sha256, "chunk": chunk, "sampling": scope.sampling})
    times_s = [time_s for (time_s,) in rows]
    return [time_s for time_s in times_s if time_s is not None] if times_s else None


def delete(connection: Connection, content_ids: Sequence[int]) -> tuple[int, int]:
    """Delete contents while writers are stopped, and return how many frames and detections went with them.

    A file that holds one keeps its labels and its plan, and is read again by its next sweep.
    """
    execute, ids = raw(connection).execute, [*content_ids]
    frames = dict(execute(_FRAMES_OF, [ids]).fetchall())
    execute(_DETACH, ["it is waiting to be read again; run `sightdb index`", ids])
    changes = detections.erase(connection, [*frames])
    execute(f"DELETE FROM {SCHEMA}.content WHERE id = ANY(%s::int8[])", [ids])
    detections.update_tallies(connection, changes)
    return len(frames), sum(frames.values())
