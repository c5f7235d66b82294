"""Compares detections with labelled pictures, class by class."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect import metrics
from sightdb.detect.arrays import Array
from sightdb.detect.metrics import FALSE_POSITIVE, PLAIN, TRUE_POSITIVE
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.results import SHOWN_CONFIDENCE, ClassScore
from sightdb.store.catalog.names import folded

EVALUATED_FALSE_ALARMS = 6
"""How far down each class's ranking is followed, in false alarms a picture."""

MATCHED = np.dtype([("score", "f4"), ("outcome", "i1"), ("coco", "i1", (len(metrics.COCO_IOU_THRESHOLDS),))])


class PictureDetections(NamedTuple):
    """A picture's detections: best first within a class, and in pixels of the upright original."""

    size: tuple[int, int]
    keys: Array
    scores: Array
    boxes: Array

    @classmethod
    def of(cls, size: tuple[int, int], found: Array) -> "PictureDetections":
        """Take a scorer's STORED_DETECTION records. Their class ids are the keys."""
        return cls(size, found["class_id"], found["score"], found["box"])


def score_file(scorer: Scorer, path: Path) -> PictureDetections | str:
    """Return a picture's detections, or why it cannot be read."""
    try:
        picture = read_picture(path, scorer.job.settings.max_pixels)
    except UnreadableFileError as error:
        return error.cause
    return PictureDetections.of(picture.size, scorer.score(picture))


class Ranking(NamedTuple):
    """One class's MATCHED detections in a set of pictures."""

    matches: Array
    objects: int
    pictures: int

    def score(self, confidences: Array, coco: bool = False) -> ClassScore:
        """Takes the confidence of each detection."""
        order = np.argsort(-self.matches["score"], kind="stable")
        judged, confidences = self.matches[order], confidences[order].astype(np.float64)
        precisions, steps = metrics.precision_curve(confidences, judged["outcome"], self.objects)
        return ClassScore(
            *metrics.average_precision(judged["score"], judged["outcome"], self.objects),
            self.objects,
            float(
                ((judged["outcome"] == FALSE_POSITIVE) & (confidences >= SHOWN_CONFIDENCE)).sum()
                / self.pictures
            ),
            metrics.coco_precision(judged["score"], judged["coco"], self.objects) if coco else None,
            precisions.tolist(),
            steps.tolist(),
        )


def rank(
    pictures: Sequence[Labelled],
    found: Sequence[PictureDetections],
    labels: Mapping[int, str],
    boxed: bool,
    coco: bool = False,
) -> dict[int, Ranking]:
    """`labels` has a folded label for each key. Classes with no objects in the pictures are left out.

    Without boxes, only a class's best detection in a picture counts, and is right if the label says so.
    """
    keys_of, objects = defaultdict(list), Counter[str]()
    for key, label in labels.items():
        keys_of[label].append(key)
    all_keys, judged = [np.empty(0, np.int64)], [np.empty(0, MATCHED)]
    for entry, seen in zip(pictures, found, strict=True):
        names = np.array([*map(folded, entry.names)], str)
        truths = entry.boxes(seen.size)
        objects.update(names[entry.kinds == PLAIN].tolist())
        counted = np.arange(len(seen.keys)) if boxed else np.unique(seen.keys, return_index=True)[1]
        keys, records = seen.keys[counted], np.zeros(len(counted), MATCHED)  # FALSE_POSITIVE is 0.
        records["score"] = seen.scores[counted]
        for key in [key for name in set(names.tolist()) for key in keys_of[name]]:
            own, true = keys == key, names == labels[key]
            against = seen.boxes[counted[own]].astype(np.float64), truths[true], entry.kinds[true]
            records["outcome"][own] = metrics.match_voc(*against) if boxed else TRUE_POSITIVE
            if coco:
                records["coco"][own] = metrics.match_coco(*against)
        all_keys.append(keys)
        judged.append(records)
    order = np.argsort(keys := np.concatenate(all_keys), kind="stable")
    keys, records = keys[order], np.concatenate(judged)[order]
    return {
        key: Ranking(records[slice(*np.searchsorted(keys, [key, key + 1]))], objects[label], len(pictures))
        for key, label in labels.items()
        if objects[label]
    }
