"""Reads marks: the verdict on each of many objects, a class's marks page by page, and one mark's crop."""

import os
from collections.abc import Sequence

from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.result_lists import Results
from sightdb.results import ClassMark, Crop, Markable
from sightdb.store.catalog.classes import class_ids
from sightdb.store.catalog.names import folded
from sightdb.store.postgres.boxes import same_object
from sightdb.store.postgres.expressions import raw, transposed
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results.marks import IS_FIRST, MARKED_FRAMES, ON_FRAME, TRACK_MARKS

_MAX_ID = 2**63 - 1

# A track's boxes are looked at only if its video has a right mark of its class.
_VERDICTS = f"""
    SELECT CASE WHEN c.id IS NULL OR ff.id IS NULL THEN NULL
                WHEN t.id IS NOT NULL AND t.frame_id IS NULL THEN false
                ELSE coalesce(
        (SELECT m.is_right FROM {MARKED_FRAMES}
         WHERE r.id = ff.frame_id AND m.class_id = c.id AND {same_object("m", "o")}
         ORDER BY m.is_right LIMIT 1),
        CASE WHEN EXISTS (
            SELECT FROM {SCHEMA}.content b JOIN {SCHEMA}.mark m USING (picture)
            WHERE b.id = t.content_id AND m.class_id = t.class_id AND m.is_right OFFSET 0
        ) THEN (SELECT true FROM {TRACK_MARKS} AND k.track_id = t.id AND m.is_right LIMIT 1) END
    ) END
    FROM unnest(%b::int8[], %b::text[], %b::int8[], %b::float8[], %b::float8[], %b::float8[], %b::float8[])
        WITH ORDINALITY o(frame_id, name, track_id, x0, y0, x1, y1, n)
    LEFT JOIN {SCHEMA}.class c ON c.folded_name = o.name
    LEFT JOIN {SCHEMA}.file_frame ff ON ff.id = o.frame_id
    LEFT JOIN {SCHEMA}.file_track ft ON ft.id = o.track_id LEFT JOIN {SCHEMA}.track t ON t.id = ft.track_id
    ORDER BY o.n
"""
_OF_CLASS = f"""
    SELECT m.id, m.is_right, f.raw_path, CASE WHEN NOT f.missing THEN (
               SELECT ff.id FROM {SCHEMA}.frame r, {SCHEMA}.content b, {SCHEMA}.file_frame ff
               WHERE b.id = f.content_id AND {ON_FRAME} AND (ff.file_id, ff.frame_id) = (f.id, r.id) LIMIT 1
           ) END, m.time_s, m.x0, m.y0, m.x1, m.y1, m.marked_at, m.is_track
    FROM (
        SELECT * FROM {SCHEMA}.mark m WHERE class_id = %s AND id < %s AND {IS_FIRST} ORDER BY id DESC LIMIT %s
    ) m LEFT JOIN LATERAL (
        SELECT f.* FROM {SCHEMA}.content b JOIN {SCHEMA}.file f ON f.content_id = b.id
        WHERE b.picture = m.picture ORDER BY f.missing, f.path LIMIT 1
    ) f ON true ORDER BY 1 DESC
"""
_IS_OF = f"SELECT FROM {SCHEMA}.mark WHERE id = %s AND class_id = %s"
_CROP = f"""
    SELECT leader.crop, leader.crop_box FROM {SCHEMA}.mark m
    LEFT JOIN {SCHEMA}.mark leader ON leader.id = coalesce(m.leader_id, m.id) WHERE m.id = %s
"""


def verdicts(connection: Connection, objects: Sequence[Markable]) -> list[bool | None]:
    """Return whether each object is marked right or wrong, or None if it is neither or is unknown."""
    rows = [
        (_as_id(item.frame_id), _as_key(item.class_name), _as_id(item.track_id), *map(float, item.box))
        for item in objects
    ]
    return [verdict for (verdict,) in raw(connection).execute(_VERDICTS, transposed(rows))] if rows else []


def _as_id(value: int | None) -> int:
    """Return an id that Postgres takes. No row has the id 0."""
    return int(value) if value and 0 < value <= _MAX_ID else 0


def _as_key(name: str) -> str:
    """Return a folded name that Postgres takes. No class has the empty one."""
    return "" if "\0" in name else folded(name.strip()).encode(errors="replace").decode()


def of_class(connection: Connection, class_id: int, limit: int, after: int | None) -> Results[ClassMark]:
    """Return a class's marks, latest first, from below the id `after`. A track's marks count as one."""
    parameters = [class_id, _MAX_ID if after is None else after, limit]
    found = Results(of=ClassMark)
    for row in raw(connection).execute(_OF_CLASS, parameters, binary=True):
        mark_id, is_right, raw_path, frame_id, time_s, *box, marked_at, is_track = row
        path = raw_path and os.fsdecode(raw_path)
        found.append(ClassMark(mark_id, is_right, path, frame_id, time_s, (*box,), marked_at, is_track))
    return found


def is_of(connection: Connection, mark_id: int, name: str) -> bool:
    """Return whether a mark belongs to the class of that name."""
    return bool(raw(connection).execute(_IS_OF, [mark_id, *class_ids(connection, [name])]).rowcount)


def crop_of(connection: Connection, mark_id: int) -> Crop | None:
    """Return the crop that is kept with a mark, or with its track's best box, if there is one."""
    for jpeg, box in raw(connection).execute(_CROP, [mark_id], binary=True):
        return Crop(jpeg, box) if jpeg else None
    raise SightdbError(f"there is no mark {mark_id}")
