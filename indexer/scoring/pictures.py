"""Scores a few pictures on threads of this process, and stores nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sightdb.detect.arrays import Floats, Records
from sightdb.detect.geometry import iou
from sightdb.errors import UnreadableFileError
from sightdb.indexer.execution.executor import Threads
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.scoring.job import Job
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.results import Detection
from sightdb.store.catalog import classes as catalog
from sightdb.store.postgres.database import Database

_SAME_OBJECT_IOU = 0.7


def _best_labels(boxes: Floats, most: int) -> list[int]:
    """Return the indices of boxes, given most confident first, that leave at most `most` on an object."""
    kept = list[int]()
    for index, box in enumerate(boxes):
        if (iou(box[None], boxes[kept]) > _SAME_OBJECT_IOU).sum() < most:
            kept.append(index)
    return kept


def detect_pictures(
    database: Database,
    job: Job,
    paths: Sequence[str],
    labels: int | None,
    on_error: Callable[[UnreadableFileError], None] | None,
) -> list[Detection]:
    """Return each picture's detections in turn, most confident first, up to `labels` an object."""
    scorer = Scorer.open(database, job)
    found: list[tuple[Any, ...]] = []

    def score(path: str) -> Records:
        records = scorer.score(read_picture(path, job.settings.max_pixels), each=cores.map)
        records = records[np.lexsort((-records["score"], -records["confidence"]))]
        return records[_best_labels(records["box"], labels)] if labels else records

    # One executor takes pictures, and waits for the other to search their segments.
    with Threads() as cores, Threads() as threads:
        for path, future in [(path, threads.submit(score, path)) for path in paths]:
            try:
                found += [(path, *record) for record in future.result().tolist()]
            except UnreadableFileError as error:
                if on_error is None:
                    raise
                on_error(error)
    with database.transaction() as connection:
        names = catalog.class_names(connection, [*{class_id for _, _, class_id, *_ in found}])
    return [
        Detection(path, names[class_id], value, confidence, tuple(box.tolist()))
        for path, _, class_id, _, value, confidence, box in found
        if class_id in names
    ]
