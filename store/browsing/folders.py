"""Lists the folders that hold indexed files, by jumping through the index of paths from one to the next."""

import os

from sqlalchemy import Connection

from sightdb.store.browsing.sample import IS_INDEXED
from sightdb.store.postgres.expressions import below, force_index_scans, raw
from sightdb.store.postgres.schema import SCHEMA

_MAX_FOLDERS = 1000

_FIRST_FROM = f"SELECT raw_path FROM {SCHEMA}.file WHERE raw_path >= %b AND {IS_INDEXED} ORDER BY 1 LIMIT 1"
_LAST_BEFORE = f"""
    SELECT raw_path FROM {SCHEMA}.file WHERE raw_path < %b AND {IS_INDEXED} ORDER BY 1 DESC LIMIT 1
"""
# A name has at least one byte, so a key such as `a//b/c.jpg` has the subfolder `a//b`.
_NAME_LENGTH = "position('/' IN substr(raw_path, %(length)s + 2))"
# The files that lie in the folder itself are passed over in the index, and their rows are not read.
_SUBFOLDERS = f"""
    WITH RECURSIVE walk(folder, start) AS (
        SELECT NULL::bytea, %(prefix)b::bytea
        UNION ALL
        SELECT next.folder, next.folder || '0'::bytea FROM walk, LATERAL (
            SELECT substr(raw_path, 1, %(length)s + {_NAME_LENGTH}) FROM (
                SELECT raw_path FROM {SCHEMA}.file
                WHERE raw_path >= walk.start AND raw_path < %(beyond)b AND {_NAME_LENGTH} > 0
                ORDER BY 1 OFFSET 0
            ) deeper WHERE (SELECT {IS_INDEXED} FROM {SCHEMA}.file WHERE raw_path = deeper.raw_path) LIMIT 1
        ) next(folder)
    )
    SELECT folder FROM walk WHERE folder IS NOT NULL LIMIT {_MAX_FOLDERS}
"""


def folders(connection: Connection, under: str | None) -> list[str]:
    """Return the folders directly under one, or with None, those where the store's paths first differ."""
    force_index_scans(connection)
    if under is not None:
        return _subfolders(connection, under)
    roots = _roots(connection)
    if len(roots) == 1:
        return _subfolders(connection, roots[0])
    return [top for root in roots for top in _subfolders(connection, root) or [root.removesuffix("/") or "/"]]


def _subfolders(connection: Connection, folder: str) -> list[str]:
    prefix, beyond = below(folder)
    parameters = {"prefix": prefix, "beyond": beyond, "length": len(prefix)}
    rows = raw(connection).execute(_SUBFOLDERS, parameters, prepare=False)
    return sorted(os.fsdecode(path) for (path,) in rows)


def _roots(connection: Connection) -> list[str]:
    """Return the deepest folder that holds all local files, and one for each URL scheme. Each ends in /."""
    execute, roots, beyond = raw(connection).execute, [], b""
    while row := execute(_FIRST_FROM, [beyond]).fetchone():
        beyond = row[0].partition(b"/")[0] + b"0"
        ((last,),) = execute(_LAST_BEFORE, [beyond])
        shared = os.path.commonprefix([row[0], last])  # noqa: RUF071 - `commonpath` would break a URL.
        roots.append(os.fsdecode(shared[: shared.rindex(b"/") + 1]))
    return roots
