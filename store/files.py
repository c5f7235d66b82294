"""The files that sweeps have met, and what became of each."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, and_, delete, func, literal, select, update
from sqlalchemy.dialects.postgresql import insert

from sightdb.store.coverage import Scope
from sightdb.store.expressions import intern, is_in, multirange
from sightdb.store.schema import collection, coverage, file, file_frame, frame, model_set, sweep
from sightdb.text import as_text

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
    versions = multirange(scope.versions)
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
    content_id, error = (
        (None, as_text(outcome).replace("\0", "")) if isinstance(outcome, str) else (outcome, None)
    )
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


def still_holds(connection: Connection, seen: Seen) -> bool:
    """Whether a file was indexed, and nothing shows that it has changed since."""
    known = select(file.c.stamp).where(file.c.raw_path == os.fsencode(seen.path), file.c.error.is_(None))
    return any(seen.stamp in (None, stamp) for stamp in connection.scalars(known))


def older_copies(connection: Connection, sweep_id: int) -> list[str]:
    """The paths that were indexed before a sweep began, and hold the same bytes as one indexed since."""
    began, newer = select(sweep.c.started_at).where(sweep.c.id == sweep_id).scalar_subquery(), file.alias()
    same_bytes = file.c.content_id.in_(select(newer.c.content_id).where(newer.c.indexed_at >= began))
    paths = connection.scalars(
        select(file.c.raw_path).where(same_bytes, file.c.indexed_at < began, ~file.c.missing)
    )
    return [os.fsdecode(path) for path in paths]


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
