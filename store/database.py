"""Connections to Postgres, and bringing its schema up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import Connection, create_engine, func, select, text
from sqlalchemy.exc import DBAPIError

from sightdb.errors import SightdbError
from sightdb.store.embedded import EmbeddedServer
from sightdb.store.schema import REVISION, SCHEMA

_OLDEST_SERVER = 15
_SCHEMA_LOCK, CATALOG_LOCK, RUN_LOCK, ENTITY_LOCK = range(0x5167_0001, 0x5167_0005)
"""Keys of advisory locks. The view `training_runs` looks for the third."""


class Database:
    """The server at `url`, or with none, the one embedded in `home`."""

    def __init__(self, home: Path, url: str | None) -> None:
        self.home, self.url = home, url
        try:
            home.mkdir(0o700, parents=True, exist_ok=True)
            self._server = None if url else EmbeddedServer(home / "postgres")
        except OSError as error:
            remedy = "set SIGHTDB_HOME to a folder that you can write to"
            raise SightdbError(f"cannot keep a store in {home}: {error.strerror}; {remedy}") from None
        self._engine = create_engine("postgresql+psycopg://", creator=self.connect, pool_pre_ping=True)
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def connect(self) -> psycopg.Connection[Any]:
        """A new connection outside the pool."""
        try:
            if self._server:
                # The last three keep PG* variables that are meant for other servers from applying.
                where = psycopg.conninfo.make_conninfo(
                    host=self._server.socket_folder(), port=5432, user="sightdb", dbname="sightdb",
                    hostaddr="", options="", sslmode="disable",
                )  # fmt: skip
            else:
                where = str(self.url).replace("postgresql+psycopg://", "postgresql://", 1)
            return psycopg.connect(where, client_encoding="utf8", connect_timeout=15)
        except psycopg.ProgrammingError:
            # The library's message would repeat the address, and any password in it.
            raise SightdbError(
                "SIGHTDB_DATABASE_URL is not of the form postgresql://user@host/database"
            ) from None
        except psycopg.Error as error:
            remedy = "run the command again" if self._server else "check SIGHTDB_DATABASE_URL and the server"
            raise SightdbError(f"cannot reach Postgres: {first_line(error)}; {remedy}") from None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Commits at the end of the block, unless that raises."""
        try:
            with self._engine.begin() as connection:
                yield connection
        except (DBAPIError, psycopg.Error) as error:
            cause = first_line(error.orig if isinstance(error, DBAPIError) else error)
            raise SightdbError(f"Postgres failed: {cause}; finished work is kept") from error

    def close(self) -> None:
        self._engine.dispose()
        if self._server:
            self._server.close()

    def _migrate(self) -> None:
        with self.transaction() as connection:
            if _revision(connection) == REVISION:
                return
            if int((connection.dialect.server_version_info or (0,))[0]) < _OLDEST_SERVER:
                raise SightdbError(
                    f"SIGHTDB_DATABASE_URL names an old server; use Postgres {_OLDEST_SERVER} or newer"
                )
            if connection.scalar(text("SHOW server_encoding")) != "UTF8":
                raise SightdbError("the database cannot hold every file name; create it with ENCODING 'UTF8'")
            connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
            from sightdb.migrations import upgrade  # Alembic takes longer to import than most commands run.

            upgrade(connection, _revision(connection))


def _revision(connection: Connection) -> str | None:
    made = text("SELECT true FROM pg_tables WHERE schemaname = :schema AND tablename = 'alembic_version'")
    if not connection.scalar(made, {"schema": SCHEMA}):
        return None
    return str(connection.scalar(text(f"SELECT version_num FROM {SCHEMA}.alembic_version")))


def first_line(error: BaseException | None) -> str:
    return str(error).partition("\n")[0]
