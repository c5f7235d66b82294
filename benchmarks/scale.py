"""Pixels to detections with every class of a large store, as ratios to B, and how often stand-ins fire."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.baseline import baseline_seconds, instructions
from benchmarks.inputs import photos
from benchmarks.searches import (
    RANKED_FALSE_ALARMS,
    REAL,
    TimedScore,
    open_scorer,
    read_photo,
    record,
    scene_of,
    store_parser,
    timed_score,
)
from benchmarks.stand_ins import first_stand_ins
from sightdb import Library, Settings
from sightdb.detect.dpm.proposers.interface import Scene

_SAMPLED_STAND_INS = 500


class PhotoResult(NamedTuple):
    baseline_seconds: float
    every_class: TimedScore
    rates: list[list[float]]
    """The `rates_per_filter` of the real classes, and then of a sample of stand-ins."""


def rates_per_filter(scene: Scene, scored: TimedScore) -> list[float]:
    """Return the CPU seconds, verified peaks and detections, each divided by the number of filters."""
    seconds = sum(segment.seconds for segment in scored.segments)
    peaks = sum(len(segment.proposer.propose(scene, segment.thresholds)) for segment in scored.segments)
    filters = sum(segment.filters for segment in scored.segments)
    return [total / filters for total in (seconds, peaks, len(scored.detections))]


def cumulative_seconds(scored: TimedScore) -> list[float]:
    """Return what the photo would take with the first segment only, with the first two, and so on."""
    seconds = np.cumsum([segment.seconds for segment in scored.segments])
    return (seconds + scored.seconds - seconds[-1]).tolist()


def measure(library: Library, mode: str, false_alarms: float, paths: list[Path]) -> dict[str, list[float]]:
    """Print the figures of one search mode. Return the time of a photo against the number of classes."""
    every_class, real_classes, stand_ins = (
        open_scorer(library, Settings(mode, budget=1), classes, false_alarms)
        for classes in (None, REAL, first_stand_ins(library, _SAMPLED_STAND_INS))
    )
    real_classes.score(read_photo(paths[0]))  # Loads the kernels.

    def measure_photo(path: Path) -> PhotoResult:
        picture = read_photo(path)
        whole, real, sampled = (
            timed_score(scorer, picture) for scorer in (every_class, real_classes, stand_ins)
        )
        is_real = np.isin(whole.detections["class_id"], real_classes.job.versions["class_id"])
        assert np.array_equal(whole.detections[is_real], real.detections)
        baseline = baseline_seconds(picture.pixels, sum(segment.filters for segment in whole.segments))
        scene = scene_of(picture)
        return PhotoResult(baseline, whole, [rates_per_filter(scene, scored) for scored in (real, sampled)])

    with ThreadPoolExecutor(2) as threads:
        baselines, scores, rates = zip(*threads.map(measure_photo, paths), strict=True)
    baselines, seconds = np.array(baselines), np.array([*map(cumulative_seconds, scores)])
    ratios = baselines / seconds[:, -1]
    classes = np.cumsum([segment.classes for segment in scores[0].segments])
    filters = sum(segment.filters for segment in scores[0].segments)
    rows = np.mean([len(scored.detections) for scored in scores])
    print(f"{mode} at {false_alarms:g} false alarms a class: {classes[-1]:,} classes, {filters:,} filters")
    print(f"  {seconds[:, -1].mean():.2f} CPU s and {rows:,.0f} detections a photo")
    print(f"  B/{baselines.sum() / seconds[:, -1].sum():.0f}, where B is {baselines.mean():,.0f} s;", end=" ")
    print(f"photos from B/{ratios.min():.0f} to B/{ratios.max():.0f}")
    for name, (spent, peaks, found) in zip(("real", "stand-in"), np.mean(rates, axis=0), strict=True):
        counts = f"{peaks:.2g} peaks verified, {found:.2g} detections"
        print(f"  a {name} filter: {spent * 1e6:.1f} us; {counts}", flush=True)
    return {"classes": classes.tolist(), "seconds": seconds.mean(axis=0).tolist()}


def main() -> None:
    options = store_parser(__doc__)
    options.add_argument("--photos", type=int, default=20)
    options.add_argument("--search", nargs="+", default=["sketch", "wta"])
    arguments = options.parse_args()
    paths = [entry.path for entry in photos(arguments.dataset)[: arguments.photos]]
    with Library(arguments.home, "") as library, threadpool_limits(1):
        print(f"{len(paths)} photos, two at a time; {instructions()}")
        for mode in arguments.search:
            record(arguments.home, f"scale-{mode}", measure(library, mode, RANKED_FALSE_ALARMS, paths))


if __name__ == "__main__":
    main()
