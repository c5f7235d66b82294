"""The methods of `Library` for viewing frames, marking boxes, and refining classes on those marks."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import require
from sightdb.errors import SightdbError
from sightdb.indexer.media.sources import is_url, require_stamp
from sightdb.library.arguments import no_progress, probability
from sightdb.library.base import LibraryBase
from sightdb.requests import NewClass
from sightdb.results import SHOWN_CONFIDENCE, Box, ClassDetails, ClassInfo, FrameInfo, Progress, Refinement
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import entities, revising, runs, stored
from sightdb.store.postgres.expressions import force_index_scans
from sightdb.store.results import frames, marks

if TYPE_CHECKING:
    from PIL import Image


class Review(LibraryBase):
    """Shows frames, stores marks on them, and trains on those marks."""

    def frame(self, frame_id: int, *, min_confidence: float = SHOWN_CONFIDENCE) -> FrameInfo:
        """Return a frame's detections and marks, and its video's timeline."""
        with self._database.read_snapshot() as connection:
            force_index_scans(connection)
            return frames.describe(connection, int(frame_id), probability(min_confidence))

    def picture(self, frame_id: int, *, max_pixels: int = 2_000_000) -> "Image.Image":  # noqa: UP037 - `inspect.signature` would evaluate it.
        """Return a frame upright, with at most `max_pixels`. Its file must be unchanged since indexing."""
        from PIL import Image

        from sightdb.indexer.media.files import read_frame

        require("the most pixels", max_pixels, 1, 16_000_000)
        image = Image.fromarray(read_frame(*self._source(frame_id), max_pixels).pixels)
        factor = (max_pixels / (image.width * image.height)) ** 0.5  # A panorama is read larger than asked.
        if factor >= 1:
            return image
        return image.resize((max(1, round(image.width * factor)), max(1, round(image.height * factor))))

    def video(self, frame_id: int) -> Path:
        """Return the path of the local video that a frame is from. It must be unchanged since indexing."""
        path, time_s = self._source(frame_id)
        if time_s is None or is_url(path):
            raise SightdbError(f"{path} is not a video on this machine")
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

    def refine(self, name: str, *, progress: Progress = no_progress) -> Refinement:
        """Make a new version of a class from its marks, for the next sweep, unless it ranks them worse."""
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
        from sightdb.indexer.training_runs import choosing, requests, run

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
                recipe = choosing.with_engine(connection, recipe)
                (training_set,) = requests.for_classes(connection, entries, recipe, bulk=False)
            training_set = training_set._replace(source="drawn boxes")
            workers = self._workers(None)
            return run.train(self._database, [training_set], recipe, False, workers, no_progress).classes[0]

    def class_details(self, name: str) -> ClassDetails:
        """Return a class with its entity, examples, curve, training runs and counts of marks."""
        with self._database.read_snapshot() as connection:
            ids = catalog.class_ids(connection, [name])
            (info,) = catalog.describe(connection, ids)
            (model,) = stored.stored_models(connection, ids, True)
            return ClassDetails(
                info,
                next(iter(entities.describe(connection, [info.mid or ""])), None),
                [*model.examples],
                model.evaluations[-1].score.precisions if model.evaluations else [],
                runs.runs_of(connection, *ids),
                *marks.count(connection, ids),
                model.refined_from is not None,
            )
