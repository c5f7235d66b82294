"""The methods of `Library` that outline what it holds, for someone who has no query yet."""

from sightdb.detect.settings import require
from sightdb.indexer.media.sources import canonical
from sightdb.library.base import LibraryBase
from sightdb.requests import PathLike
from sightdb.result_lists import Results
from sightdb.results import Facets, TagCount
from sightdb.store.browsing.common_tags import common_tags
from sightdb.store.browsing.facets import facets
from sightdb.store.browsing.folders import folders


class Browsing(LibraryBase):
    """Lists the commonest tags, and values for the filters of a search."""

    def common_tags(self, *, limit: int = 24) -> Results[TagCount]:
        """Return the tags of the most files, each with a frame for a cover. A large store is sampled."""
        require("the limit", limit, 1, 1000)
        with self._database.read_snapshot() as connection:
            return common_tags(connection, int(limit))

    def facets(self) -> Facets:
        """Return the collections, and up to 50 manifest columns, each with its 50 commonest values."""
        with self._database.read_snapshot() as connection:
            return facets(connection)

    def folders(self, under: PathLike | None = None) -> list[str]:
        """Return the full paths of up to 1,000 folders directly under one that hold indexed files.

        With None, they are those under the deepest folder that holds all files.
        """
        with self._database.read_snapshot() as connection:
            return folders(connection, None if under is None else canonical(under))
