"""Pixels to detections with every class of a large store, as ratios to B, and how often stand-ins fire."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.baseline import baseline_seconds, instructions
from benchmarks.inputs import photos
from benchmarks.searches import (
    RANKED_FALSE_ALARMS,
    REAL,
    Segment,
    look,
    record,
    scene_of,
    segments,
    store_parser,
)
from benchmarks.stand_ins import PREFIX
from sightdb import Library, Settings
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.indexer.media.pictures import read_picture

_SAMPLED_STAND_INS = 500


def firing(scene: Scene, own: list[Segment]) -> list[float]:
    """For each filter: CPU seconds, peaks that were verified, and detections."""
    seconds, found = look(scene, own)
    peaks = sum(len(one.proposer.propose(scene, one.searched)) for one in own)
    return [count / sum(one.filters for one in own) for count in (sum(seconds), peaks, len(found.keys))]


def measure(library: Library, mode: str, false_alarms: float, paths: list[Path]) -> dict[str, list[float]]:
    every, real, some = (
        segments(library, Settings(mode, budget=1), classes, false_alarms)
        for classes in (None, REAL, [f"{PREFIX}{number}" for number in range(_SAMPLED_STAND_INS)])
    )
    filters = sum(one.filters for one in every)
    look(scene_of(paths[0])[1], real)  # Loads the kernels.

    def one_photo(path: Path) -> tuple[float, list[float], int, list[list[float]]]:
        pyramid_seconds, scene = scene_of(path)
        (seconds, found), alone = look(scene, every), look(scene, real)[1]
        among = np.isin(found.keys, np.concatenate([one.class_ids[one.thresholds < np.inf] for one in real]))
        assert all(np.array_equal(all_[among], own) for all_, own in zip(found[1:], alone[1:], strict=True))
        baseline = baseline_seconds(read_picture(path, Settings().max_pixels).pixels, filters)
        return (
            baseline,
            pyramid_seconds + np.cumsum(seconds),
            len(found.keys),
            [firing(scene, real), firing(scene, some)],
        )

    with ThreadPoolExecutor(2) as threads:
        baselines, seconds, rows, rates = map(np.array, zip(*threads.map(one_photo, paths), strict=True))
    ratios = baselines / seconds[:, -1]
    classes = np.cumsum([one.classes for one in every])
    print(f"{mode} at {false_alarms:g} false alarms a class: {classes[-1]:,} classes, {filters:,} filters")
    print(f"  {seconds[:, -1].mean():.2f} CPU s and {rows.mean():,.0f} detections a photo")
    print(f"  B/{baselines.sum() / seconds[:, -1].sum():.0f}, where B is {baselines.mean():,.0f} s;", end=" ")
    print(f"photos from B/{ratios.min():.0f} to B/{ratios.max():.0f}")
    for name, (spent, peaks, found) in zip(("real", "stand-in"), rates.mean(axis=0), strict=True):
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
