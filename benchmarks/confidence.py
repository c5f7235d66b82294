"""A default sweep of the test photos with the starter pack: how often its rows are right, and their mAP."""

import itertools
from collections import defaultdict

import numpy as np

from benchmarks.inputs import parser, photos, scratch_library
from sightdb.detect.metrics import IGNORED, TRUE_POSITIVE
from sightdb.indexer.evaluation.matching import PictureDetections, rank

BANDS = (0.1, 0.3, 0.5, 0.8, 1.0)


def main() -> None:
    pictures = photos(parser(__doc__, models=False).parse_args().dataset)
    rows = defaultdict(list)
    with scratch_library() as library:
        report = library.index([entry.path for entry in pictures])
        keys = {info.name: key for key, info in enumerate(library.classes())}
        query = "select path, class, confidence, x0, y0, x1, y1 from detections order by score desc"
        for path, name, *numbers in library.sql(query).rows:
            rows[path].append((keys[name], *numbers))
    tables = (np.reshape(rows[str(entry.path.resolve())], (-1, 6)) for entry in pictures)
    found = [
        PictureDetections((0, 0), table[:, 0].astype(int), table[:, 1], table[:, 2:]) for table in tables
    ]
    by_key = rank(pictures, found, dict(enumerate(keys)), boxed=True)
    names, rankings = [[*keys][key] for key in by_key], by_key.values()

    aps = [ranking.score(ranking.matches["score"]).ap for ranking in rankings]
    print(", ".join(f"{name} {ap:.3f}" for name, ap in zip(names, aps, strict=True)))
    fewest = min(len(ranking.matches) for ranking in rankings)
    print(f"{report.detections / len(pictures):.0f} rows a photo, {fewest}+ a class; mAP {np.mean(aps):.4f}")
    matches = np.concatenate([ranking.matches for ranking in rankings])
    objects = sum(ranking.objects for ranking in rankings)
    matches = matches[matches["outcome"] != IGNORED]
    for low, high in itertools.pairwise(BANDS):
        above = matches[matches["score"] >= low]
        right = above["outcome"][above["score"] <= high] == TRUE_POSITIVE
        recall = (above["outcome"] == TRUE_POSITIVE).sum() / objects
        precision = right.sum() / max(len(right), 1)
        print(f"{low} to {high}: {len(right):5} found, {precision:.0%} right; recall {recall:.1%}")


if __name__ == "__main__":
    main()
