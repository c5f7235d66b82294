"""The real classes' mAP in a large store under many settings, beside what each would cost for all classes.

No class's detections depend on another's, as `benchmarks.scale` checks, so only the real ones are searched
for their mAP. Times are those of one segment of stand-ins, scaled to the store.
"""

import functools
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.inputs import photos
from benchmarks.searches import (
    RANKED_FALSE_ALARMS,
    REAL,
    mean_ap,
    open_scorer,
    read_photo,
    record,
    store_parser,
    timed_score,
)
from benchmarks.stand_ins import first_stand_ins
from sightdb import Library, Settings, WtaSettings
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.evaluation.matching import EVALUATED_FALSE_ALARMS, score_file
from sightdb.store.catalog.depth import THOROUGH_BUDGET

BUDGETS = (0.1, 0.4, 1, THOROUGH_BUDGET)
HASHES = [(4, 4, 128, 24), (16, 2, 8, 8), (16, 2, 128, 128), (16, 3, 256, 128), (64, 1, 64, 8)]
"""K, W, M and entries, beside the default."""
GROUPS = {
    "exact": [Settings("exact")],
    "sketch": [Settings("sketch", budget=budget) for budget in BUDGETS],
    "wta": [Settings("wta", budget=budget) for budget in BUDGETS],
    "hashes": [Settings("wta", wta=WtaSettings(*letters), budget=1) for letters in HASHES],
}
_TIMED_PHOTOS, _TIMED_STAND_INS = 4, {"exact": 8, "sketch": 300, "wta": 300}


def real_map(library: Library, settings: Settings, false_alarms: float, entries: list[Labelled]) -> float:
    scorer = open_scorer(library, settings, REAL, false_alarms)
    with ThreadPoolExecutor(2) as threads:
        found = [*threads.map(functools.partial(score_file, scorer), (entry.path for entry in entries))]
    return mean_ap(library, scorer, entries, found)


def costs(
    library: Library, settings: Settings, false_alarms: float, entries: list[Labelled]
) -> dict[str, float]:
    """Return the CPU seconds for a photo and for each stand-in, and the bytes of a stand-in's buckets."""
    names = first_stand_ins(library, _TIMED_STAND_INS[settings.search])
    one, many = (open_scorer(library, settings, classes, false_alarms) for classes in (names[:1], names))
    seconds = []
    for entry in entries[:_TIMED_PHOTOS]:
        picture = read_photo(entry.path)
        for_one, for_many = timed_score(one, picture), timed_score(many, picture)
        seconds.append((for_one.seconds, (for_many.seconds - for_one.seconds) / (len(names) - 1)))
    photo_seconds, class_seconds = np.mean(seconds, axis=0)
    proposer = for_many.segments[0].proposer
    class_bytes = sum(table.nbytes for table in getattr(proposer, "buckets", ())) / proposer.models.size
    return {"photo_seconds": photo_seconds, "class_seconds": class_seconds, "class_bytes": class_bytes}


def measure(library: Library, settings: Settings, entries: list[Labelled]) -> dict[str, float | None]:
    false_alarms = EVALUATED_FALSE_ALARMS if settings.search == "exact" else RANKED_FALSE_ALARMS
    return {
        "budget": settings.budget,
        **vars(settings.wta),
        "false_alarms": false_alarms,
        "map": real_map(library, settings, false_alarms, entries),
        **costs(library, settings, false_alarms, entries),
    }


def main() -> None:
    options = store_parser(__doc__)
    options.add_argument("--photos", type=int, default=1000)
    options.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    arguments = options.parse_args()
    entries = photos(arguments.dataset)[: arguments.photos]
    with Library(arguments.home, "") as library, threadpool_limits(1):
        for name in arguments.only:
            rows = [measure(library, settings, entries) for settings in GROUPS[name]]
            record(arguments.home, name, rows)
            print(name, *map(json.dumps, rows), sep="\n", flush=True)


if __name__ == "__main__":
    main()
