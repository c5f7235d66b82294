"""Records the files that sweeps have visited, each with its content or the cause of its failure."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from sightdb.store.postgres.database import Database
from sightdb.store.postgres.expressions import intern, raw, transposed
from sightdb.store.postgres.schema import SCHEMA, collection, file
from sightdb.store.results.dates import listed_date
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
    """Set if it was read before, with the same stamp."""
    plan_id: int | None = None
    """The plan with which its path was last swept."""
    manifest_id: int | None = None
    """The manifest that lists it, if any."""
    recorded_at: datetime | None = None
    """When it was taken, by its own metadata. It is set once the file has been read."""


class StoredFile(NamedTuple):
    """A row of the table `file`."""

    path: str
    id: int
    stamp: str | None
    missing: bool
    dropped: bool
    """Whether it is missing only because no source holds it any more."""


# A new file may have been moved here if another shows the same picture, or if it failed and so shows none.
_RECORD = f"""
    INSERT INTO {SCHEMA}.file AS f
        (raw_path, path, stamp, metadata, listed_at, recorded_at, content_id, error, plan_id, collection_id,
         may_inherit)
    SELECT raw_path, path, stamp, metadata::jsonb, listed_at, recorded_at, content_id, error, plan_id, %b,
           content_id IS NULL OR EXISTS (SELECT FROM {SCHEMA}.file WHERE content_id = new.content_id)
               OR EXISTS (
               SELECT FROM {SCHEMA}.content c JOIN {SCHEMA}.content other USING (picture)
               WHERE c.id = new.content_id AND other.id <> c.id)
    FROM unnest(%b::bytea[], %b::text[], %b::text[], %b::text[], %b::timestamp[], %b::timestamp[],
                %b::int8[], %b::text[], %b::int[])
        AS new(raw_path, path, stamp, metadata, listed_at, recorded_at, content_id, error, plan_id)
    ORDER BY 1
    ON CONFLICT (raw_path) DO UPDATE SET
        stamp = excluded.stamp, content_id = excluded.content_id, error = excluded.error,
        plan_id = excluded.plan_id, missing = false, dropped = false,
        metadata = coalesce(f.metadata || excluded.metadata, f.metadata, excluded.metadata),
        listed_at = coalesce(excluded.listed_at, f.listed_at), recorded_at = excluded.recorded_at,
        undated = f.undated AND f.metadata IS NOT NULL,  -- Its stored columns may still hold a date.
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
_STAMP_IF_COMPLETE = f"""
    SELECT stamp FROM {SCHEMA}.file f JOIN {SCHEMA}.content c ON c.id = f.content_id
    WHERE raw_path = %s AND coalesce(cardinality(c.chunk_starts), 1)
        = (SELECT count(DISTINCT chunk) FROM {SCHEMA}.coverage WHERE content_id = c.id)
"""


def record(
    connection: Connection, outcomes: Sequence[tuple[WalkedFile, int | str]], collection_id: int | None
) -> None:
    """Point distinct files at a content id and its frames, or at the cause of their failure.

    If `collection_id` is None, a known file stays in its collection.
    """
    rows = list[tuple[object, ...]]()
    for walked, outcome in outcomes:
        columns = os.fsencode(walked.path), as_text(walked.path), walked.stamp, walked.metadata
        dates = listed_date(walked.metadata), walked.recorded_at
        if isinstance(outcome, str):
            rows.append(
                (*columns, *dates, None, escape_undecodable(outcome).replace("\0", ""), walked.plan_id)
            )
        else:
            rows.append((*columns, *dates, outcome, None, None))
    if rows:
        for_new_files = collection_id or intern(connection, collection, name=DEFAULT_COLLECTION)
        ids = raw(connection).execute(_RECORD, [for_new_files, *transposed(rows), collection_id])
        relink(connection, [file_id for (file_id,) in ids])


def relink(connection: Connection, file_ids: list[int]) -> None:
    """Tie files to the frames of their content, and to no others."""
    raw(connection).execute(_RELINK, {"files": file_ids})


def is_fully_indexed(connection: Connection, walked: WalkedFile) -> bool:
    """Return whether all of a file was indexed, and nothing shows that it has changed since."""
    stamps = raw(connection).execute(_STAMP_IF_COMPLETE, [os.fsencode(walked.path)])
    return any(walked.stamp in (None, ABSENT, stamp) for (stamp,) in stamps)


def known_files(database: Database, only_missing: bool = False) -> Iterator[StoredFile]:
    """Yield the files in order of their paths, without holding a transaction open."""
    after, columns = b"", file.c["raw_path", *StoredFile._fields[1:]]
    query = select(*columns).order_by(file.c.raw_path).limit(5000)
    if only_missing:
        query = query.where(file.c.missing)
    while True:
        with database.transaction() as connection:
            rows = connection.execute(query.where(file.c.raw_path > after)).all()
        if not rows:
            return
        yield from (StoredFile(os.fsdecode(path), *rest) for path, *rest in rows)
        after = rows[-1].raw_path
