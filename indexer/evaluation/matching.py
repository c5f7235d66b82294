"""Compares detections with labelled pictures, class by class."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect import metrics
from sightdb.detect.arrays import Floats, Ints, Records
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
    keys: Ints
    """Each detection's class."""
    scores: Floats
    boxes: Floats

    @classmethod
    def of(cls, size: tuple[int, int], found: Records) -> PictureDetections:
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

    matches: Records
    objects: int
    pictures: int

    def score(self, confidences: Floats, coco: bool = False) -> ClassScore:
        """Return the class's AP and precision curve, given the confidence of each match."""
        order = np.argsort(-self.matches["score"], kind="stable")
        matches, confidences = self.matches[order], confidences[order].astype(np.float64)
        precisions, steps = metrics.precision_curve(confidences, matches["outcome"], self.objects)
        false_alarms = (matches["outcome"] == FALSE_POSITIVE) & (confidences >= SHOWN_CONFIDENCE)
        return ClassScore(
            *metrics.average_precision(matches["score"], matches["outcome"], self.objects),
            self.objects,
            float(false_alarms.sum() / self.pictures),
            metrics.coco_precision(matches["score"], matches["coco"], self.objects) if coco else None,
            precisions.tolist(),
            steps.tolist(),
        )


def rank(
    pictures: Sequence[Labelled],
    found: Sequence[PictureDetections | str],
    labels: Mapping[int, str],
    boxed: bool,
    coco: bool = False,
) -> dict[int, Ranking]:
    """Match detections to true boxes, and return a ranking for each key that has objects in the pictures.

    `labels` has each key's folded label. Without boxes, only a class's best detection in a picture counts,
    and it is a true positive if the picture has that label. Pictures with an error in `found` are left out.
    """
    keys_of, objects = defaultdict(list), Counter[str]()
    for key, label in labels.items():
        keys_of[label].append(key)
    all_keys: list[Ints] = [np.empty(0, np.int64)]
    matches = [np.empty(0, MATCHED)]
    pairs = zip(pictures, found, strict=True)
    read = [(entry, result) for entry, result in pairs if not isinstance(result, str)]
    for entry, detections in read:
        names = np.array([*map(folded, entry.names)], str)
        truths = entry.boxes(detections.size)
        objects.update(names[entry.kinds == PLAIN].tolist())
        keys = detections.keys
        counted = np.arange(len(keys)) if boxed else np.unique(keys, return_index=True)[1]
        keys, records = keys[counted], np.zeros(len(counted), MATCHED)  # FALSE_POSITIVE is 0.
        records["score"] = detections.scores[counted]
        for key in [key for name in set(names.tolist()) for key in keys_of[name]]:
            is_class, is_truth = keys == key, names == labels[key]
            boxes = detections.boxes[counted[is_class]].astype(np.float64)
            against = boxes, truths[is_truth], entry.kinds[is_truth]
            records["outcome"][is_class] = metrics.match_voc(*against) if boxed else TRUE_POSITIVE
            if coco:
                records["coco"][is_class] = metrics.match_coco(*against)
        all_keys.append(keys)
        matches.append(records)
    order = np.argsort(keys := np.concatenate(all_keys), kind="stable")
    keys, records = keys[order], np.concatenate(matches)[order]
    return {
        key: Ranking(records[slice(*np.searchsorted(keys, [key, key + 1]))], objects[label], len(read))
        for key, label in labels.items()
        if objects[label]
    }
