"""The routes that list, teach and change classes."""

from typing import Annotated

from fastapi import APIRouter, Header, Query
from pydantic import Field
from starlette.responses import Response

from sightdb import Library, NewClass, Recipe
from sightdb.web.api.parameters import Drawn, Named
from sightdb.web.jobs import Jobs
from sightdb.web.responses import json_response

_SHOWN_EXAMPLES = 24


class Boxes(Named):
    """A class, and boxes around its objects."""

    boxes: list[Drawn] = Field(min_length=1, max_length=200)

    def pairs(self) -> list[tuple[int, tuple[float, float, float, float]]]:
        """Return the boxes as the library takes them."""
        return [(drawn.frame_id, drawn.box) for drawn in self.boxes]


class DrawnClass(Boxes):
    """A new class, and the boxes to train it on."""

    engine: str | None = Field(None, json_schema_extra={"enum": [*Recipe.ENGINES, None]})


class Renaming(Named):
    """A class, and its new name."""

    new_name: str


class Version(Named):
    """A version of a class."""

    version: int = Field(ge=1, lt=2**31)


def add_routes(api: APIRouter, library: Library, jobs: Jobs) -> None:
    """Add the routes."""

    @api.get("/classes")
    def classes(words: str = "", limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Response:
        """Return the classes that have the words in their name."""
        return json_response(library.find_classes(words, limit=limit))

    @api.get("/class")
    def one_class(name: str) -> Response:
        """Return a class's entity, examples (JPEGs in base64), curve, versions, runs and counts of marks."""
        details = library.class_details(name)
        more = {"examples": details.examples[:_SHOWN_EXAMPLES], "versions": library.class_versions(name)}
        return json_response(vars(details) | more)

    @api.post("/classes")
    def add_class(new: DrawnClass) -> Response:
        """Start a class from boxes in frames, and wait for it."""
        info = library.add_class_from_boxes(new.name, new.pairs(), recipe=Recipe(engine=new.engine))
        return json_response(info, 201)

    @api.post("/class/teach")
    def teach(body: Boxes) -> Response:
        """Start a job that makes a class from boxes, or adds them to the class of that name."""
        job = jobs.start(
            "train", body.name, lambda step: library.teach(body.name, body.pairs(), progress=step)
        )
        return json_response(job, 202)

    @api.post("/class/from-name")
    def from_name(body: Named) -> Response:
        """Start a job that makes a neural class from a name alone."""
        new = NewClass(body.name)
        job = jobs.start("train", new.name, lambda step: library.add_classes(new, progress=step).classes[0])
        return json_response(job, 202)

    @api.post("/vocabulary")
    def vocabulary() -> Response:
        """Start a job that adds the everyday vocabulary, and counts its new classes."""
        job = jobs.start("vocabulary", None, lambda step: len(library.add_vocabulary(progress=step).classes))
        return json_response(job, 202)

    @api.post("/class/refine")
    def refine(body: Named, prefer: Annotated[str, Header()] = "") -> Response:
        """Retrain a class on its marks. With the header `Prefer: respond-async`, start a job for that."""
        if "respond-async" not in prefer:
            return json_response(library.refine(body.name))
        job = jobs.start("refine", body.name, lambda step: library.refine(body.name, progress=step))
        return json_response(job, 202)

    @api.post("/class/undo")
    def undo(body: Named) -> Response:
        """Take the last refinement back."""
        return json_response(library.undo_refinement(body.name))

    @api.post("/class/rename")
    def rename(body: Renaming) -> Response:
        """Rename a class."""
        return json_response(library.rename_class(body.name, body.new_name))

    @api.post("/class/restore")
    def restore(body: Version) -> Response:
        """Bring back an earlier version, as a new one."""
        return json_response(library.restore_class(body.name, body.version))

    @api.get("/class/detections")
    def count_detections(name: str) -> Response:
        """Count a class's stored detections."""
        return json_response({"detections": library.count_detections(name)})

    @api.delete("/class")
    def delete(name: str) -> Response:
        """Delete a class for good, with its versions, detections and marks."""
        library.remove_classes(name)
        return json_response({})
