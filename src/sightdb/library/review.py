"""The methods of `Library` for viewing frames, marking boxes, and refining classes on those marks."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from sightdb.detect.recipe import Recipe
from sightdb.errors import SightdbError
from sightdb.library.arguments import no_progress, probability
from sightdb.library.originals import Originals
from sightdb.requests import NewClass
from sightdb.results import SHOWN_CONFIDENCE, Box, ClassDetails, ClassInfo, FrameInfo, Progress, Refinement
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import entities, revising, runs, stored
from sightdb.store.postgres.expressions import force_index_scans
from sightdb.store.results import frames, marks


class Review(Originals):
    """Shows frames, stores marks on them, and trains on those marks."""

    def frame(self, frame_id: int, *, min_confidence: float = SHOWN_CONFIDENCE) -> FrameInfo:
        """Return a frame's detections and marks, and its video's timeline."""
        with self._database.read_snapshot() as connection:
            force_index_scans(connection)
            return frames.describe(connection, int(frame_id), probability(min_confidence))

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
