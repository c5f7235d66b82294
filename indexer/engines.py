"""The ways to search a frame, behind one interface. Each holds the versions of one checkpoint or none."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, cast

import numpy as np

from sightdb.detect.calibration import lenient, score_for, score_of_vote
from sightdb.detect.detector import DETECTION, detect
from sightdb.detect.geometry import Array
from sightdb.detect.neural import filters
from sightdb.detect.neural.windows import kept_type
from sightdb.detect.settings import Settings
from sightdb.detect.suppress import HALF_COVERED, echoes, survivors
from sightdb.errors import SightdbError
from sightdb.indexer import checkpoints
from sightdb.indexer.media.pictures import Picture
from sightdb.store import bank, catalog
from sightdb.store.database import Database
from sightdb.store.mapped import environment
from sightdb.store.names import folded

Each = Callable[..., Iterable[Any]]
"""Like `map`, perhaps on threads."""


@dataclass
class Sight:
    """A frame to search: its pixels, or what engines have kept of them, by their checkpoint's id."""

    size: tuple[int, int]
    picture: Picture | None = None
    kept: dict[int, bytes] = field(default_factory=dict)


class Engine(Protocol):
    """Several threads may use one."""

    pinned: Array
    """For each of its models, the index among its versions, or -1."""
    keeps: bool
    """Whether it adds to `Sight.kept`, and can do without pixels afterwards."""
    frames_at_once: int

    def warm_up(self) -> None:
        """Do what several workers should not each do."""

    def search(self, sights: Sequence[Sight], thresholds: Array, each: Each) -> list[Array]:
        """DETECTION records in the original's pixels, for a threshold a version. Some may fall short."""


def engine_for(database: Database, versions: Array, settings: Settings) -> Engine:
    parts = _Voted if settings.search == "hough" else _Parts
    return (_Neural if versions["checkpoint_id"][0] else parts)(database, versions, settings)


class _Parts:
    keeps, frames_at_once = False, 1

    def __init__(self, database: Database, versions: Array, settings: Settings) -> None:
        self._versions, self._settings, self._even_odds = versions, settings, score_for(versions, 0.5)
        self._proposers, self.pinned = bank.snapshot(database, versions, settings)

    def warm_up(self) -> None:
        blank, thresholds = (
            Picture(np.zeros((48, 48, 3), np.uint8), (48, 48)),
            np.full(len(self._versions), np.inf),
        )
        thresholds[0] = self._versions["tail_score"][0]
        self.search([Sight(blank.size, blank)], thresholds, map)

    def search(self, sights: Sequence[Sight], thresholds: Array, each: Each) -> list[Array]:
        settings, found = self._settings, []
        searched = np.append(
            np.where(thresholds < np.inf, lenient(self._versions, thresholds), np.inf), np.inf
        )
        for sight in sights:
            assert sight.picture
            picture = sight.picture.at_least(min(settings.min_pixels, settings.max_pixels))
            own = self._detect(picture.pixels, searched, each)
            is_sure = own["score"] >= self._even_odds[self.pinned[own["model"]]]
            found.append(own[~echoes(own["model"].copy(), own["box"].copy(), is_sure)])
            found[-1]["box"] = np.minimum(found[-1]["box"] * picture.to_original, picture.size * 2)
        return found

    def _detect(self, pixels: Array, searched: Array, each: Each) -> Array:
        return detect(pixels, self._proposers, searched[self.pinned], self._settings.levels_per_octave, each)


class _Voted(_Parts):
    """The same models, searched where a Hough forest's votes gather."""

    def __init__(self, database: Database, versions: Array, settings: Settings) -> None:
        from sightdb.detect.hough.proposer import Ballots, HoughProposer
        from sightdb.store import forests

        super().__init__(database, versions, replace(settings, search="sketch"))
        names, forest = forests.load(database, environment(bank.folder_of(database)), settings.hough.forest)
        with database.transaction() as connection:
            own, known = catalog.class_names(connection, versions["class_id"]), [*map(folded, names)]
        by_name = {name: label for label, name in enumerate(known)}
        self._labels = np.array(
            [by_name.get(folded(own.get(key, "")), -1) for key in versions["class_id"].tolist()]
        )
        self._ballots = Ballots(forest, settings.hough.prune, settings.budget or 1)
        ends = np.cumsum([one.models.size for one in self._proposers])
        labels = np.split(np.append(self._labels, -1)[self.pinned], ends)
        self._proposers = [
            HoughProposer(self._ballots, *pair)
            for pair in zip(labels, cast(Any, self._proposers), strict=False)
        ]

    def _detect(self, pixels: Array, searched: Array, each: Each) -> Array:
        if self._settings.hough.verify:
            return super()._detect(pixels, searched, each)
        peaks, levels = self._ballots.best(pixels), self._ballots.forest.levels
        peaks = peaks[survivors(peaks["label"].copy(), peaks["box"].copy(), HALF_COVERED)]
        models, index = np.nonzero(np.append(self._labels, -1)[self.pinned, None] == peaks["label"])
        found = np.empty(len(index), DETECTION)
        found["model"], found["box"], shares = (
            models,
            peaks["box"][index],
            (peaks["vote"] / levels[peaks["label"]])[index],
        )
        found["score"] = score_of_vote(self._versions[self.pinned[models]], shares)
        unknown = np.where(np.append(self._labels, -1) < 0, searched, np.inf)
        return np.concatenate([found, super()._detect(pixels, unknown, each)])


class _Neural:
    """Every search is exact, and of the kept windows only, so a class finds the same whenever it is added."""

    keeps, frames_at_once = True, 1

    def __init__(self, database: Database, versions: Array, settings: Settings) -> None:
        self._id, self._loading = int(versions["checkpoint_id"][0]), threading.Lock()
        self._backbone: Any = None
        with database.transaction() as connection:
            self._checkpoint = catalog.checkpoint_of(connection, self._id)
        proposers, self.pinned = bank.snapshot(database, versions, Settings("exact"))
        self._segments, self._type = [own.models for own in proposers], kept_type(self._checkpoint.dimensions)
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
