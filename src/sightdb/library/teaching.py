"""The methods of `Library` that train classes on drawn boxes and on marks, and say how that went."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sightdb.detect.recipe import Recipe
from sightdb.errors import SightdbError
from sightdb.library.arguments import no_progress
from sightdb.library.review import Review
from sightdb.results import Box, ClassDetails, ClassInfo, Progress, Refinement
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import entities, evaluations, refinements, revising, runs, stored
from sightdb.store.catalog.names import checked
from sightdb.store.results import marks, unswept

if TYPE_CHECKING:
    from sightdb.indexer.training_runs.teaching import Teacher


class Teaching(Review):
    """Starts and improves classes from what a user points at in indexed frames."""

    def add_class_from_boxes(
        self,
        name: str,
        boxes: Sequence[tuple[int, Box]],
        *,
        recipe: Recipe = Recipe(),
        progress: Progress = no_progress,
    ) -> ClassInfo:
        """Start a class from boxes in indexed frames, each with its `frame_id`."""
        return self._teacher(name, boxes, progress).start(name, boxes, recipe)

    def teach(
        self, name: str, boxes: Sequence[tuple[int, Box]], *, progress: Progress = no_progress
    ) -> ClassInfo:
        """Start a class from boxes, or if it exists, make a version that has learnt from them as well."""
        teacher = self._teacher(name, boxes, progress)
        with self._database.transaction() as connection:
            exists = catalog.existing(connection, [checked(name, "class")])
        return teacher.extend(name, boxes) if exists else teacher.start(name, boxes, Recipe())

    def _teacher(self, name: str, boxes: Sequence[tuple[int, Box]], progress: Progress) -> Teacher:
        from sightdb.indexer.training_runs.teaching import Teacher

        if not boxes:
            raise SightdbError(f"the class {name!r} needs at least one box")
        return Teacher(
            self._database,
            self._workers(None),
            progress,
            lambda key: (self.picture(key), self.frame(key).size),
        )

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

    def class_details(self, name: str) -> ClassDetails:
        """Return a class with its entity, examples, curve, training runs, marks and latest refinement."""
        with self._database.read_snapshot() as connection:
            (class_id,) = ids = catalog.class_ids(connection, [name])
            (info,) = catalog.describe(connection, ids)
            (model,) = stored.stored_models(connection, ids, True)
            precisions, precisions_version = evaluations.latest_curve(connection, class_id)
            return ClassDetails(
                info,
                next(iter(entities.describe(connection, [info.mid or ""])), None),
                [*model.examples],
                precisions,
                runs.runs_of(connection, class_id),
                *marks.count(connection, ids),
                model.refined_from is not None,
                refinements.latest(connection, class_id, info),
                precisions_version,
                unswept.count_files(connection, stored.lineage(connection, class_id)[0]),
            )
