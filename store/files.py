"""The files that sweeps have met, and what became of each."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select, update

from sightdb.store.database import Database
from sightdb.store.expressions import intern, is_in, raw
from sightdb.store.locks import stop_writers
from sightdb.store.schema import SCHEMA, collection, file
from sightdb.text import as_text

DEFAULT_COLLECTION = "default"

ABSENT = "absent"
"""The stamp of a file that was named, and is not there."""


class Seen(NamedTuple):
    """A file as the walk found it."""

    path: str
    stamp: str | None
    """Changes whenever the file may have; None has it read again by every sweep."""
    metadata: str | None = None
    """A manifest's other columns, as a JSON object."""
    sha256: bytes | None = None
    """If it was read before, with the same stamp."""


_RECORD = f"""
    INSERT INTO {SCHEMA}.file AS f (raw_path, path, stamp, metadata, content_id, error, collection_id)
    SELECT raw_path, path, stamp, metadata::jsonb, content_id, error, %b
    FROM unnest(%b::bytea[], %b::text[], %b::text[], %b::text[], %b::int8[], %b::text[])
        AS new(raw_path, path, stamp, metadata, content_id, error)
    ORDER BY 1
    ON CONFLICT (raw_path) DO UPDATE SET
        stamp = excluded.stamp, content_id = excluded.content_id, error = excluded.error, missing = false,
        metadata = coalesce(f.metadata || excluded.metadata, f.metadata, excluded.metadata),
        collection_id = coalesce(%b, f.collection_id), indexed_at = now()
    RETURNING id
"""
_RELINK = f"""
    WITH stale AS (
        DELETE FROM {SCHEMA}.file_frame ff WHERE ff.file_id = ANY(%(files)b::int8[])
        AND (SELECT content_id FROM {SCHEMA}.file WHERE id = ff.file_id)
            IS DISTINCT FROM (SELECT content_id FROM {SCHEMA}.frame WHERE id = ff.frame_id)
    )
    INSERT INTO {SCHEMA}.file_frame (file_id, frame_id)
    SELECT f.id, r.id FROM {SCHEMA}.file f JOIN {SCHEMA}.frame r USING (content_id)
    WHERE f.id = ANY(%(files)b::int8[]) ON CONFLICT DO NOTHING
"""
_WHOLE = f"""
    SELECT stamp FROM {SCHEMA}.file
    WHERE raw_path = %s AND error IS NULL AND EXISTS (SELECT FROM public.files WHERE path = %s AND complete)
"""


def record(connection: Connection, outcomes: Sequence[tuple[Seen, int | str]], label: int | None) -> None:
    """Point distinct files at a content id and its frames, or at the cause of their failure.

    Without a collection's id as `label`, a known file keeps its own.
    """
    rows = [
        (os.fsencode(seen.path), as_text(seen.path), seen.stamp, seen.metadata)
        + ((None, as_text(outcome).replace("\0", "")) if isinstance(outcome, str) else (outcome, None))
        for seen, outcome in outcomes
    ]
    if rows:
        first = label or intern(connection, collection, name=DEFAULT_COLLECTION)
        ids = raw(connection).execute(_RECORD, [first, *map(list, zip(*rows, strict=True)), label])
        relink(connection, [own for (own,) in ids])


def relink(connection: Connection, file_ids: list[int]) -> None:
    """Tie files to the frames of their content, and to no others."""
    raw(connection).execute(_RELINK, {"files": file_ids})


def still_holds(connection: Connection, seen: Seen) -> bool:
    """Whether all of a file was indexed, and nothing shows that it has changed since."""
    stamps = raw(connection).execute(_WHOLE, [os.fsencode(seen.path), as_text(seen.path)])
    return any(seen.stamp in (None, ABSENT, stamp) for (stamp,) in stamps)


def mark_missing(connection: Connection, paths: Sequence[str]) -> None:
    stop_writers(connection)
    known = is_in(file.c.raw_path, [*map(os.fsencode, paths)])
    connection.execute(update(file).where(known).values(missing=True))


def known_paths(database: Database) -> Iterator[str]:
    """Of the files that are not missing."""
    after = b""
    query = select(file.c.raw_path).where(~file.c.missing).order_by(file.c.raw_path).limit(5000)
    while True:
        with database.transaction() as connection:
            paths = connection.scalars(query.where(file.c.raw_path > after)).all()
        if not paths:
            return
        yield from map(os.fsdecode, paths)
        after = paths[-1]
