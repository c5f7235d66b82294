"""The methods of `Library` for maintenance: status, checks, pruning, the window cache and backups."""

from pathlib import Path

from sightdb.detect.settings import require
from sightdb.indexer.sweep import snapshots
from sightdb.library.arguments import no_progress
from sightdb.library.base import LibraryBase
from sightdb.outputs import require_absent
from sightdb.requests import PathLike
from sightdb.result_lists import Results
from sightdb.results import Failure, Finding, KeptWindows, Progress, Pruned, Status, SweepStatus
from sightdb.store.admin import status
from sightdb.store.admin.check import check_tables
from sightdb.store.results import kept_windows


class Upkeep(LibraryBase):
    """Reports on, repairs, prunes and backs up the store."""

    def status(self, *, latest: int = 10) -> Status:
        """Return the store's totals, with its `latest` most recent sweeps and failures."""
        with self._database.transaction() as connection:
            kind = "server" if self._database.url else "embedded"
            version = ".".join(map(str, connection.dialect.server_version_info or ()))
            return status.summarise(connection, str(self.home), f"{kind} Postgres {version}", latest)

    def sweeps(self, limit: int = 50) -> Results[SweepStatus]:
        """Return the latest sweeps of any process, latest first. Those that run are updated each second."""
        require("the limit", limit, 1, 2**31)
        with self._database.transaction() as connection:
            return status.sweeps(connection, int(limit))

    def failures(self, *, limit: int = 200, offset: int = 0) -> Results[Failure]:
        """Return the files that could not be indexed, in order of their paths."""
        require("the limit", limit, 1, 2**31)
        require("the offset", offset, 0, 2**31)
        with self._database.transaction() as connection:
            return status.failures(connection, int(limit), int(offset))

    def check(self) -> Results[Finding]:
        """Verify the tables and the caches in LMDB, repair what can be, and return the findings.

        Other work may go on meanwhile.
        """
        from sightdb.indexer.admin.check import check_bank, check_view_index

        findings = check_tables(self._database)
        findings += check_bank(self._database, all(finding.repaired for finding in findings))
        return Results(findings + check_view_index(self._database), Finding)

    def prune(self, *, dry_run: bool = False) -> Pruned:
        """Delete missing files, and the frames and detections of bytes that no file holds any more.

        It looks at the disk first. A file that is back stays, and so does one whose drive may be away.
        """
        from sightdb.indexer.admin.prune import prune

        return prune(self._database, dry_run)

    def keep_windows(self, *, cap_bytes: int | None = None, clear: bool = False) -> KeptWindows:
        """Set the disk space that the neural engine's windows may take, or delete them all."""
        with self._database.transaction() as connection:
            if cap_bytes is not None:
                require("the cap", cap_bytes, 0, 2**62)
                kept_windows.set_cap(connection, cap_bytes)
            if clear:
                kept_windows.clear(connection)
            return kept_windows.usage(connection)

    def backup(
        self, path: PathLike, *, replace: bool = False, progress: Progress = no_progress
    ) -> dict[str, int]:
        """Write everything to one file, while other work goes on. Returns each table's number of rows.

        A file at `path` is refused, unless `replace` is set.
        """
        from sightdb.store.admin.backup import back_up

        require_absent(Path(path), replace)
        return back_up(self._database, Path(path), progress)

    def restore(self, path: PathLike, *, progress: Progress = no_progress) -> dict[str, int]:
        """Fill this store, which must be empty, from a backup. Returns each table's number of rows."""
        from sightdb.store.admin.backup import restore

        rows = restore(self._database, Path(path), progress)
        snapshots.complete(self._database)
        return rows
