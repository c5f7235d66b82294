"""The public API. Methods import what they need, so that a search never loads numba or Dask."""

from sightdb.library.browsing import Browsing
from sightdb.library.classes import Classes
from sightdb.library.entities import Entities
from sightdb.library.forests import Forests
from sightdb.library.marking import Marking
from sightdb.library.queries import Queries
from sightdb.library.scoring import Scoring
from sightdb.library.tags import Tags
from sightdb.library.teaching import Teaching
from sightdb.library.tracks import Tracks
from sightdb.library.upkeep import Upkeep
from sightdb.plotting.notebook import hits_html
from sightdb.results import Hits

Hits.to_html = hits_html


class Library(
    Browsing, Classes, Entities, Forests, Marking, Queries, Scoring, Tags, Teaching, Tracks, Upkeep
):
    """An open store: its classes, and the files that have been swept for them.

    `home` defaults to SIGHTDB_HOME or the user's data folder, `database_url` to SIGHTDB_DATABASE_URL or the
    embedded Postgres, and `scheduler` to SIGHTDB_SCHEDULER or workers on this machine. Close it, or use it in
    a `with` block. Errors are `SightdbError`.
    """
