"""The real classes' mAP in a large store under many settings, beside what each would cost for all classes.

No class's detections depend on another's, as `benchmarks.scale` checks, so only the real ones are searched
for their mAP. Times are those of one segment of stand-ins, scaled to the store.
"""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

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
from sightdb import Library, Settings, WtaSettings
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.evaluation.matching import EVALUATED_FALSE_ALARMS, rank
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog.depth import THOROUGH_BUDGET

BUDGETS = (0.1, 0.4, 1, THOROUGH_BUDGET)
HASHES = [(4, 4, 128, 24), (16, 2, 8, 8), (16, 2, 128, 128), (16, 3, 256, 128), (64, 1, 64, 8)]
"""K, W, M and entries, beside the default."""
_TIMED_PHOTOS, _TIMED_STAND_INS = 4, {"exact": 8, "sketch": 300, "wta": 300}


def groups() -> Iterator[tuple[str, list[tuple[Settings, float]]]]:
    """Settings, each with its rate of false alarms. Those of a group share a photo's pyramid."""
    yield "exact", [(Settings("exact"), EVALUATED_FALSE_ALARMS)]
    for mode in ("sketch", "wta"):
        yield mode, [(Settings(mode, budget=budget), RANKED_FALSE_ALARMS) for budget in BUDGETS]
    yield (
        "hashes",
        [(Settings("wta", wta=WtaSettings(*own), budget=1), RANKED_FALSE_ALARMS) for own in HASHES],
    )


def mean_aps(library: Library, searches: list[list[Segment]], pictures: list[Labelled]) -> list[float]:
    def look_at(entry: Labelled) -> list:
        scene = scene_of(entry.path)[1]
        return [look(scene, own)[1] for own in searches]

    with library._database.transaction() as connection:
        labels = dict(zip(catalog.class_ids(connection, REAL), REAL, strict=True))
    with ThreadPoolExecutor(2) as threads:
        rankings = [
            rank(pictures, found, labels, boxed=True)
            for found in zip(*threads.map(look_at, pictures), strict=True)
        ]
    return [
        float(np.mean([own.score(own.matches["score"]).ap for own in some.values()])) for some in rankings
    ]


def costs(
    library: Library, settings: Settings, false_alarms: float, pictures: list[Labelled]
) -> dict[str, float]:
    """CPU seconds for a photo and for each stand-in, and the bytes of a stand-in's buckets."""
    names = [f"{PREFIX}{number}" for number in range(_TIMED_STAND_INS[settings.search])]
    few, many = (segments(library, settings, own, false_alarms) for own in (names[:1], names))
    seconds = []
    for entry in pictures[:_TIMED_PHOTOS]:
        pyramid_seconds, scene = scene_of(entry.path)
        first, again, every = (sum(look(scene, own)[0]) for own in (few, few, many))
        seconds.append((pyramid_seconds + first, (every - again) / (len(names) - 1)))
    tables = getattr(many[0].proposer, "buckets", ())
    size = sum(table.nbytes for table in tables) / many[0].proposer.models.size
    return dict(
        zip(("photo_seconds", "class_seconds", "class_bytes"), (*np.mean(seconds, axis=0), size), strict=True)
    )


def main() -> None:
    options = store_parser(__doc__)
    options.add_argument("--photos", type=int, default=1000)
    options.add_argument("--only", nargs="+", choices=[name for name, _ in groups()])
    arguments = options.parse_args()
    pictures = photos(arguments.dataset)[: arguments.photos]
    with Library(arguments.home, "") as library, threadpool_limits(1):
        for name, group in groups():
            if name in (arguments.only or [name]):
                aps = mean_aps(library, [segments(library, own, REAL, rate) for own, rate in group], pictures)
                rows = [
                    {
                        "budget": own.budget,
                        **vars(own.wta),
                        "false_alarms": rate,
                        "map": ap,
                        **costs(library, own, rate, pictures),
                    }
                    for (own, rate), ap in zip(group, aps, strict=True)
                ]
                record(arguments.home, name, rows)
                print(name, *map(json.dumps, rows), sep="\n", flush=True)


if __name__ == "__main__":
    main()
