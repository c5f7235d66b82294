"""Scores a few pictures on threads of this process, and stores nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sightdb.detect.arrays import Records
from sightdb.detect.geometry import best_labels
from sightdb.errors import UnreadableFileError
from sightdb.indexer.execution.executor import Threads
from sightdb.indexer.media.inputs import as_picture, picture_name
from sightdb.indexer.scoring.job import Job
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.requests import PictureLike
from sightdb.result_lists import Results
from sightdb.results import Detection
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog.versions import general_version_ids
from sightdb.store.postgres.database import Database


def detect_pictures(
    database: Database,
    job: Job,
    sources: Sequence[PictureLike],
    labels: int | None,
    on_error: Callable[[UnreadableFileError], None] | None,
) -> Results[Detection]:
    """Return each picture's detections in turn, most confident first, up to `labels` an object."""
    scorer = Scorer.open(database, job)
    found: list[tuple[Any, ...]] = []
    with database.transaction() as connection:
        general_ids = general_version_ids(connection)

    def score(position: int) -> Records:
        picture = as_picture(sources[position], job.settings.max_pixels, position=position)
        records = scorer.score(picture, each=cores.map)
        records = records[np.lexsort((-records["score"], -records["confidence"]))]
        is_general = np.isin(records["version_id"], general_ids)
        return records[best_labels(records["box"], is_general, labels)] if labels else records

    # One executor takes pictures, and waits for the other to search their segments.
    with Threads() as cores, Threads() as threads:
        futures = [threads.submit(score, position) for position in range(len(sources))]
        for position, future in enumerate(futures):
            path = picture_name(sources[position], position)
            try:
                found += [(path, *record) for record in future.result().tolist()]
            except UnreadableFileError as error:
                if on_error is None:
                    raise
                on_error(error)
    with database.transaction() as connection:
        names = catalog.class_names(connection, [*{class_id for _, _, class_id, *_ in found}])
    detections = (
        Detection(path, names[class_id], value, confidence, tuple(box.tolist()))
        for path, _, class_id, _, value, confidence, box in found
        if class_id in names
    )
    return Results(detections, Detection)
