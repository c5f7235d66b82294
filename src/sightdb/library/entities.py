"""The methods of `Library` for the entities of Freebase and WordNet."""

from pathlib import Path

from sightdb.errors import SightdbError
from sightdb.indexer.training_runs.links import resolve_entity
from sightdb.library.arguments import no_progress
from sightdb.library.base import LibraryBase
from sightdb.requests import PathLike
from sightdb.result_lists import Results
from sightdb.results import Entity, Progress
from sightdb.store.catalog import entities
from sightdb.store.catalog.names import checked


class Entities(LibraryBase):
    """Loads and looks up entities."""

    def load_entities(self, path: PathLike, *, language: str = "en", progress: Progress = no_progress) -> int:
        """Merge WordNet, or a Freebase, Open Images or FB15k file, into the entities. Count its facts."""
        from sightdb.indexer.formats import freebase, wordnet

        if wordnet.is_wordnet(Path(path)):
            return wordnet.load(self._database, Path(path), progress)
        return freebase.load(self._database, Path(path), language, progress)

    def find_entities(self, words: str, *, limit: int = 20) -> Results[Entity]:
        """Return the entities with this MID, name or alias, followed by those that have all of the words."""
        with self._database.transaction() as connection:
            return entities.find(connection, checked(words, "entity"), limit)

    def entity(self, name: str) -> Entity:
        """Return the entity with this MID, or the only one with this name."""
        with self._database.transaction() as connection:
            for found in entities.describe(connection, [resolve_entity(connection, name)]):
                return found
        raise SightdbError(f"no entity {name} has been loaded; see `sightdb entities load`")
