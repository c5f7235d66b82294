"""The methods of `Library` that list what could be published about each file."""

from collections.abc import Sequence

from sightdb.indexer.media.sources import canonical
from sightdb.library.arguments import listed_names
from sightdb.library.base import LibraryBase
from sightdb.requests import PathLike
from sightdb.result_lists import Results
from sightdb.results import Tag
from sightdb.store.results import tags
from sightdb.store.results.tracks.listing import warn_if_waiting
from sightdb.store.search.filters import Date, Where, file_filter


class Tags(LibraryBase):
    """Lists tags, and blocks names from them."""

    def tags(
        self,
        path: PathLike | None = None,
        *,
        collection: str | None = None,
        since: Date | None = None,
        until: Date | None = None,
        where: Where | None = None,
        media: str | None = None,
    ) -> Results[Tag]:
        """Return the labels that are fit to publish, for the files that `search` would look at."""
        with self._database.read_snapshot() as connection:
            within = None if path is None else canonical(path)
            files = file_filter(connection, collection, within, since, until, where, media)
            warn_if_waiting(connection, files.condition)
            return tags.of_files(connection, files.condition)

    def block_tags(self, names: str | Sequence[str]) -> None:
        """Keep tags, or the classes of these names, out of `tags`. Their detections stay."""
        with self._database.transaction() as connection:
            tags.block(connection, listed_names(names))

    def unblock_tags(self, names: str | Sequence[str]) -> None:
        """Undo `block_tags`."""
        with self._database.transaction() as connection:
            tags.unblock(connection, listed_names(names))

    def blocked_tags(self) -> list[str]:
        """Return the names that are blocked."""
        with self._database.transaction() as connection:
            return tags.blocked(connection)
