"""Stores the neural engine's description of each frame: its views, and up to a cap its windows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, text
from sqlalchemy.dialects.postgresql import insert

from sightdb.detect.interface import Description
from sightdb.results import KeptWindows
from sightdb.store.postgres.expressions import raw, transposed
from sightdb.store.postgres.schema import SCHEMA, cap

DEFAULT_CAP_BYTES = 20 * 10**9
_PAGE_OVERHEAD = 1.05


class CachedWindows(NamedTuple):
    """One frame's description, as one checkpoint computed it at one working size."""

    checkpoint_id: int
    max_pixels: int
    description: Description


class CachedFrame(NamedTuple):
    """A stored frame with its cached windows."""

    time_s: float | None
    size: tuple[int, int]
    descriptions: dict[int, Description]
    """By checkpoint id."""


# The table does not shrink when rows go, but their room is used again. So near the cap, rows are counted.
_USAGE = f"""
    SELECT CASE WHEN size < cap THEN size ELSE least(size, (
        SELECT coalesce(sum(octet_length(windows)) * {_PAGE_OVERHEAD}, 0)::int8 FROM {SCHEMA}.kept_windows
    )) END, cap
    FROM pg_total_relation_size('{SCHEMA}.kept_windows') size,
         coalesce((SELECT bytes FROM {SCHEMA}.cap WHERE name = 'kept windows'), {DEFAULT_CAP_BYTES}) cap
"""
_DROP_STALE = f"""
    DELETE FROM {SCHEMA}.kept_windows k
        USING unnest(%b::int8[], %b::int[], %b::int[]) AS new(frame_id, id, pixels)
    WHERE k.frame_id = new.frame_id AND k.checkpoint_id = new.id AND k.max_pixels <> new.pixels
"""
_ADD = f"INSERT INTO {SCHEMA}.kept_windows VALUES (%b, %b, %b, %b) ON CONFLICT DO NOTHING"
_ADD_VIEWS = f"""
    INSERT INTO {SCHEMA}.frame_views AS old (frame_id, checkpoint_id, views)
    SELECT * FROM unnest(%b::int8[], %b::int[], %b::bytea[])
    ON CONFLICT (frame_id, checkpoint_id) DO UPDATE SET views = excluded.views
    WHERE old.views <> excluded.views
"""
_LOAD = f"""
    SELECT w.n - 1, r.time_s, r.width, r.height, k.checkpoint_id, k.windows, coalesce(v.views, '')
    FROM unnest(%b::bytea[], %b::int[]) WITH ORDINALITY AS w(sha256, chunk, n)
    JOIN {SCHEMA}.content c USING (sha256) JOIN {SCHEMA}.frame r ON (r.content_id, r.chunk) = (c.id, w.chunk)
    LEFT JOIN {SCHEMA}.kept_windows k
        ON k.frame_id = r.id AND k.checkpoint_id + 0 = ANY(%b::int[]) AND k.max_pixels = %b
    LEFT JOIN {SCHEMA}.frame_views v ON (v.frame_id, v.checkpoint_id) = (k.frame_id, k.checkpoint_id)
"""


def usage(connection: Connection) -> KeptWindows:
    """Return the disk space that the cache takes, and its cap."""
    (row,) = raw(connection).execute(_USAGE)
    return KeptWindows(*row)


def set_cap(connection: Connection, cap_bytes: int) -> None:
    """Set the disk space that the cache may take."""
    row = insert(cap).values(name="kept windows", bytes=cap_bytes)
    connection.execute(row.on_conflict_do_update(index_elements=["name"], set_={"bytes": cap_bytes}))


def clear(connection: Connection) -> None:
    """Delete all cached windows."""
    connection.execute(text(f"TRUNCATE {SCHEMA}.kept_windows"))


def add(connection: Connection, rows: Sequence[tuple[int, CachedWindows]]) -> None:
    """Store the views of (frame id, description) pairs, and as many windows as fit.

    Concurrent workers may pass the cap by a batch each.
    """
    if not rows:
        return
    keys = [(frame_id, new.checkpoint_id, new.max_pixels) for frame_id, new in rows]
    raw(connection).execute(_DROP_STALE, transposed(keys))
    used, descriptions = usage(connection), [new.description for _, new in rows]
    fitting = max(0, used.cap_bytes - used.bytes) // max(len(new.windows) for new in descriptions)
    pairs = [*zip(keys, descriptions, strict=True)]
    raw(connection).cursor().executemany(_ADD, [(*key, new.windows) for key, new in pairs[:fitting]])
    if views := [(*key[:2], new.views) for key, new in pairs if new.views]:
        raw(connection).execute(_ADD_VIEWS, transposed(views))


def load(
    connection: Connection, chunks: Sequence[tuple[bytes, int]], checkpoint_ids: list[int], max_pixels: int
) -> Iterator[tuple[int, list[CachedFrame]]]:
    """Yield the index and the frames of each chunk whose frames all have those checkpoints' windows.

    A chunk is given as its content's SHA-256 and its number. One in which nothing happens may have no frames.
    """
    found = {index: dict[float | None, CachedFrame]() for index in range(len(chunks))}
    parameters = [[sha256 for sha256, _ in chunks], [number for _, number in chunks]]
    rows = raw(connection).execute(_LOAD, [*parameters, checkpoint_ids, max_pixels], binary=True)
    for index, time_s, width, height, checkpoint_id, windows, views in rows:
        frame = found[index].setdefault(time_s, CachedFrame(time_s, (width, height), {}))
        if windows:
            frame.descriptions[checkpoint_id] = Description(windows, views)
    for index, frames in found.items():
        if all(len(frame.descriptions) == len(checkpoint_ids) for frame in frames.values()):
            yield index, [*frames.values()]
