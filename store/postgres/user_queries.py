"""Runs users' own SQL, which may only read."""

import re
from contextlib import closing

import psycopg

from sightdb.errors import SightdbError
from sightdb.results import Rows
from sightdb.store.postgres.database import Database, first_line

_FIRST_WORD = re.compile(r"(?:[\s(]|--[^\n\r]*+|/\*(?:(?!/\*|\*/).)*+\*/)*+(\w*)", re.DOTALL)
_QUERIES = ("select", "with", "values", "table", "explain", "show")
_VIEWS = (
    "detections, frames, frame_classes, files, sweeps, classes, class_ap, entities, training_runs, "
    "marks, taxonomy, sharing"
)
_READ_ONLY = "sql is read-only: give it one SELECT, WITH, VALUES, TABLE, EXPLAIN or SHOW statement"


def run_query(database: Database, statement: str) -> Rows:
    """Run one statement in a read-only transaction that is never committed, on a connection of its own."""
    start = _FIRST_WORD.match(statement)
    if not start or start[1].lower() not in _QUERIES:
        raise SightdbError(_READ_ONLY)
    if "\0" in statement or statement != statement.encode(errors="replace").decode():
        raise SightdbError("the statement holds bytes that are not text; write it in UTF-8")
    with closing(database.connect()) as connection:
        connection.read_only = True
        try:
            connection.execute("SET LOCAL search_path = public")
            cursor = connection.execute(statement, prepare=True)  # Postgres prepares only single statements.
            return Rows([column.name for column in cursor.description or ()], cursor.fetchall())
        except psycopg.errors.ReadOnlySqlTransaction:
            raise SightdbError(_READ_ONLY) from None
        except psycopg.Error as error:
            raise SightdbError(f"the query failed: {_explain(error)}") from None


def _explain(error: psycopg.Error) -> str:
    place = f" (at character {error.diag.statement_position})" if error.diag.statement_position else ""
    hint = error.diag.message_hint
    if isinstance(error, psycopg.errors.UndefinedTable):
        hint = f"The views: {_VIEWS}."
    return first_line(error) + place + (f". {hint}" if hint else "")
