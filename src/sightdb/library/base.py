"""The base of `Library`'s parts, which opens and closes the store."""

import os
from pathlib import Path
from typing import Self

from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.sweep import snapshots
from sightdb.requests import PathLike
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.embedded import default_home


class LibraryBase:
    """Holds the connection to the store, and the address of the Dask scheduler if there is one."""

    def __init__(
        self, home: PathLike | None = None, database_url: str | None = None, scheduler: str | None = None
    ) -> None:
        self.home = Path(home or default_home()).expanduser().resolve()
        self._scheduler = os.environ.get("SIGHTDB_SCHEDULER") if scheduler is None else scheduler
        url = os.environ.get("SIGHTDB_DATABASE_URL") if database_url is None else database_url
        self._database = Database(self.home, url)
        if self._database.was_upgraded:  # Old marks are tied to their pictures before any file is edited.
            snapshots.complete(self._database)

    def _workers(self, count: int | None) -> Workers:
        return Workers(count, self._scheduler or None)

    def close(self) -> None:
        """Close the connections. An embedded server stops soon after its last user does this."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
