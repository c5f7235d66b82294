"""The files that sweeps have met, and what became of each."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from sightdb.store.postgres.database import Database
from sightdb.store.postgres.expressions import intern, raw
from sightdb.store.postgres.schema import SCHEMA, collection, file
from sightdb.text import as_text, escape_undecodable

DEFAULT_COLLECTION = "default"

ABSENT = "absent"
"""The stamp of a file that was named, and is not there."""


class WalkedFile(NamedTuple):
    """A file as the walk found it."""

    path: str
    stamp: str | None
    """Changes whenever the file may have; None has it read again by every sweep."""
    metadata: str | None = None
    """A manifest's other columns, as a JSON object."""
    sha256: bytes | None = None
    """If it was read before, with the same stamp."""
    plan_id: int | None = None
    """Of what its path held when it was last swept."""
    manifest_id: int | None = None
    """Of the manifest that has a row for it."""


class StoredFile(NamedTuple):
    path: str
    id: int
    stamp: str | None
    missing: bool
    dropped: bool
    """Whether it is missing only because no source holds it any more."""


# A new file may have been moved here if another shows the same picture, or if it failed and so shows none.
_RECORD = f"""
    INSERT INTO {SCHEMA}.file AS f
        (raw_path, path, stamp, metadata, content_id, error, plan_id, collection_id, may_inherit)
    SELECT raw_path, path, stamp, metadata::jsonb, content_id, error, plan_id, %b,
           content_id IS NULL OR EXISTS (SELECT FROM {SCHEMA}.file WHERE content_id = new.content_id)
               OR EXISTS (
               SELECT FROM {SCHEMA}.content c JOIN {SCHEMA}.content other USING (picture)
               WHERE c.id = new.content_id AND other.id <> c.id)
    FROM unnest(%b::bytea[], %b::text[], %b::text[], %b::text[], %b::int8[], %b::text[], %b::int[])
        AS new(raw_path, path, stamp, metadata, content_id, error, plan_id)
    ORDER BY 1
    ON CONFLICT (raw_path) DO UPDATE SET
        stamp = excluded.stamp, content_id = excluded.content_id, error = excluded.error,
        plan_id = excluded.plan_id, missing = false, dropped = false,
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
    SELECT stamp FROM {SCHEMA}.file f JOIN {SCHEMA}.content c ON c.id = f.content_id
    WHERE raw_path = %s AND coalesce(cardinality(c.chunk_starts), 1)
        = (SELECT count(DISTINCT chunk) FROM {SCHEMA}.coverage WHERE content_id = c.id)
"""


def record(
    connection: Connection, outcomes: Sequence[tuple[WalkedFile, int | str]], label: int | None
) -> None:
    """Point distinct files at a content id and its frames, or at the cause of their failure.

    Without a collection's id as `label`, a known file keeps its own.
    """
    rows = [
        (os.fsencode(seen.path), as_text(seen.path), seen.stamp, seen.metadata)
        + (
            (None, escape_undecodable(outcome).replace("\0", ""), seen.plan_id)
            if isinstance(outcome, str)
            else (outcome, None, None)
        )
        for seen, outcome in outcomes
    ]
    if rows:
        first = label or intern(connection, collection, name=DEFAULT_COLLECTION)
        ids = raw(connection).execute(_RECORD, [first, *map(list, zip(*rows, strict=True)), label])
        relink(connection, [own for (own,) in ids])


def relink(connection: Connection, file_ids: list[int]) -> None:
    """Tie files to the frames of their content, and to no others."""
    raw(connection).execute(_RELINK, {"files": file_ids})


def is_fully_indexed(connection: Connection, seen: WalkedFile) -> bool:
    """Whether all of a file was indexed, and nothing shows that it has changed since."""
    stamps = raw(connection).execute(_WHOLE, [os.fsencode(seen.path)])
    return any(seen.stamp in (None, ABSENT, stamp) for (stamp,) in stamps)


def known_files(database: Database, only_missing: bool = False) -> Iterator[StoredFile]:
    """Yield the files in order of their paths, without holding a transaction open."""
    after, columns = b"", file.c["raw_path", *StoredFile._fields[1:]]
    query = select(*columns).where(*[file.c.missing] * only_missing).order_by(file.c.raw_path).limit(5000)
    while True:
        with database.transaction() as connection:
            rows = connection.execute(query.where(file.c.raw_path > after)).all()
        if not rows:
            return
        yield from (StoredFile(os.fsdecode(path), *rest) for path, *rest in rows)
        after = rows[-1].raw_path
