"""Matches a store's detections to true boxes, and says how often each confidence is right."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sightdb import Library
from sightdb.detect.arrays import Bools, Floats
from sightdb.detect.metrics import IGNORED, TRUE_POSITIVE
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.evaluation.matching import PictureDetections, Ranking, rank

BANDS = (0.1, 0.3, 0.5, 0.8, 1.0)
_ROWS = (
    "select path, class, confidence, x0, y0, x1, y1 from detections where class = any(%s) order by score desc"
)


def stored_rankings(library: Library, pictures: Sequence[Labelled], prefix: str = "") -> dict[str, Ranking]:
    """The class for each of the pictures' labels has that prefix. A match's score is its confidence."""
    labels = sorted({name for picture in pictures for name in picture.names})
    keys, rows = {prefix + label: key for key, label in enumerate(labels)}, defaultdict(list)
    for path, name, *numbers in library.sql(_ROWS, [[*keys]]).rows:
        rows[path].append((keys[name], *numbers))
    sizes = {path: (*size,) for path, *size in library.sql("select path, width, height from frames").rows}
    paths = [str(picture.path.resolve()) for picture in pictures]
    tables = ((sizes[path], np.reshape(rows[path], (-1, 6))) for path in paths)
    found = [
        PictureDetections(size, table[:, 0].astype(int), table[:, 1], table[:, 2:]) for size, table in tables
    ]
    by_key = rank(pictures, found, dict(enumerate(labels)), boxed=True)
    return {labels[key]: ranking for key, ranking in by_key.items()}


def ap(ranking: Ranking) -> float:
    return ranking.score(ranking.matches["score"]).ap


def mean_ap(rankings: dict[str, Ranking]) -> float:
    return float(np.mean([*map(ap, rankings.values())]))


def print_box_reliability(rankings: dict[str, Ranking]) -> None:
    matches = np.concatenate([ranking.matches for ranking in rankings.values()])
    matches = matches[matches["outcome"] != IGNORED]
    objects = sum(ranking.objects for ranking in rankings.values())
    print_reliability(matches["score"], matches["outcome"] == TRUE_POSITIVE, objects)


def print_reliability(confidences: Floats, is_right: Bools, objects: int) -> None:
    for low, high in itertools.pairwise(BANDS):
        right = is_right[(confidences >= low) & (confidences <= high)]
        precision, recall = right.sum() / max(len(right), 1), is_right[confidences >= low].sum() / objects
        print(f"{low} to {high}: {len(right):5} found, {precision:.0%} right; recall {recall:.1%}")
