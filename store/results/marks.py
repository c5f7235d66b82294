"""Stores users' right and wrong marks on boxes. A detection that is marked wrong is hidden from searches."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.results import Box, Mark
from sightdb.store.postgres.boxes import same_box, same_object
from sightdb.store.postgres.expressions import int_array, raw
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import detections
from sightdb.store.results.coverage import within
from sightdb.store.results.tracks import summaries
from sightdb.store.results.tracks.listing import TRACKS_OF_FILES, require_tracks

# Whether the mark `m` is on the frame `r`, of the content `b`.
ON_FRAME = """
    m.picture = b.picture AND b.id = r.content_id
    AND (m.time_s IS NULL OR m.time_s = r.time_s OR (r.time_s < m.time_s AND m.time_s < r.end_s))
"""
MARKED_FRAMES = f"{SCHEMA}.frame r CROSS JOIN {SCHEMA}.content b JOIN {SCHEMA}.mark m ON {ON_FRAME}"
TRACK_MARKS = f"""
    {SCHEMA}.track_box k, {MARKED_FRAMES}
    WHERE r.id = k.frame_id AND m.class_id = k.class_id AND {same_object("m", "k")}
"""
"""Joins the boxes `k` of tracks to their marks `m`. It ends in a WHERE clause."""
IS_FIRST = f"""CASE
    WHEN m.leader_id IS NULL THEN true
    WHEN EXISTS (SELECT FROM {SCHEMA}.mark WHERE id = m.leader_id) THEN false
    ELSE NOT EXISTS (
        SELECT FROM {SCHEMA}.mark WHERE (picture, leader_id) = (m.picture, m.leader_id) AND id < m.id)
END"""
"""Whether the mark `m` stands for itself or its track: as the leader, or the next if that is gone."""
_COLUMNS = "frame_id, class_id, version, score, confidence, x0, y0, x1, y1"
_FRAME = f"""
    WITH shown AS (
        SELECT r.*, coalesce(b.picture, b.sha256) AS picture FROM {SCHEMA}.file_frame ff
        JOIN {SCHEMA}.frame r ON r.id = ff.frame_id JOIN {SCHEMA}.content b ON b.id = r.content_id
            WHERE ff.id = %s
    ), named AS (
        UPDATE {SCHEMA}.content SET picture = sha256 WHERE id = (SELECT content_id FROM shown)
            AND picture IS NULL
    )
    SELECT id, picture, time_s, width, height FROM shown
"""
_REPLACE = f"""
    WITH new AS (
        INSERT INTO {SCHEMA}.mark (picture, time_s, class_id, is_right, x0, y0, x1, y1, is_track)
        VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s) RETURNING *
    ), old AS (
        DELETE FROM {SCHEMA}.mark m USING new, {SCHEMA}.frame r, {SCHEMA}.content b
        WHERE r.id = %s AND {ON_FRAME} AND m.class_id = new.class_id AND {same_object("m", "new")}
    )
    SELECT id FROM new
"""
_TRACK = f"""
    SELECT t.id, ff.id, t.class_id, t.x0, t.y0, t.x1, t.y1 FROM {TRACKS_OF_FILES} WHERE ft.id = %s
"""
# The track's best box has the leader. A box that was marked right stays so.
_FOLLOW = f"""
    INSERT INTO {SCHEMA}.mark (picture, time_s, class_id, is_right, x0, y0, x1, y1, leader_id, is_track)
    SELECT b.picture, r.time_s, d.class_id, false, d.x0, d.y0, d.x1, d.y1, %s, true
    FROM {SCHEMA}.track_box k JOIN {SCHEMA}.detection d ON {same_box("k", "d")}
    JOIN {SCHEMA}.frame r ON r.id = k.frame_id JOIN {SCHEMA}.content b ON b.id = r.content_id
    WHERE k.track_id = %s AND NOT EXISTS (
        SELECT FROM {SCHEMA}.mark m WHERE {ON_FRAME} AND m.class_id = d.class_id AND {same_object("m", "d")})
    RETURNING picture, time_s, class_id
"""
_REMOVE = f"""
    DELETE FROM {SCHEMA}.mark m USING (
        SELECT DISTINCT picture, coalesce(leader_id, id) AS id FROM {SCHEMA}.mark WHERE id = ANY(%s::int8[])
    ) leader WHERE m.picture = leader.picture AND coalesce(m.leader_id, m.id) = leader.id
    RETURNING m.picture, m.time_s, m.class_id
"""
_FRAMES_UNDER = f"""
    SELECT DISTINCT r.id FROM (SELECT %s::bytea, unnest(%s::float8[])) m(picture, time_s),
        {SCHEMA}.frame r, {SCHEMA}.content b
    WHERE {ON_FRAME}
"""
_DROP_SNAPSHOTS = f"""
    DELETE FROM {SCHEMA}.snapshot s WHERE NOT EXISTS (SELECT FROM {SCHEMA}.mark WHERE snapshot_id = s.id)
      AND NOT EXISTS (SELECT FROM {SCHEMA}.mark_change WHERE snapshot_id = s.id)
      AND NOT EXISTS (SELECT FROM {SCHEMA}.drawn_box WHERE snapshot_id = s.id)
"""
_HIDE_WRONG = f"""
    WITH shown AS (
        DELETE FROM {SCHEMA}.detection WHERE (frame_id, class_id) = (%(frame)s, %(class)s)
        RETURNING {_COLUMNS}, {detections.TALLIED} AS counted
    ), hidden AS (
        DELETE FROM {SCHEMA}.hidden_detection WHERE (frame_id, class_id) = (%(frame)s, %(class)s)
        RETURNING {_COLUMNS}, false
    ), checked AS (
        SELECT d.*, EXISTS (
            SELECT FROM {MARKED_FRAMES}
            WHERE r.id = d.frame_id AND m.class_id = d.class_id AND NOT m.is_right AND {same_object("m", "d")}
        ) AS is_wrong
        FROM (TABLE shown UNION ALL SELECT * FROM hidden WHERE NOT %(rescored)s) d
    ), newly_hidden AS (INSERT INTO {SCHEMA}.hidden_detection SELECT {_COLUMNS} FROM checked WHERE is_wrong)
    SELECT counted, is_wrong, version, score, confidence, x0, y0, x1, y1 FROM checked
"""
_MARKED = f"""
    SELECT DISTINCT r.id, m.class_id, v.id FROM {MARKED_FRAMES}
    JOIN {SCHEMA}.model_version v ON v.class_id = m.class_id WHERE r.id = ANY(%b::int8[]) AND NOT m.is_right
"""
_OF_FRAME = f"""
    SELECT m.id, c.name, m.is_right, m.x0, m.y0, m.x1, m.y1
    FROM {MARKED_FRAMES} JOIN {SCHEMA}.class c ON c.id = m.class_id
    WHERE r.id = %s ORDER BY 1
"""
_RENAME = f"""
    WITH contents AS (UPDATE {SCHEMA}.content SET picture = %(new)s WHERE picture = %(old)s),
         changes AS (UPDATE {SCHEMA}.mark_change SET picture = %(new)s WHERE picture = %(old)s)
    UPDATE {SCHEMA}.mark SET picture = %(new)s WHERE picture = %(old)s
"""
_OF_PICTURE = f"SELECT picture, time_s, class_id FROM {SCHEMA}.mark WHERE picture = %s"
_COUNT = f"""
    SELECT count(*) FILTER (WHERE is_right), count(*) FILTER (WHERE NOT is_right)
    FROM {SCHEMA}.mark m WHERE class_id = ANY(%b::int[]) AND {IS_FIRST}
"""


def clipped(box: Box, width: int, height: int) -> Box:
    """Return the part of a user's box that lies in a frame, or raise if there is none."""
    x0, y0, x1, y1 = np.clip(np.array(box, np.float32), 0, [width, height] * 2).tolist()
    if not (x1 - x0 >= 1 and y1 - y0 >= 1):
        raise SightdbError(f"the box {[*box]} covers no pixel of that frame, which is {width}x{height}")
    return x0, y0, x1, y1


def locate(connection: Connection, frame_id: int, box: Box) -> tuple[int, bytes, float | None, Box]:
    """Return where a mark on a box belongs: the id in the table `frame`, picture, time and box."""
    row = raw(connection).execute(_FRAME, [frame_id]).fetchone()
    if row is None:
        raise SightdbError(f"there is no frame {frame_id}")
    frame, picture, time_s, width, height = row
    return frame, picture, time_s, clipped(box, width, height)


def add(
    connection: Connection, frame_id: int, class_id: int, box: Box, is_right: bool, is_track: bool = False
) -> int:
    """Mark a box, replacing any earlier mark on the same object, and return the mark's id."""
    stop_writers(connection)
    frame, picture, time_s, box = locate(connection, frame_id, box)
    parameters = [picture, time_s, class_id, is_right, *box, is_track, frame]
    ((mark_id,),) = raw(connection).execute(_REPLACE, parameters)
    _apply_to_picture(connection, picture, [time_s], class_id)
    return int(mark_id)


def add_to_track(connection: Connection, track_id: int, is_right: bool) -> int:
    """Mark a track's best box, and if it is wrong all of its others too. Return the first mark's id."""
    stop_writers(connection)
    require_tracks(connection, [track_id])
    ((track, frame_id, class_id, *box),) = raw(connection).execute(_TRACK, [track_id], binary=True)
    mark_id = add(connection, frame_id, class_id, (*box,), is_right, is_track=True)
    if not is_right:
        apply_changes(connection, raw(connection).execute(_FOLLOW, [mark_id, track]).fetchall())
    return mark_id


def remove(connection: Connection, mark_id: int) -> None:
    """Do as `delete` for one mark, which must exist, and delete its snapshot."""
    stop_writers(connection)
    if not (0 < mark_id < 2**63 and delete(connection, [mark_id])):
        raise SightdbError(f"there is no mark {mark_id}")
    drop_unused_snapshots(connection)


def delete(connection: Connection, mark_ids: Sequence[int]) -> int:
    """Delete marks with all others of their tracks, and count them. Detections that they hid come back."""
    rows = raw(connection).execute(_REMOVE, [int_array(mark_ids)]).fetchall()
    apply_changes(connection, rows)
    return len(rows)


def drop_unused_snapshots(connection: Connection) -> None:
    """Delete the frame snapshots that no mark, undo or drawn box needs."""
    raw(connection).execute(_DROP_SNAPSHOTS)


def rename_picture(connection: Connection, old: bytes, new: bytes) -> None:
    """Give a marked content from revision 1, and its marks, the digest of what it shows."""
    stop_writers(connection)
    raw(connection).execute(_RENAME, {"old": old, "new": new})
    apply_changes(connection, raw(connection).execute(_OF_PICTURE, [new]).fetchall())


def apply_changes(connection: Connection, changed: Iterable[tuple[bytes, float | None, int]]) -> None:
    """Hide and show detections where marks have come or gone, each given as (picture, time, class id)."""
    times_s = defaultdict[tuple[bytes, int], list[float | None]](list)
    for picture, time_s, class_id in changed:
        times_s[picture, class_id].append(time_s)
    for (picture, class_id), times in times_s.items():
        _apply_to_picture(connection, picture, times, class_id)


def _apply_to_picture(
    connection: Connection, picture: bytes, times_s: list[float | None], class_id: int
) -> None:
    """Apply a class's marks to the frames at those times of every content that shows a picture."""
    frames = [frame for (frame,) in raw(connection).execute(_FRAMES_UNDER, [picture, times_s])]
    changes = Counter[int]()
    for frame in frames:
        changes.update(_hide_wrong(connection, frame, class_id, rescored=False))
    summaries.refresh_at(connection, frames, class_id)
    detections.update_tallies(connection, changes)


def apply(connection: Connection, claimed: dict[int, str]) -> Counter[int]:
    """Apply marks to frames that were just scored, given as {id: versions}. Return the tally changes."""
    changes, affected = Counter[int](), set()
    for frame, class_id, version in raw(connection).execute(_MARKED, [[*claimed]]).fetchall():
        if within(np.array([version]), claimed[frame])[0]:
            affected.add((frame, class_id))
    for frame, class_id in affected:
        changes.update(_hide_wrong(connection, frame, class_id, rescored=True))
    return changes


def _hide_wrong(connection: Connection, frame: int, class_id: int, rescored: bool) -> Counter[int]:
    """Hide a class's detections in a frame that are marked wrong, and show and rerank the others."""
    parameters = {"frame": frame, "class": class_id, "rescored": rescored}
    rows = raw(connection).execute(_HIDE_WRONG, parameters, binary=True).fetchall()
    shown = [
        (0, class_id, version, score, confidence, box)
        for _, is_wrong, version, score, confidence, *box in rows
        if not is_wrong
    ]
    records = np.array(shown, detections.STORED_DETECTION)
    changes = detections.add(connection, np.full(len(shown), frame), records)
    changes[class_id] -= sum(row[0] for row in rows)
    return changes


def of_frame(connection: Connection, frame: int) -> list[Mark]:
    """Return a frame's marks, oldest first. `frame` is an id of the table `frame`."""
    rows = raw(connection).execute(_OF_FRAME, [frame], binary=True)
    return [Mark(mark_id, name, is_right, (*box,)) for mark_id, name, is_right, *box in rows]


def count(connection: Connection, class_ids: Sequence[int]) -> tuple[int, int]:
    """Return how many marks of the classes are right, and how many wrong, wherever their files are."""
    ((right, wrong),) = raw(connection).execute(_COUNT, [[*class_ids]])
    return right, wrong
