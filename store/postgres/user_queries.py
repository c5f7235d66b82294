"""Runs users' own SQL, which may only read."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

import psycopg

from sightdb.errors import SightdbError
from sightdb.results import Rows
from sightdb.store.postgres.database import Database, first_line
from sightdb.text import as_text

_FIRST_WORD = re.compile(r"(?:[\s(]|--[^\n\r]*+|/\*(?:(?!/\*|\*/).)*+\*/)*+(\w*)", re.DOTALL)
_QUERIES = ("select", "with", "values", "table", "explain", "show")
_VIEWS = (
    "detections, tracks, tags, frames, frame_classes, files, sweeps, classes, class_ap, entities, "
    "training_runs, marks, taxonomy, sharing"
)
_READ_ONLY = "sql is read-only: give it one SELECT, WITH, VALUES, TABLE, EXPLAIN or SHOW statement"


def run_query(
    database: Database, statement: str, parameters: Sequence[Any] | Mapping[str, Any] | None
) -> Rows:
    """Run one statement in a read-only transaction that is never committed, on a connection of its own."""
    start = _FIRST_WORD.match(statement)
    if not start or start[1].lower() not in _QUERIES:
        raise SightdbError(_READ_ONLY)
    if "\0" in statement or statement != statement.encode(errors="replace").decode():
        raise SightdbError("the statement holds bytes that are not text; write it in UTF-8")
    if isinstance(parameters, str | bytes) or not isinstance(parameters, Iterable | None):
        raise SightdbError("give the parameters as a list for %s, or as a dictionary for %(name)s")
    with closing(database.connect()) as connection:
        connection.read_only = True
        try:
            connection.execute("SET LOCAL search_path = public")
            # Postgres prepares only single statements.
            cursor = connection.execute(statement, _adapted(parameters), prepare=True)
            return Rows([column.name for column in cursor.description or ()], cursor.fetchall())
        except psycopg.errors.ReadOnlySqlTransaction:
            raise SightdbError(_READ_ONLY) from None
        except psycopg.Error as error:
            raise SightdbError(f"the query failed: {_explain(error)}") from None
        except (TypeError, UnicodeError) as error:
            raise SightdbError(f"the parameters do not fit the query: {error}") from None


def _adapted(value: Any) -> Any:
    """Return paths as the views write them, and the collections of Python, NumPy and pandas as lists."""
    if isinstance(value, os.PathLike):
        return as_text(value)
    if isinstance(value, Mapping):
        return {name: _adapted(item) for name, item in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return [*map(_adapted, value)] if isinstance(value, list | tuple | set | frozenset | range) else value


def _explain(error: psycopg.Error) -> str:
    place = f" (at character {error.diag.statement_position})" if error.diag.statement_position else ""
    hint = error.diag.message_hint
    if isinstance(error, psycopg.errors.UndefinedTable):
        hint = f"The views: {_VIEWS}."
    return first_line(error) + place + (f". {hint}" if hint else "")
