"""Starts the embedded Postgres before `Library` is imported, so that the two waits overlap."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from sightdb.store.postgres.embedded import EmbeddedServer, default_home


@contextmanager
def starting_server() -> Iterator[None]:
    """Start the default store's embedded server, if it has one, and hold it for a block, without waiting."""
    folder = default_home().expanduser().resolve() / "postgres"
    with ExitStack() as stack:
        with suppress(OSError):  # Opening the store will explain it.
            if not os.environ.get("SIGHTDB_DATABASE_URL") and folder.is_dir():
                stack.enter_context(closing(EmbeddedServer(folder)))
        yield
