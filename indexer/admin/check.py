"""Verifies the filter bank and the index of embeddings, and rebuilds or drops what is damaged."""

import shutil
import uuid
from pathlib import Path

import lmdb

from sightdb.detect.arrays import Records
from sightdb.detect.interface import ModelType
from sightdb.detect.settings import Settings
from sightdb.indexer.engines import engine_class
from sightdb.indexer.media.isolated import DiedError, Isolated
from sightdb.indexer.scoring.job import Job
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.results import Finding
from sightdb.store.bank import loading as bank
from sightdb.store.bank import segments, view_index
from sightdb.store.bank.copies import existing_copies
from sightdb.store.bank.environment import environment, read_unlocked
from sightdb.store.catalog.versions import active_versions
from sightdb.store.postgres.database import Database


def _model_type(engine: str) -> ModelType:
    return engine_class(engine).model_type


class _Inspector:
    """Runs in a process of its own: LMDB trusts its file, and a torn one can crash it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._bank = folder, environment(folder)

    def drop_damaged(self, versions: Records) -> int:
        """Mend this process's copy. Another container's cannot be written to, so damage there is an error."""
        for copy in existing_copies(self._folder):
            is_foreign = copy != self._bank.folder
            if is_foreign and segments.damaged_segments(read_unlocked(copy), versions, _model_type):
                raise ValueError(f"the copy in {copy} is damaged")
        found = segments.damaged_segments(self._bank.read(), versions, _model_type)
        if found:
            with self._bank.write() as writer:
                for segment in found:
                    writer.delete(segment)
        return len(found)

    def verify_checksums(self) -> None:
        """Raise if any value of any container's copy is damaged."""
        for copy in existing_copies(self._folder):
            reader = self._bank.read() if copy == self._bank.folder else read_unlocked(copy)
            if not all(map(reader.is_intact, reader.keys())):
                raise ValueError(f"the copy in {copy} is damaged")


def _discard(folder: Path) -> None:
    shutil.rmtree(folder.rename(folder.with_name(f"damaged-{uuid.uuid4().hex}")))


def check_bank(database: Database, weights_are_whole: bool) -> list[Finding]:
    """Verify and mend the bank, and return the findings. Running work keeps the segments it has mapped."""
    with database.transaction() as connection:
        versions = active_versions(connection)
    folder, inspector = bank.folder_of(database), Isolated()
    try:
        inspector.make(0, _Inspector, folder)
        count = inspector.call("drop_damaged", versions)
        findings = [Finding(f"damaged segments of the filter bank: {count}", True)] if count else []
    except (DiedError, lmdb.Error, ValueError, TypeError) as error:
        _discard(folder)
        findings = [Finding(f"the filter bank could not be read ({error})", True)]
    finally:
        inspector.close()
    if findings and weights_are_whole:
        Scorer.open(database, Job.of(Settings(), versions))
    return findings


def check_view_index(database: Database) -> list[Finding]:
    """Verify the index of embeddings, and drop it if it is damaged. The next search builds it again."""
    with database.transaction() as connection:
        folder = view_index.folder_of(database.home, connection)
    if not folder.exists():
        return []
    inspector = Isolated()
    try:
        inspector.make(0, _Inspector, folder)
        inspector.call("verify_checksums")
    except (DiedError, lmdb.Error, ValueError, TypeError) as error:
        _discard(folder)
        return [Finding(f"the index of embeddings could not be read ({error})", True)]
    finally:
        inspector.close()
    return []
