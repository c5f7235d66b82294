"""Marks several objects as one named action, which can be repeated harmlessly and undone exactly.

While the setting `sightdb.mark_action` holds an action's id, a trigger copies each mark that is added or
deleted to `mark_change`.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.results import Markable
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog.names import checked
from sightdb.store.postgres.boxes import same_object
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.postgres.schema import SCHEMA, mark
from sightdb.store.results import marks
from sightdb.store.results.marks import MARKED_FRAMES, TRACK_MARKS

_KEPT_ACTIONS = 1000
_COLUMNS = ", ".join(mark.c.keys()[1:])

_FIND = f"SELECT id, has_arrived FROM {SCHEMA}.mark_action WHERE name = %s"
_BEGIN = f"""
    WITH forgotten AS (
        DELETE FROM {SCHEMA}.mark_action WHERE id <= (SELECT max(id) + 1 FROM {SCHEMA}.mark_action) - %s
    )
    INSERT INTO {SCHEMA}.mark_action (name, has_arrived) VALUES (%s, %s) RETURNING id
"""
_RECORD_AS = "SELECT set_config('sightdb.mark_action', %s, true)"
_ON_BOX = f"""
    SELECT m.id FROM {MARKED_FRAMES}, (VALUES (%s, %s, %s, %s)) o(x0, y0, x1, y1)
    WHERE r.id = %s AND m.class_id = %s AND {same_object("m", "o")}
"""
_TRACK = f"""
    SELECT t.id, t.frame_id IS NULL FROM {SCHEMA}.file_track ft JOIN {SCHEMA}.track t ON t.id = ft.track_id
    WHERE ft.id = %s
"""
_ON_TRACK = f"SELECT m.id, m.is_right, m.is_track FROM {TRACK_MARKS} AND k.track_id = %s"
# The marks that an action added are among these, and so are those that have replaced them since.
_IN_THE_WAY = f"""
    SELECT m.id FROM {SCHEMA}.mark_change c JOIN {SCHEMA}.mark m USING (picture, class_id)
    WHERE c.mark_action_id = %s AND coalesce(m.time_s, 0) = coalesce(c.time_s, 0) AND {same_object("m", "c")}
"""
_PUT_BACK = f"""
    WITH changes AS (DELETE FROM {SCHEMA}.mark_change WHERE mark_action_id = %s RETURNING *)
    INSERT INTO {SCHEMA}.mark (id, {_COLUMNS}) SELECT mark_id, {_COLUMNS} FROM changes WHERE NOT was_added
    RETURNING picture, time_s, class_id
"""
_RESERVE_IDS = f"""
    SELECT setval(ids, greatest(nextval(ids), (SELECT max(mark_id) FROM {SCHEMA}.mark_change)))
    FROM pg_get_serial_sequence('{SCHEMA}.mark', 'id') ids
"""


def perform(
    connection: Connection, action: str, objects: Sequence[Markable], is_right: bool | None
) -> list[int]:
    """Give objects a verdict, or none, unless the action is known. Return the ids of the marks made."""
    stop_writers(connection)
    if _find(connection, action):
        return []
    execute = raw(connection).execute
    ((action_id,),) = execute(_BEGIN, [_KEPT_ACTIONS, action, True])
    class_ids = catalog.class_ids(connection, [item.class_name for item in objects])
    execute(_RECORD_AS, [str(action_id)])
    overruled = (_overruled(connection, *pair, is_right) for pair in zip(objects, class_ids, strict=True))
    marks.delete(connection, [mark_id for mark_ids in overruled for mark_id in mark_ids])
    made, tracks_done = list[int](), set[int]()
    for item, class_id in zip(objects, class_ids, strict=True) if is_right is not None else ():
        if item.track_id is None:
            made.append(marks.add(connection, int(item.frame_id), class_id, item.box, bool(is_right)))
        elif item.track_id not in tracks_done and not _track(connection, item.track_id)[1]:
            tracks_done.add(item.track_id)
            made.append(marks.add_to_track(connection, int(item.track_id), bool(is_right)))
    execute(_RECORD_AS, [""])
    marks.drop_unused_snapshots(connection)
    return made


def undo(connection: Connection, action: str) -> bool:
    """Put back the marks from before an action, and return whether it had arrived.

    One that has not is noted, so that it does nothing if it comes late.
    """
    stop_writers(connection)
    execute = raw(connection).execute
    if not (known := _find(connection, action)):
        execute(_BEGIN, [_KEPT_ACTIONS, action, False])
        return False
    action_id, has_arrived = known
    marks.delete(connection, [mark_id for (mark_id,) in execute(_IN_THE_WAY, [action_id])])
    marks.apply_changes(connection, execute(_PUT_BACK, [action_id]).fetchall())
    marks.drop_unused_snapshots(connection)
    return bool(has_arrived)


def reserve_mark_ids(connection: Connection) -> None:
    """Keep new marks, in a store that was just restored, from taking the ids that an undo would put back."""
    raw(connection).execute(_RESERVE_IDS)


def _find(connection: Connection, action: str) -> tuple[Any, ...] | None:
    checked(action, "marking action")
    return raw(connection).execute(_FIND, [action]).fetchone()


def _track(connection: Connection, track_id: int) -> tuple[int, bool]:
    """Return a track's id in the table `track`, and whether all of its boxes are hidden."""
    for track, is_hidden in raw(connection).execute(_TRACK, [int(track_id)]):
        return track, is_hidden
    raise SightdbError(f"there is no track {track_id}, or a sweep has replaced it; search again")


def _overruled(connection: Connection, item: Markable, class_id: int, is_right: bool | None) -> list[int]:
    """Return the marks that must go before an object gets a verdict, beside the one that it replaces."""
    execute = raw(connection).execute
    if item.track_id is None and is_right is not None:
        return []
    frame, _, _, box = marks.locate(connection, int(item.frame_id), item.box)
    on_box = [mark_id for (mark_id,) in execute(_ON_BOX, [*box, frame, class_id])]
    if item.track_id is None:
        return on_box
    track, is_hidden = _track(connection, item.track_id)
    on_track = execute(_ON_TRACK, [track]).fetchall()
    if is_right is None:
        return on_box + [mark_id for mark_id, _, _ in on_track]
    if is_right:  # Single boxes that strayed from the object stay wrong.
        return on_box + [key for key, right, is_track in on_track if is_track or (is_hidden and not right)]
    return [mark_id for mark_id, right, _ in on_track if right]
