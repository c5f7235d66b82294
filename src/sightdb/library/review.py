"""The methods of `Library` for looking at frames, marking boxes, and teaching classes by them."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import require
from sightdb.errors import SightdbError
from sightdb.indexer.media.sources import is_url, require_stamp
from sightdb.indexer.sweep import snapshots
from sightdb.library.arguments import chance, no_progress
from sightdb.library.opened import Opened
from sightdb.requests import NewClass
from sightdb.results import SHOWN_CONFIDENCE, Box, ClassDetails, ClassInfo, FrameInfo, Progress, Refinement
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import entities, revising, runs, stored
from sightdb.store.postgres.expressions import force_index_scans
from sightdb.store.results import frames, marks

if TYPE_CHECKING:
    from PIL import Image


class Review(Opened):
    def frame(self, frame_id: int, *, min_confidence: float = SHOWN_CONFIDENCE) -> FrameInfo:
        """A frame's detections and marks, and its video's timeline."""
        with self._database.read_snapshot() as connection:
            force_index_scans(connection)
            return frames.describe(connection, int(frame_id), chance(min_confidence))

    def picture(self, frame_id: int, *, max_pixels: int = 2_000_000) -> "Image.Image":
        """Upright, and shrunk to that area. Its file must still be as it was indexed."""
        from PIL import Image

        from sightdb.indexer.media.files import read_frame

        require("the most pixels", max_pixels, 1, 16_000_000)
        image = Image.fromarray(read_frame(*self._source(frame_id), max_pixels).pixels)
        factor = (max_pixels / (image.width * image.height)) ** 0.5  # A panorama is read larger than asked.
        if factor >= 1:
            return image
        return image.resize((max(1, round(image.width * factor)), max(1, round(image.height * factor))))

    def video(self, frame_id: int) -> Path:
        """The local file that a frame is from, if it is a video and is still as it was indexed."""
        path, time_s = self._source(frame_id)
        if time_s is None or is_url(path):
            raise SightdbError(f"{path} is no video on this machine")
        return Path(path)

    def video_start_s(self, frame_id: int) -> float:
        """Return the timestamp in a frame's video file from which `time_s` counts."""
        from sightdb.indexer.media.video import start_timestamp_s

        return start_timestamp_s(self.video(frame_id))

    def _source(self, frame_id: int) -> tuple[str, float | None]:
        with self._database.transaction() as connection:
            path, stamp, time_s = frames.source(connection, int(frame_id))
        require_stamp(path, stamp)
        return path, time_s

    def mark(self, frame_id: int, name: str, box: Box, *, right: bool) -> int:
        """Say that a box is, or is not, an object of a class, and return the mark's id.

        A detection that is marked wrong leaves every search, whatever sweeps follow.
        """
        with self._database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [name])
            mark_id = marks.add(connection, int(frame_id), class_id, box, bool(right))
        snapshots.complete(self._database, mark_id)
        return mark_id

    def unmark(self, mark_id: int) -> None:
        with self._database.transaction() as connection:
            marks.remove(connection, int(mark_id))

    def refine(self, name: str, *, progress: Progress = no_progress) -> Refinement:
        """Make a new version of a class from its marks. The next sweep scores it."""
        from sightdb.indexer.training_runs.refining import refine

        return refine(self._database, name, progress)

    def undo_refinement(self, name: str) -> ClassInfo:
        """Bring back the model from before the last `refine`, as a new version."""
        with self._database.transaction() as connection:
            ids = catalog.class_ids(connection, [name])
            revising.undo_refinement(connection, ids[0], name)
            return catalog.describe(connection, ids)[0]

    def add_class_from_boxes(
        self, name: str, boxes: Sequence[tuple[int, Box]], *, recipe: Recipe = Recipe()
    ) -> ClassInfo:
        """Start a class from boxes in indexed frames, each with its `frame_id`."""
        from sightdb.indexer.training_runs import requests, run

        if not boxes:
            raise SightdbError(f"the class {name!r} needs at least one box")
        with tempfile.TemporaryDirectory() as folder:
            entries = []
            for frame_id, box in boxes:
                image, path = self.picture(frame_id), Path(folder, f"{int(frame_id)}.png")
                image.save(path, compress_level=1)
                x0, y0, x1, y1 = (edge * image.width / self.frame(frame_id).size[0] for edge in box)
                entries.append(NewClass(name, path, box=(x0, y0, x1, y1)))
            with self._database.transaction() as connection:
                (course,) = requests.for_classes(connection, entries, recipe, bulk=False)
            course = course._replace(source="drawn boxes")
            return run.train(
                self._database, [course], recipe, False, self._workers(None), no_progress
            ).classes[0]

    def class_details(self, name: str) -> ClassDetails:
        with self._database.read_snapshot() as connection:
            ids = catalog.class_ids(connection, [name])
            (info,) = catalog.describe(connection, ids)
            (own,) = stored.stored_models(connection, ids, True)
            return ClassDetails(
                info,
                next(iter(entities.describe(connection, [info.mid or ""])), None),
                [*own.examples],
                own.evaluations[-1].score.precisions if own.evaluations else [],
                runs.runs_of(connection, *ids),
                *marks.count(connection, ids),
                own.refined_from is not None,
            )
