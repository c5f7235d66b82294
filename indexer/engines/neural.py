"""Neural classes of one checkpoint."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from sightdb.detect.geometry import Array
from sightdb.detect.neural import filters
from sightdb.detect.neural.windows import kept_type
from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError
from sightdb.indexer import checkpoints
from sightdb.indexer.engines.interface import Each, Sight
from sightdb.store import bank, registry
from sightdb.store.database import Database


class NeuralEngine:
    """Every search is exact, and of the kept windows only, so a class finds the same whenever it is added."""

    keeps, frames_at_once = True, 1

    def __init__(self, database: Database, versions: Array, settings: Settings) -> None:
        self._id, self._loading = int(versions["checkpoint_id"][0]), threading.Lock()
        self._backbone: Any = None
        with database.transaction() as connection:
            self._checkpoint = registry.checkpoint_of(connection, self._id)
        proposers, self.pinned, _ = bank.snapshot(database, versions, Settings("exact", budget=1))
        self._segments = [own.models for own in proposers]
        self._type = kept_type(self._checkpoint.dimensions)
        self._firsts = np.cumsum([0, *(models.size for models in self._segments)]).tolist()
        if not all(filters.fits(models, self._checkpoint.dimensions) for models in self._segments):
            raise SightdbError(f"a class does not fit its checkpoint, {self._checkpoint.name}; remove it")

    def warm_up(self) -> None:
        checkpoints.locate(self._checkpoint)
        filters.search(np.zeros(1, self._type), (1, 1), self._turned_on(np.zeros(len(self.pinned)))[:1])

    def search(self, sights: Sequence[Sight], thresholds: Array, each: Each) -> list[Array]:
        if unseen := [
            (sight, sight.picture) for sight in sights if sight.picture and self._id not in sight.kept
        ]:
            with self._loading:  # torch spreads one batch over the cores by itself.
                backbone = self._backbone = self._backbone or checkpoints.load(self._checkpoint)
                windows = backbone.kept([picture.pixels for _, picture in unseen])
                self.frames_at_once = backbone.batch_size
            for (sight, _), kept in zip(unseen, windows, strict=True):
                sight.kept[self._id] = kept.tobytes()
        segments = self._turned_on(np.append(thresholds, np.inf)[self.pinned])
        return [
            filters.search(np.frombuffer(own.kept[self._id], self._type), own.size, segments)
            for own in sights
        ]

    def _turned_on(self, thresholds: Array) -> list[Any]:
        own = zip(
            self._firsts,
            self._segments,
            np.split(thresholds.astype(np.float32), self._firsts[1:]),
            strict=False,
        )
        return [segment for segment in own if (segment[2] < np.inf).any()]
