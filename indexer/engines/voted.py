"""Deformable part models, searched where a Hough forest's votes gather."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from sightdb.detect.calibration import score_of_vote
from sightdb.detect.detector import DETECTION
from sightdb.detect.geometry import Array
from sightdb.detect.hough.proposer import Ballots, HoughProposer
from sightdb.detect.settings import Settings
from sightdb.detect.suppress import HALF_COVERED, survivors
from sightdb.indexer.engines.interface import Each
from sightdb.indexer.engines.parts import PartsEngine
from sightdb.store import bank, catalog, forests
from sightdb.store.database import Database
from sightdb.store.mapped import environment
from sightdb.store.names import folded


class VotedEngine(PartsEngine):
    def __init__(self, database: Database, versions: Array, settings: Settings) -> None:
        snapshot = bank.snapshot(database, versions, replace(settings, search="sketch"))
        super().__init__(snapshot, versions, settings)
        names, forest = forests.load(database, environment(bank.folder_of(database)), settings.hough.forest)
        with database.transaction() as connection:
            own = catalog.class_names(connection, versions["class_id"])
            known = [*map(folded, names)]
        by_name = {name: label for label, name in enumerate(known)}
        self._labels = np.array(
            [by_name.get(folded(own.get(key, "")), -1) for key in versions["class_id"].tolist()]
        )
        ballots = {budget: Ballots(forest, settings.hough.prune, budget) for budget in snapshot.budgets}
        self._ballots = ballots[max(ballots)]
        ends = np.cumsum([one.models.size for one in self._proposers])
        labels = np.split(np.append(self._labels, -1)[self.pinned], ends)
        self._proposers = [
            HoughProposer(ballots[budget], classes, sketched)
            for budget, classes, sketched in zip(
                snapshot.budgets, labels, cast(Any, self._proposers), strict=False
            )
        ]

    def _detect(self, pixels: Array, searched: Array, each: Each) -> Array:
        if self._settings.hough.verify:
            return super()._detect(pixels, searched, each)
        peaks, levels = self._ballots.best(pixels), self._ballots.forest.levels
        peaks = peaks[survivors(peaks["label"].copy(), peaks["box"].copy(), HALF_COVERED)]
        models, index = np.nonzero(np.append(self._labels, -1)[self.pinned, None] == peaks["label"])
        found = np.empty(len(index), DETECTION)
        found["model"] = models
        found["box"] = peaks["box"][index]
        shares = (peaks["vote"] / levels[peaks["label"]])[index]
        found["score"] = score_of_vote(self._versions[self.pinned[models]], shares)
        unknown = np.where(np.append(self._labels, -1) < 0, searched, np.inf)
        return np.concatenate([found, super()._detect(pixels, unknown, each)])
