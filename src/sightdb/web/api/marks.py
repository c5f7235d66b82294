"""The routes that make, list and undo marks."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field
from starlette.responses import Response

from sightdb import Library, Markable
from sightdb.web.api.parameters import Drawn, Id, IdField, Named
from sightdb.web.responses import json_response

Action = Annotated[str, Path(pattern=r"^[\w-]{8,64}$", description="A random name that the caller chooses")]


class Verdict(BaseModel):
    """Whether something is an object of its class."""

    right: bool


class NewMark(Drawn, Named, Verdict):
    """A box that is, or is not, an object of the class `name`."""


class MarkedObject(Drawn):
    """A box of a class, or with `track_id` that box's whole track."""

    class_name: str = Field(alias="class")
    track_id: IdField | None = None


class Objects(BaseModel):
    """Some boxes and tracks."""

    objects: list[MarkedObject] = Field(max_length=2000)

    def markables(self) -> list[Markable]:
        """Return them as the library takes them."""
        return [Markable(**item.model_dump()) for item in self.objects]


class Marking(Objects):
    """A verdict on all of the objects. Null removes their marks."""

    right: bool | None


def add_routes(api: APIRouter, library: Library) -> None:
    """Add the routes."""

    @api.post("/marks")
    def mark(new: NewMark) -> Response:
        """Mark a box right or wrong for a class."""
        return json_response({"mark_id": library.mark(new.frame_id, new.name, new.box, right=new.right)}, 201)

    @api.post("/tracks/{track_id}/mark")
    def mark_track(track_id: Id, verdict: Verdict) -> Response:
        """Mark a whole track right or wrong."""
        return json_response({"mark_id": library.mark_track(track_id, right=verdict.right)}, 201)

    @api.delete("/marks/{mark_id}")
    def unmark(mark_id: Id) -> Response:
        """Take a mark back."""
        library.unmark(mark_id)
        return json_response({})

    @api.put("/actions/{action}")
    def set_marks(action: Action, marking: Marking) -> Response:
        """Mark several objects as one action. Sending it again changes nothing."""
        library.set_marks(marking.markables(), marking.right, action=action)
        return json_response({})

    @api.delete("/actions/{action}")
    def undo(action: Action) -> Response:
        """Put back the marks that were there before an action, and say whether it had arrived."""
        return json_response({"undone": library.undo_marks(action)})

    @api.post("/verdicts")
    def verdicts(asked: Objects) -> Response:
        """Return true, false or null for each object, as it is marked right, wrong or not at all."""
        return json_response(library.marks_on(asked.markables()))

    @api.get("/marks")
    def marks(
        name: str, limit: Annotated[int, Query(ge=1, le=1000)] = 100, after: IdField | None = None
    ) -> Response:
        """Return a class's marks, latest first. `after` is the last `mark_id` of the page before."""
        return json_response(library.marks(name, limit=limit, after=after))

    @api.get("/marks/{mark_id}/picture")
    def mark_picture(mark_id: Id) -> Response:
        """Return a small JPEG of a marked box."""
        return Response(library.mark_picture(mark_id), media_type="image/jpeg")
