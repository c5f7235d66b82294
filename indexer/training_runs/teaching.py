"""Trains classes on boxes that are drawn in indexed frames: a new class, or more examples for one."""

import functools
import io
import os
import tempfile
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from sightdb.detect.recipe import Recipe
from sightdb.indexer.engines.interface import TrainedBatch
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.training_runs import choosing, requests, run
from sightdb.indexer.training_runs.refining import refine
from sightdb.requests import NewClass
from sightdb.results import Box, ClassInfo, Markable, Progress
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import stored
from sightdb.store.catalog.registry import NewModel
from sightdb.store.postgres.database import Database
from sightdb.store.results import drawn_boxes, mark_actions, mark_listing, marks
from sightdb.store.results.drawn_boxes import DrawnBox

_MAX_RETRAINED_FRAMES, _MAX_RETRAINED_BOXES = 40, 500
"""The neural engine trains on no more pictures than this, and no version keeps more examples."""
_JPEG_QUALITY = 95


class Teacher(NamedTuple):
    """Trains on boxes that are each given with a `frame_id`."""

    database: Database
    workers: Workers
    progress: Progress
    read: Callable[[int], tuple[Image.Image, tuple[int, int]]]
    """Gives a frame's picture, and the size of its original."""

    def start(self, name: str, boxes: Sequence[tuple[int, Box]], recipe: Recipe) -> ClassInfo:
        """Make a new class."""
        return self._train(name, self._with_pictures(boxes), recipe, None)

    def extend(self, name: str, boxes: Sequence[tuple[int, Box]]) -> ClassInfo:
        """Give a class a new version that has learnt from these boxes as well.

        A class that was drawn is trained again on all of its boxes, and refined again if it was refined. Any
        other has no whole pictures to train on, so the boxes become right marks, and refine it.
        """
        with self.database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [name])
            (info,) = catalog.describe(connection, [class_id])
            lineage = stored.lineage(connection, class_id)
            (unrefined,) = stored.stored_models(connection, [class_id], True, lineage[-1])
            earlier = drawn_boxes.of_version(connection, lineage[-1])
            recipe_fields = drawn_boxes.recipe_of(connection, lineage[-1]) if earlier else {}
        objects = [Markable(frame_id, name, box) for frame_id, box in boxes]
        frame_count = len({drawn.jpeg for drawn in earlier}) + len({frame_id for frame_id, _ in boxes})
        if (
            not earlier
            or frame_count > _MAX_RETRAINED_FRAMES
            or len(earlier) + len(boxes) > _MAX_RETRAINED_BOXES
        ):
            return self._refine_with(name, objects)
        recipe = replace(Recipe(**recipe_fields), prior=info.prior, budget=None, floor=None)
        if added := [drawn for drawn in self._with_pictures(boxes) if drawn not in earlier]:
            info = self._train(info.name, earlier + added, recipe, unrefined)
        with self.database.transaction() as connection:
            pairs = zip(objects, mark_listing.verdicts(connection, objects), strict=True)
            if contradicted := [item for item, verdict in pairs if verdict is False]:
                mark_actions.perform(connection, uuid.uuid4().hex, contradicted, None)
            has_right_marks = marks.count(connection, [class_id])[0] > 0
        if added and len(lineage) > 1 and has_right_marks:
            return refine(self.database, name, self.progress, must_learn=[]).info
        return info

    def _refine_with(self, name: str, objects: Sequence[Markable]) -> ClassInfo:
        action = uuid.uuid4().hex
        with self.database.transaction() as connection:
            mark_ids = mark_actions.perform(connection, action, objects, True)
        try:
            return refine(self.database, name, self.progress, must_learn=mark_ids).info
        except Exception:
            with self.database.transaction() as connection:
                mark_actions.undo(connection, action)
            raise

    def _with_pictures(self, boxes: Sequence[tuple[int, Box]]) -> list[DrawnBox]:
        frames = {}
        for frame_id in {frame_id for frame_id, _ in boxes}:
            (image, size), file = self.read(frame_id), io.BytesIO()
            image.save(file, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
            frames[frame_id] = file.getvalue(), size
        return [DrawnBox(*frames[key], marks.clipped(box, *frames[key][1])) for key, box in boxes]

    def _train(self, name: str, boxes: Sequence[DrawnBox], recipe: Recipe, old: NewModel | None) -> ClassInfo:
        """Train a new class, or the successor of its version `old`."""
        with tempfile.TemporaryDirectory() as folder:
            paths, entries = dict[bytes, Path](), []
            for jpeg, size, box in boxes:
                path = paths.setdefault(jpeg, Path(folder, f"picture {len(paths) + 1:03}.jpg"))
                path.write_bytes(jpeg)
                scale = Image.open(io.BytesIO(jpeg)).width / size[0]
                entries.append(NewClass(name, path, box=(*np.multiply(box, scale).tolist(),)))
            with self.database.transaction() as connection:
                recipe = choosing.with_engine(connection, recipe)
                (training_set,) = requests.for_classes(connection, entries, recipe, bulk=False)
            training_set = training_set._replace(source="drawn boxes")
            if old:  # It keeps its link to an entity, or its lack of one.
                training_set = training_set._replace(classes=[training_set.classes[0]._replace(mid=None)])
            review = functools.partial(_reviewed, os.path.join(folder, ""), old)
            report = run.train(
                self.database, [training_set], recipe, bool(old), self.workers, self.progress, review
            )
        assert report.run_id
        with self.database.transaction() as connection:
            drawn_boxes.record(connection, catalog.class_ids(connection, [name])[0], report.run_id, boxes)
        return report.classes[0]


def _reviewed(folder: str, old: NewModel | None, batch: TrainedBatch) -> TrainedBatch:
    """Refuse a version that has gained no example, and keep the temporary folder out of messages."""
    notes = [note.replace(folder, "") for note in batch.notes]
    for new in batch.models:
        if old and new.engine == old.engine and len(new.examples) <= len(old.examples):
            return TrainedBatch([], {new.name: "; ".join(["no new box is usable", *notes[-1:]])}, [])
    failed = {name: cause.replace(folder, "") for name, cause in batch.failed.items()}
    return TrainedBatch(batch.models, failed, notes)
