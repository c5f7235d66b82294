"""Reads the dates of files that were indexed before dates were stored. Only their headers are read."""

import itertools
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

from sightdb.errors import UnreadableFileError
from sightdb.indexer.media.files import Media
from sightdb.indexer.media.isolated import DiedError, Isolated
from sightdb.store.postgres.database import Database
from sightdb.store.results.dates import first_date, listed_date, set_dates
from sightdb.store.results.files import WalkedFile
from sightdb.store.results.survey import Survey

log = logging.getLogger(__name__)

_READERS = 4
"""They mostly wait, for a disk or a server."""


def date_older_files(database: Database, survey: Survey, timeout_s: float) -> None:
    """Date the survey's undated files. One that cannot be reached is left for the next sweep."""

    def date_batch(files: list[WalkedFile]) -> None:
        dated = []
        with closing(Isolated()) as media:
            for file in files:
                try:
                    dated.append(
                        (file.path, listed_date(file.metadata), _recorded_at(media, file, timeout_s))
                    )
                except (OSError, DiedError) as error:
                    log.warning("Cannot read the date of %s: %s", file.path, error)
        with database.transaction() as connection:
            set_dates(connection, dated)

    batches, count = survey.undated(), 0
    with ThreadPoolExecutor(_READERS) as threads:
        while group := [*itertools.islice(batches, _READERS)]:
            log.info("Reading the dates of files that an older version indexed: %d so far.", count)
            [*threads.map(date_batch, group)]
            count += sum(map(len, group))


def _recorded_at(media: Isolated, file: WalkedFile, timeout_s: float) -> datetime | None:
    try:
        media.make(timeout_s, Media, file.path)
        return first_date(media.call("dates"))
    except UnreadableFileError:
        return None
