"""Contents: the bytes of files, known by their SHA-256, and what has been done with each."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.store.coverage import Scope
from sightdb.store.expressions import raw
from sightdb.store.schema import SCHEMA


class Content(NamedTuple):
    sha256: bytes
    chunk_starts: list[float] | None
    """In seconds. None for a photo."""


_ADD = f"""
    INSERT INTO {SCHEMA}.content (sha256, chunk_starts)
    SELECT sha256, starts::float8[] FROM unnest(%b::bytea[], %b::text[]) AS new(sha256, starts)
    ON CONFLICT DO NOTHING RETURNING sha256, id
"""
_LOCK = f"SELECT sha256, id FROM {SCHEMA}.content WHERE sha256 = ANY(%b) ORDER BY 1 FOR NO KEY UPDATE"
_KNOWN = f"""
    SELECT c.sha256, c.chunk_starts, g.chunk, s.versions::text
    FROM {SCHEMA}.content c
    LEFT JOIN {SCHEMA}.coverage g
        ON g.content_id = c.id AND g.settings_id = %s AND coalesce(g.sampling = %s, true)
    LEFT JOIN {SCHEMA}.model_set s ON s.id = g.model_set_id
    WHERE c.sha256 = ANY(%b)
"""
_SAMPLED = f"""
    SELECT r.time_s FROM {SCHEMA}.content c JOIN {SCHEMA}.frame r ON r.content_id = c.id
    WHERE c.sha256 = %(sha256)s AND r.chunk = %(chunk)s AND EXISTS (
        SELECT FROM {SCHEMA}.coverage g
        WHERE (g.content_id, g.chunk, g.sampling) = (c.id, r.chunk, %(sampling)s)
    ) ORDER BY 1
"""


def hold(connection: Connection, contents: Iterable[Content]) -> dict[bytes, int]:
    """Their ids. They are added if need be, and locked until the transaction ends, always in one order."""
    starts = {
        own.sha256: own.chunk_starts and "{" + ",".join(map(repr, own.chunk_starts)) + "}" for own in contents
    }
    digests = sorted(starts)
    ids = dict(raw(connection).execute(_ADD, [digests, [starts[own] for own in digests]]).fetchall())
    if older := [own for own in digests if own not in ids]:
        ids |= raw(connection).execute(_LOCK, [older]).fetchall()
    return ids


def known(
    connection: Connection, digests: list[bytes], scope: Scope
) -> dict[bytes, tuple[Content, dict[int, str]]]:
    """Those that are stored, each with the versions that have seen each of its chunks as the scope would."""
    found = dict[bytes, tuple[Content, dict[int, str]]]()
    for sha256, starts, chunk, seen in raw(connection).execute(
        _KNOWN, [scope.settings_id, scope.sampling, digests]
    ):
        found.setdefault(sha256, (Content(sha256, starts), {}))[1].update({chunk: seen} if seen else {})
    return found


def sampled_times(connection: Connection, sha256: bytes, chunk: int, scope: Scope) -> list[float]:
    """Of a video's stored frames, if they were picked as the scope would pick them."""
    rows = raw(connection).execute(_SAMPLED, {"sha256": sha256, "chunk": chunk, "sampling": scope.sampling})
    return [time_s for (time_s,) in rows]
