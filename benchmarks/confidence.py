"""How often detections of each confidence are right, and what they recall, at default settings."""

import itertools
from collections import defaultdict
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.inputs import parser
from sightdb import Library
from sightdb.detect.precision import IGNORED, RIGHT, judge
from sightdb.indexer.evaluate import count_objects
from sightdb.indexer.voc import read_split

BANDS = (0.1, 0.3, 0.5, 0.8, 1.0)


def main() -> None:
    arguments = parser(__doc__).parse_args()
    pictures = {str(entry.path): entry for entry in read_split(arguments.dataset, "test")[1]}
    groups, judged = defaultdict(list), []
    with TemporaryDirectory(ignore_cleanup_errors=True) as home, Library(home, database_url="") as library:
        library.import_classes(arguments.models)
        for found in library.detect([*pictures], min_confidence=BANDS[0]):
            groups[found.path, found.class_name].append(found)
    for (path, name), group in groups.items():
        entry = pictures[path]
        true = np.array(entry.names, str) == name
        verdicts = judge(np.array([found.box for found in group]), entry.boxes[true], entry.difficult[true])
        judged += zip((found.confidence for found in group), verdicts, strict=True)

    confidences, verdicts = np.array([pair for pair in judged if pair[1] != IGNORED]).T
    objects = count_objects([*pictures.values()]).total()
    for low, high in itertools.pairwise(BANDS):
        right = verdicts[(confidences > low) & (confidences <= high)] == RIGHT
        recall = (verdicts[confidences > low] == RIGHT).sum() / objects
        print(f"{low} to {high}: {len(right):5} found, {right.mean():.0%} right; recall {recall:.0%}")


if __name__ == "__main__":
    main()
