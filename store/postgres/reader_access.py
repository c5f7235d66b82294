"""Lets other programs read the embedded database, through the account `reader` and its password."""

import asyncio
import os
import struct
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

import psycopg
from psycopg.sql import SQL, Literal

from sightdb.errors import SightdbError
from sightdb.saving import load_or_create_secret
from sightdb.store.postgres.database import Database

_CANCEL, _ENCRYPTIONS = 80877102, (80877103, 80877104)  # Request codes of Postgres's wire protocol.
_MAX_STARTUP_BYTES, _STARTUP_SECONDS = 10_000, 10


class ReaderAccess:
    """Sets the password of the read-only account, and offers ways to connect with it."""

    def __init__(self, database: Database) -> None:
        if database.url:
            raise SightdbError("this store is on a server; connect to SIGHTDB_DATABASE_URL itself")
        self._database = database
        self.password = load_or_create_secret(database.home / "postgres" / "reader.password")
        with psycopg.connect(database.address(), user="postgres") as admin:
            admin.execute(SQL("ALTER ROLE reader PASSWORD {}").format(Literal(self.password)))

    def socket_folder(self) -> str:
        """Return the folder of the embedded server's Unix socket."""
        return str(psycopg.conninfo.conninfo_to_dict(self._database.address())["host"])

    def serve(self, port: int, ready: Callable[[str], None]) -> None:
        """Relay a port on loopback until interrupted. `ready` is given its URL."""

        async def run() -> None:
            try:
                server = await asyncio.start_server(self._handle_client, "127.0.0.1", port)
            except OSError as error:
                raise SightdbError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
            bound_port = server.sockets[0].getsockname()[1]
            ready(f"postgresql://reader:{quote(self.password, safe='')}@127.0.0.1:{bound_port}/sightdb")
            await asyncio.Event().wait()

        asyncio.run(run())

    async def _handle_client(self, incoming: asyncio.StreamReader, outgoing: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError, asyncio.CancelledError):
            startup = await asyncio.wait_for(_read_startup_message(incoming, outgoing), _STARTUP_SECONDS)
            replies, server = await asyncio.open_unix_connection(f"{self.socket_folder()}/.s.PGSQL.5432")
            server.write(startup)
            await asyncio.gather(_relay(incoming, server), _relay(replies, outgoing))
        outgoing.close()


async def _read_startup_message(incoming: asyncio.StreamReader, outgoing: asyncio.StreamWriter) -> bytes:
    """Return a client's startup message if it names `reader`, since the socket trusts all other accounts."""
    while True:
        head = await incoming.readexactly(8)
        length, code = struct.unpack("!II", head)
        if not 8 <= length <= _MAX_STARTUP_BYTES:
            raise ValueError
        body = await incoming.readexactly(length - 8)
        if code in _ENCRYPTIONS:
            outgoing.write(b"N")
            continue
        fields = body.split(b"\0")
        users = [value for name, value in zip(fields[::2], fields[1::2], strict=False) if name == b"user"]
        if code == _CANCEL or (code >> 16 == 3 and users == [b"reader"]):
            return head + body
        refusal = b"SFATAL\0C28000\0Monly the account reader may connect here\0\0"
        outgoing.write(b"E" + struct.pack("!I", 4 + len(refusal)) + refusal)
        raise ValueError


async def _relay(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        while block := await source.read(1 << 16):
            target.write(block)
            await target.drain()
    finally:
        target.close()
