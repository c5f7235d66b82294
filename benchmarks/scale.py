"""Pixels to detections with many classes of a large store, as ratios to B, and what a stand-in costs."""

from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.baseline import baseline_seconds, instructions
from benchmarks.inputs import photos
from benchmarks.searches import (
    FLOOR,
    REAL,
    TimedScore,
    open_scorer,
    read_photo,
    record,
    store_parser,
    timed_score,
)
from benchmarks.stand_ins import first_stand_ins
from benchmarks.trained_copies import PRIOR_SHARE
from sightdb import Library, Settings

_ODDS = FLOOR / (1 - FLOOR) * PRIOR_SHARE
STAND_IN_FLOOR = _ODDS / (1 + _ODDS)
"""Stand-ins are taken to be rare. At this confidence they have the score of their sources at FLOOR."""


def cumulative_seconds(scored: TimedScore) -> list[float]:
    """Return what the photo would take with the first segment only, with the first two, and so on."""
    seconds = np.cumsum([segment.seconds for segment in scored.segments])
    return (seconds + scored.seconds - seconds[-1]).tolist()


def measure(library: Library, mode: str, names: list[str], paths: list[Path]) -> dict[str, list[float]]:
    """Print the figures of one search mode. Return the time of a photo against the number of classes."""
    scorer = open_scorer(library, Settings(mode), names, min_confidence=STAND_IN_FLOOR)
    real = open_scorer(library, Settings(mode, budget=1), REAL, min_confidence=FLOOR)
    scorer.score(read_photo(paths[0]))  # Loads the kernels, and maps the bank.
    baselines, scores, real_rows = [], [], 0
    for picture in map(read_photo, paths):
        scores.append(timed_score(scorer, picture))
        filters = sum(segment.filters for segment in scores[-1].segments)
        baselines.append(baseline_seconds(picture.pixels, filters))
        real_rows += len(real.score(picture))
    seconds = np.array([*map(cumulative_seconds, scores)])
    whole, ratios = seconds[:, -1].mean(), baselines / seconds[:, -1]
    classes = np.cumsum([segment.classes for segment in scores[0].segments])
    rows = np.mean([len(scored.detections) for scored in scores])
    print(f"{mode} down to {FLOOR}: {classes[-1]:,} classes, {filters:,} filters")
    print(f"  {whole:.2f} CPU s a photo, or {whole / filters * 1e6:.2f} us a filter")
    print(f"  B/{np.mean(baselines) / whole:.0f}, where B is {np.mean(baselines):,.0f} s;", end=" ")
    print(f"photos from B/{ratios.min():.0f} to B/{ratios.max():.0f}")
    print(f"  rows a photo: {rows / classes[-1]:.3f} for a stand-in,", end=" ")
    print(f"{real_rows / len(paths) / len(REAL):.3f} for a starter class", flush=True)
    return {"classes": classes.tolist(), "seconds": seconds.mean(axis=0).tolist()}


def main() -> None:
    options = store_parser(__doc__)
    options.add_argument("--photos", type=int, default=20)
    options.add_argument("--classes", type=int, default=25_000)
    options.add_argument("--search", nargs="+", default=["sketch", "wta"])
    arguments = options.parse_args()
    paths = [entry.path for entry in photos(arguments.dataset)[: arguments.photos]]
    with Library(arguments.home, "") as library, threadpool_limits(1):
        print(f"{len(paths)} photos; {instructions()}")
        names = first_stand_ins(library, arguments.classes)
        for mode in arguments.search:
            record(arguments.home, f"scale-{mode}", measure(library, mode, names, paths))


if __name__ == "__main__":
    main()
