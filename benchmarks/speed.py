"""Pixels to detections with the starter pack, as ratios to B, beside the detections kept."""

from collections import Counter, defaultdict

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.baseline import baseline_seconds, instructions, timed
from benchmarks.inputs import parser, photos, scratch_library
from benchmarks.searches import open_scorer, read_photo
from sightdb import STARTER_PACK, Settings
from sightdb.detect.arrays import Records
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.geometry import iou

SURE = 0.5


def kept(sure: Records, found: Records) -> int:
    """How many of these detections have one of the same class and box in `found`."""
    same = (iou(sure["box"], found["box"]) > 0.99) & (sure["class_id"][:, None] == found["class_id"])
    return int(same.any(axis=1).sum())


def main() -> None:
    options = parser(__doc__, models=False)
    options.add_argument("--photos", type=int, default=20)
    arguments = options.parse_args()
    seconds = defaultdict(list)
    sure_found = Counter()
    with scratch_library() as library, threadpool_limits(1):
        library.import_classes(STARTER_PACK)
        filters = 2 * sum(info.parts for info in library.classes())
        scorers = {mode: open_scorer(library, Settings(mode)) for mode in ("exact", "sketch", "wta")}
        for scorer in scorers.values():
            scorer.warm_up()
        for entry in photos(arguments.dataset)[: arguments.photos]:
            picture, found = read_photo(entry.path), {}
            seconds["B"].append(baseline_seconds(picture.pixels, filters))
            seconds["pyramid"].append(timed(build_pyramid, picture.pixels, 5)[0])
            for mode, scorer in scorers.items():
                spent, found[mode] = timed(scorer.score, picture)
                seconds[mode].append(spent)
            sure = found["exact"][found["exact"]["confidence"] >= SURE]
            sure_found.update({mode: kept(sure, records) for mode, records in found.items()})

    print(f"{len(seconds['B'])} photos, {filters} part filters; {instructions()}")
    for name, spent in seconds.items():
        ratios = np.divide(seconds["B"], spent)
        spread = f"photos from B/{ratios.min():.1f} to B/{ratios.max():.1f}"
        print(f"{name:8}{1000 * np.mean(spent):7.0f} ms  B/{sum(seconds['B']) / sum(spent):<5.1f} {spread}")
    print(f"Found, of the detections that exact is {SURE:.0%} sure of: {dict(sure_found)}")


if __name__ == "__main__":
    main()
