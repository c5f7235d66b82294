"""How much of `exact`'s mAP the other searches keep for the starter classes, down to one confidence."""

import json
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.inputs import parser, photos, scratch_library
from benchmarks.searches import FLOOR, open_scorer, rankings_of, record
from sightdb import STARTER_PACK, Library, Settings
from sightdb.detect.metrics import TRUE_POSITIVE
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.dpm.engine import DpmEngine
from sightdb.indexer.evaluation.matching import score_file


def measure(library: Library, settings: Settings, entries: list[Labelled]) -> dict[str, float]:
    scorer = open_scorer(library, settings, min_confidence=FLOOR)
    rankings = rankings_of(library, scorer, entries, [score_file(scorer, entry.path) for entry in entries])
    scores = [ranking.score(ranking.matches["score"]) for ranking in rankings]
    outcomes = np.concatenate([ranking.matches["outcome"] for ranking in rankings])
    return {
        "mAP": float(np.mean([score.ap for score in scores])),
        "all-point mAP": float(np.mean([score.ap_all_points for score in scores])),
        "right": int((outcomes == TRUE_POSITIVE).sum()),
        "rows": len(outcomes),
    }


def main() -> None:
    options = parser(__doc__, models=False)
    options.add_argument(
        "folder", type=Path, help="keeps the result of `exact`, which is slow, for next time"
    )
    options.add_argument("--photos", type=int, default=1000)
    options.add_argument("--search", nargs="+", default=["sketch", "wta"])
    options.add_argument("--budget", type=float, default=DpmEngine.bulk_defaults.depth.budget)
    arguments = options.parse_args()
    entries = photos(arguments.dataset)[: arguments.photos]
    kept = arguments.folder / f"exact-{len(entries)}.json"
    with scratch_library() as library, threadpool_limits(1):
        library.import_classes(STARTER_PACK)
        if not kept.exists():
            record(arguments.folder, kept.stem, measure(library, Settings("exact"), entries))
        exact = json.loads(kept.read_text())
        print("exact:", ", ".join(f"{name} {value:.4g}" for name, value in exact.items()), flush=True)
        for mode in arguments.search:
            figures = measure(library, Settings(mode, budget=arguments.budget), entries)
            shares = (f"{name} {value:.4g} ({value / exact[name]:.1%})" for name, value in figures.items())
            print(f"{mode}:", ", ".join(shares), flush=True)


if __name__ == "__main__":
    main()
