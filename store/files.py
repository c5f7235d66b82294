"""The files that sweeps have met, and what became of each."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Text, and_, cast, delete, func, literal, select, update
from sqlalchemy.dialects.postgresql import INT4MULTIRANGE, insert

from sightdb.store.catalog import is_in
from sightdb.store.coverage import Scope, intern
from sightdb.store.names import as_text
from sightdb.store.schema import collection, coverage, file, file_frame, frame, model_set

DEFAULT_COLLECTION = "default"


class Seen(NamedTuple):
    """A file as the walk found it."""

    path: str
    stamp: str | None
    """Changes whenever the file may have; None has it read again by every sweep."""


def settle_unchanged(
    connection: Connection, files: Sequence[Seen], scope: Scope, collection_id: int | None
) -> dict[str, bool]:
    """The paths that need no work, each with whether it is unreadable. They get their label and are found."""
    versions = cast(cast(scope.versions, Text), INT4MULTIRANGE)
    covered = select(coverage).join(model_set).where(coverage.c.content_id == file.c.content_id)
    covered = covered.where(
        coverage.c.settings_id == scope.settings_id, model_set.c.versions.contains(versions)
    )
    stamps = {os.fsencode(seen.path): seen.stamp for seen in files if seen.stamp}
    query = select(*file.c["id", "raw_path", "stamp", "missing", "collection_id", "error"])
    rows = connection.execute(
        query.where(is_in(file.c.raw_path, [*stamps]), file.c.error.is_not(None) | covered.exists())
    )
    unchanged = [row for row in rows if row.stamp == stamps[row.raw_path]]
    if stale := [
        row.id for row in unchanged if row.missing or collection_id not in (None, row.collection_id)
    ]:
        label = collection_id or file.c.collection_id
        connection.execute(
            update(file).where(is_in(file.c.id, stale)).values(missing=False, collection_id=label)
        )
    return {os.fsdecode(row.raw_path): row.error is not None for row in unchanged}


def record(connection: Connection, seen: Seen, collection_id: int | None, outcome: int | str) -> None:
    """Point a file at a content id and its frames, or at the cause of its failure.

    Without a `collection_id`, a known file keeps its label.
    """
    content_id, error = (None, as_text(outcome)) if isinstance(outcome, str) else (outcome, None)
    state = {
        "stamp": seen.stamp,
        "content_id": content_id,
        "error": error,
        "missing": False,
        "indexed_at": func.now(),
    }
    label = {"collection_id": collection_id or intern(connection, collection, name=DEFAULT_COLLECTION)}
    row = insert(file).values(raw_path=os.fsencode(seen.path), path=as_text(seen.path), **label, **state)
    row = row.on_conflict_do_update(
        index_elements=["raw_path"], set_=state | label if collection_id else state
    )
    file_id = connection.execute(row.returning(file.c.id)).scalar_one()
    own = select(frame.c.id).where(frame.c.content_id == content_id)
    connection.execute(
        delete(file_frame).where(file_frame.c.file_id == file_id, file_frame.c.frame_id.not_in(own))
    )
    links = insert(file_frame).from_select(["frame_id", "file_id"], own.add_columns(literal(file_id)))
    connection.execute(links.on_conflict_do_nothing())


def present_under(connection: Connection, folder: str) -> Iterator[list[str]]:
    """Batches of the recorded paths below a folder that are not marked missing."""
    prefix = os.fsencode(os.path.join(folder, ""))
    after, beyond = prefix, prefix[:-1] + b"0"  # "0" follows "/".
    while True:
        below = and_(file.c.raw_path > after, file.c.raw_path < beyond, ~file.c.missing)
        batch = connection.scalars(
            select(file.c.raw_path).where(below).order_by(file.c.raw_path).limit(5000)
        ).all()
        if not batch:
            return
        yield [os.fsdecode(path) for path in batch]
        after = batch[-1]


def mark_missing(connection: Connection, paths: Sequence[str]) -> None:
    raw = [os.fsencode(path) for path in paths]
    connection.execute(update(file).where(is_in(file.c.raw_path, raw)).values(missing=True))
