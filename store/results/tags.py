"""Reads the view `tags`, and keeps the names that users have blocked from it."""

import os
from collections.abc import Sequence

from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.postgresql import insert

from sightdb.errors import SightdbError
from sightdb.result_lists import Results
from sightdb.results import Tag
from sightdb.store.catalog.names import checked, folded
from sightdb.store.postgres.expressions import force_index_scans, is_in, raw
from sightdb.store.postgres.schema import SCHEMA, blocked_tag

# The view shows a path as text, and Python gets its real bytes.
_TAGS = f"""
    SELECT f.raw_path, t.tag, t.class, t.mid, t.confidence, t.seconds, t.role
    FROM {SCHEMA}.file f, LATERAL (SELECT * FROM public.tags WHERE path = f.path OFFSET 0) t
    WHERE {{}} ORDER BY f.raw_path, t.seconds DESC, t.confidence DESC, t.tag
"""


def of_files(connection: Connection, condition: str) -> Results[Tag]:
    """Return the tags of the files `f` that meet a SQL condition: by file, longest shown and surest first."""
    force_index_scans(connection)
    rows = raw(connection).execute(_TAGS.format(condition), prepare=False)
    return Results((Tag(os.fsdecode(path), *facts) for path, *facts in rows), Tag)


def blocked(connection: Connection) -> list[str]:
    """Return the blocked names, in alphabetical order."""
    return [*connection.scalars(select(blocked_tag).order_by("folded_name"))]


def block(connection: Connection, names: Sequence[str]) -> None:
    """Keep names out of the tags, whether or not a class has them yet."""
    if rows := [{"folded_name": folded(checked(name, "tag"))} for name in names]:
        connection.execute(insert(blocked_tag).on_conflict_do_nothing(), rows)


def unblock(connection: Connection, names: Sequence[str]) -> None:
    """Let blocked names appear again."""
    keys = [folded(checked(name, "tag")) for name in names]
    if unknown := {*keys} - {*blocked(connection)}:
        raise SightdbError(f"{min(unknown)!r} is not blocked; `sightdb tags --blocked` lists what is")
    connection.execute(delete(blocked_tag).where(is_in(blocked_tag.c.folded_name, keys)))
