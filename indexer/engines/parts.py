"""Deformable part models, searched by `exact`, `sketch` or `wta`."""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.calibration import lenient, score_for
from sightdb.detect.detector import detect
from sightdb.detect.geometry import Array
from sightdb.detect.settings import Settings
from sightdb.detect.suppress import echoes
from sightdb.indexer.engines.interface import Each, Sight
from sightdb.indexer.media.pictures import Picture
from sightdb.store.bank import Snapshot


class PartsEngine:
    keeps, frames_at_once = False, 1

    def __init__(self, snapshot: Snapshot, versions: Array, settings: Settings) -> None:
        """Of `versions`, only the fields of a CALIBRATION record are used."""
        self._versions = versions
        self._settings = settings
        self._even_odds = score_for(versions, 0.5)
        self._proposers, self.pinned, _ = snapshot

    def warm_up(self) -> None:
        blank = Picture(np.zeros((48, 48, 3), np.uint8), (48, 48))
        thresholds = np.full(len(self._versions), np.inf)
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
