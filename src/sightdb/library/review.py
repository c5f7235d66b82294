"""The methods of `Library` for looking at frames, marking boxes, and teaching classes by them."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sightdb.detect.settings import require
from sightdb.detect.training.recipe import Recipe
from sightdb.errors import SightdbError
from sightdb.indexer.media.sources import is_url, require_stamp
from sightdb.library.arguments import chance, no_progress
from sightdb.library.opened import Opened
from sightdb.requests import NewClass
from sightdb.results import SHOWN_CONFIDENCE, Box, ClassDetails, ClassInfo, FrameInfo, Progress, Refinement
from sightdb.store import catalog, entities, frames, locks, marks, registry, runs, stored
from sightdb.store.expressions import by_index

if TYPE_CHECKING:
    from PIL import Image


class Review(Opened):
    def frame(self, frame_id: int, *, min_confidence: float = SHOWN_CONFIDENCE) -> FrameInfo:
        """A frame's detections and marks, and its video's timeline."""
        with self._database.moment() as connection:
            by_index(connection)
            return frames.describe(connection, int(frame_id), chance(min_confidence))

    def picture(self, frame_id: int, *, max_pixels: int = 2_000_000) -> "Image.Image":
        """Upright, and shrunk to that area. Its file must still be as it was indexed."""
        from PIL import Image

        from sightdb.indexer.media.files import read_frame

        require("the most pixels", max_pixels, 1, 16_000_000)
        return Image.fromarray(read_frame(*self._source(frame_id), max_pixels).pixels)

    def video(self, frame_id: int) -> Path:
        """The local file that a frame is from, if it is a video and is still as it was indexed."""
        path, time_s = self._source(frame_id)
        if time_s is None or is_url(path):
            raise SightdbError(f"{path} is no video on this machine")
        return Path(path)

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
            return marks.add(
                connection, int(frame_id), catalog.class_ids(connection, [name])[0], box, bool(right)
            )

    def unmark(self, mark_id: int) -> None:
        with self._database.transaction() as connection:
            marks.remove(connection, int(mark_id))

    def refine(self, name: str, *, progress: Progress = no_progress) -> Refinement:
        """Make a new version of a class from its marks. The next sweep scores it."""
        from sightdb.indexer.training.refining import refine

        return refine(self._database, name, progress)

    def undo_refinement(self, name: str) -> ClassInfo:
        """Bring back the model from before the last `refine`, as a new version."""
        with self._database.transaction() as connection:
            locks.stop_writers(connection)
            ids = catalog.class_ids(connection, [name])
            if len(lineage := stored.lineage(connection, *ids)) < 2:
                raise SightdbError(f"{name!r} has not been refined")
            registry.register(
                connection, [*stored.stored_models(connection, ids, True, lineage[1])], replace=True
            )
            return catalog.describe(connection, ids)[0]

    def add_class_from_boxes(
        self, name: str, boxes: Sequence[tuple[int, Box]], *, recipe: Recipe = Recipe()
    ) -> ClassInfo:
        """Start a class from boxes in indexed frames, each with its `frame_id`."""
        from sightdb.indexer.training import requests, run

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
            return run.train(self._database, [course], recipe, False, None, no_progress).classes[0]

    def class_details(self, name: str) -> ClassDetails:
        with self._database.moment() as connection:
            ids = catalog.class_ids(connection, [name])
            (info,) = catalog.describe(connection, ids)
            (own,) = stored.stored_models(connection, ids, True)
            verdicts = [right for one in marks.of_class(connection, *ids) for right in one.are_right]
            return ClassDetails(
                info,
                next(iter(entities.describe(connection, [info.mid or ""])), None),
                [*own.examples],
                own.grades[-1].score.precisions if own.grades else [],
                runs.runs_of(connection, *ids),
                sum(verdicts),
                len(verdicts) - sum(verdicts),
                own.refined_from is not None,
            )
