"""Compares detections with labelled pictures, class by class."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect import precision
from sightdb.detect.geometry import Array, overlaps
from sightdb.detect.precision import PLAIN, RIGHT, WRONG
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.results import SHOWN_CONFIDENCE, ClassScore
from sightdb.store.names import folded

EVALUATED_FALSE_ALARMS = 12
"""How far down each class's ranking is followed, in false alarms a picture."""

JUDGED = np.dtype(
    [("score", "f4"), ("verdict", "i1"), ("touching", "?"), ("coco", "i1", (len(precision.COCO_OVERLAPS),))]
)
"""`touching` says whether a detection lies on an object of its class at all."""


class Seen(NamedTuple):
    """A picture's detections: best first within a class, and in pixels of the upright original."""

    size: tuple[int, int]
    keys: Array
    scores: Array
    boxes: Array


class Ranking(NamedTuple):
    """One class's JUDGED detections in a set of pictures."""

    judged: Array
    objects: int
    pictures: int

    def score(self, confidences: Array, coco: bool = False) -> ClassScore:
        """Takes the confidence of each detection."""
        order = np.argsort(-self.judged["score"], kind="stable")
        judged, confidences = self.judged[order], confidences[order].astype(np.float64)
        precisions, steps = precision.curve(confidences, judged["verdict"], self.objects)
        return ClassScore(
            *precision.average_precision(judged["score"], judged["verdict"], self.objects),
            self.objects,
            float(((judged["verdict"] == WRONG) & (confidences >= SHOWN_CONFIDENCE)).sum() / self.pictures),
            precision.coco_precision(judged["score"], judged["coco"], self.objects) if coco else None,
            precisions.tolist(),
            steps.tolist(),
        )


def rank(
    pictures: Sequence[Labelled],
    found: Sequence[Seen],
    labels: Mapping[int, str],
    boxed: bool,
    coco: bool = False,
) -> dict[int, Ranking]:
    """`labels` has a folded label for each key. Classes with no objects in the pictures are left out.

    Without boxes, only a class's best detection in a picture counts, and is right if the label says so.
    """
    judged, objects = {key: [np.empty(0, JUDGED)] for key in labels}, defaultdict[str, int](int)
    for entry, seen in zip(pictures, found, strict=True):
        names, truths = np.array([*map(folded, entry.names)], str), entry.boxes(seen.size)
        for name in names[entry.kinds == PLAIN].tolist():
            objects[name] += 1
        for key in set(seen.keys.tolist()) & labels.keys():
            own, true = np.flatnonzero(seen.keys == key)[: None if boxed else 1], names == labels[key]
            records = np.zeros(len(own), JUDGED)
            records["score"] = seen.scores[own]
            if true.any() and boxed:
                against = seen.boxes[own].astype(np.float64), truths[true], entry.kinds[true]
                records["verdict"], records["touching"] = (
                    precision.judge(*against),
                    overlaps(*against[:2]).any(axis=1),
                )
                records["coco"] = precision.judge_as_coco(*against) if coco else WRONG
            elif true.any():
                records["verdict"] = RIGHT
            judged[key].append(records)
    return {
        key: Ranking(np.concatenate(judged[key]), objects[label], len(pictures))
        for key, label in labels.items()
        if objects[label]
    }
