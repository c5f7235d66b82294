"""Trains classes on boxes that are drawn in indexed frames: a new class, or more examples for one."""

import io
import tempfile
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from sightdb.detect.recipe import Recipe
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.training_runs import choosing, requests, run
from sightdb.indexer.training_runs.refining import refine
from sightdb.requests import NewClass
from sightdb.results import Box, ClassInfo, Markable, Progress
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import stored
from sightdb.store.postgres.database import Database
from sightdb.store.results import drawn_boxes, mark_actions, mark_listing, marks
from sightdb.store.results.drawn_boxes import DrawnBox

_MAX_RETRAINED_FRAMES = 40
"""The neural engine trains on no more pictures than this."""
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
        return self._train(name, self._with_pictures(boxes), recipe, is_new=True)

    def extend(self, name: str, boxes: Sequence[tuple[int, Box]]) -> ClassInfo:
        """Give a class a new version that has learnt from these boxes as well.

        A class that was drawn is trained again on all of its boxes, and refined again if it was refined. Any
        other has no whole pictures to train on, so the boxes become right marks, and refine it.
        """
        with self.database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [name])
            (info,) = catalog.describe(connection, [class_id])
            lineage = stored.lineage(connection, class_id)
            earlier = drawn_boxes.of_version(connection, lineage[-1])
            recipe_fields = drawn_boxes.recipe_of(connection, lineage[-1]) if earlier else {}
        objects = [Markable(frame_id, name, box) for frame_id, box in boxes]
        frame_count = len({drawn.jpeg for drawn in earlier}) + len({frame_id for frame_id, _ in boxes})
        if not earlier or frame_count > _MAX_RETRAINED_FRAMES:
            return self._refine_with(name, objects)
        recipe = replace(Recipe(**recipe_fields), prior=info.prior, budget=None, floor=None)
        info = self._train(info.name, earlier + self._with_pictures(boxes), recipe, is_new=False)
        with self.database.transaction() as connection:
            pairs = zip(objects, mark_listing.verdicts(connection, objects), strict=True)
            if contradicted := [item for item, verdict in pairs if verdict is False]:
                mark_actions.perform(connection, uuid.uuid4().hex, contradicted, None)
            has_right_marks = marks.count(connection, [class_id])[0] > 0
        if len(lineage) > 1 and has_right_marks:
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

    def _train(self, name: str, boxes: Sequence[DrawnBox], recipe: Recipe, is_new: bool) -> ClassInfo:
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
            if not is_new:  # It keeps its link to an entity, or its lack of one.
                training_set = training_set._replace(classes=[training_set.classes[0]._replace(mid=None)])
            report = run.train(self.database, [training_set], recipe, not is_new, self.workers, self.progress)
        assert report.run_id
        with self.database.transaction() as connection:
            drawn_boxes.record(connection, catalog.class_ids(connection, [name])[0], report.run_id, boxes)
        return report.classes[0]
