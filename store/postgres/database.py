"""Connects to Postgres, and brings its schema up to date."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import Connection, create_engine, func, select, text
from sqlalchemy.exc import DBAPIError

from sightdb.errors import SightdbError
from sightdb.store.postgres.embedded import EmbeddedServer
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.pooling import is_pooled, require_sessions
from sightdb.store.postgres.schema import REVISION, SCHEMA, identity

_OLDEST_SERVER = 15
_SCHEMA_LOCK, CATALOG_LOCK, RUN_LOCK, ENTITY_LOCK, SWEEP_LOCK = range(0x5167_0001, 0x5167_0006)
"""Keys of advisory locks. The views `training_runs` and `sweeps` look for theirs."""

_TIMEOUTS = {
    "connect_timeout": 15,
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 50_000,  # In milliseconds. Keepalives are not sent while data awaits acknowledgement.
}
"""So that a server that has vanished is noticed in about a minute. The URL may give others."""


class Database:
    """A connection pool for the server at `url`, or without one, for the server embedded in `home`."""

    def __init__(self, home: Path, url: str | None) -> None:
        self.home, self.url = home, url
        self.was_upgraded = False
        try:
            home.mkdir(0o700, parents=True, exist_ok=True)
            self._server = None if url else EmbeddedServer(home / "postgres")
        except OSError as error:
            remedy = "set SIGHTDB_HOME to a folder that you can write to"
            raise SightdbError(f"cannot keep a store in {home}: {error.strerror}; {remedy}") from None
        self._engine = create_engine("postgresql+psycopg://", creator=self.connect, pool_pre_ping=True)
        try:
            if url:
                self._check_pooler()
            self._migrate()
        except BaseException:
            self.close()
            raise

    def address(self) -> str:
        """Return the connection string for libpq."""
        if not self._server:
            return str(self.url).replace("postgresql+psycopg://", "postgresql://", 1)
        # The last three keep PG* variables that are meant for other servers from applying.
        return psycopg.conninfo.make_conninfo(
            host=self._server.socket_folder(), port=5432, user="sightdb", dbname="sightdb",
            hostaddr="", options="", sslmode="disable",
        )  # fmt: skip

    def connect(self) -> psycopg.Connection[Any]:
        """Open a new connection outside the pool."""
        try:
            parameters: dict[str, Any] = _TIMEOUTS | psycopg.conninfo.conninfo_to_dict(self.address())
            parameters["client_encoding"] = "utf8"
            return psycopg.connect(**parameters)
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
        """Yield a connection in a transaction, which commits unless the block raises."""
        with _explaining_errors(), self._engine.begin() as connection:
            yield connection

    @contextmanager
    def session(self) -> Iterator[psycopg.Connection[Any]]:
        """Yield a dedicated connection in autocommit mode, for session locks and temporary tables."""
        with _explaining_errors(), closing(self.connect()) as connection:
            connection.autocommit = True
            yield connection

    @contextmanager
    def read_snapshot(self) -> Iterator[Connection]:
        """Yield a read-only transaction that sees the store as it was at its start."""
        with self.transaction() as connection:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield connection

    def _check_pooler(self) -> None:
        with self.transaction() as connection:
            if not is_pooled(raw(connection)):
                return
        self._engine.dispose()  # Its idle connection could be the last one that the pooler has.
        with _explaining_errors():
            require_sessions(self.connect)

    def identity(self) -> str:
        """Return the UUID that tells this store from all others."""
        with self.transaction() as connection:
            return str(connection.scalar(select(identity)))

    def close(self) -> None:
        """Close the pool, and release the embedded server."""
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
            from sightdb import migrations  # Alembic takes longer to import than most commands run.

            current = _revision(connection)
            if current is not None and not migrations.is_known(current):
                raise SightdbError(
                    f"this store has format {current}, from a newer sightdb; upgrade sightdb to open it"
                )
            self.was_upgraded = current not in (None, REVISION)
            migrations.upgrade(connection, has_rows=self.was_upgraded)


@contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, psycopg.Error) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        message = f"Postgres failed: {first_line(cause)}; finished work is kept"
        if isinstance(cause, psycopg.errors.DiskFull):
            message += ", so free some space, and run the command again"
        elif isinstance(cause, psycopg.OperationalError):
            message += ", so run the command again when it is back"
        raise SightdbError(message) from error


def _revision(connection: Connection) -> str | None:
    exists = text("SELECT true FROM pg_tables WHERE schemaname = :schema AND tablename = 'alembic_version'")
    if not connection.scalar(exists, {"schema": SCHEMA}):
        return None
    return str(connection.scalar(text(f"SELECT version_num FROM {SCHEMA}.alembic_version")))


def first_line(error: BaseException | None) -> str:
    """Return the first line of an error's message."""
    return str(error).partition("\n")[0]
