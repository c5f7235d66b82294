"""The routes of the JSON interface, which /api/openapi.json describes."""

import base64
import io
import json
import logging
import threading
from dataclasses import is_dataclass
from typing import Annotated, Any, Literal, cast

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field, FiniteFloat
from starlette.responses import FileResponse, Response

from sightdb import Library, Recipe, SightdbError

log = logging.getLogger(__name__)

Id = Annotated[int, Path(ge=1, lt=2**63)]
Probability = Annotated[float | None, Query(ge=0, le=1)]
Seconds = Annotated[float | None, Query(ge=0, description="Only objects that a video shows for so long")]
Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]

_BOX = r"^([0-9]+(\.[0-9]+)?,){3}[0-9]+(\.[0-9]+)?$"
_SHOWN_EXAMPLES = 24
_VIDEO_TYPES = {".webm": "video/webm", ".mkv": "video/webm", ".ogv": "video/ogg"}


class Drawn(BaseModel):
    """A box in a frame."""

    frame_id: int = Field(ge=1, lt=2**63)
    box: Box


class NewMark(Drawn):
    """A box that is, or is not, an object of the class `name`."""

    name: str
    right: bool


class Verdict(BaseModel):
    """Whether a track is an object of its class."""

    right: bool


class Named(BaseModel):
    """The name of a class."""

    name: str


class DrawnClass(Named):
    """A new class, and the boxes to train it on."""

    boxes: list[Drawn] = Field(min_length=1, max_length=200)
    engine: str | None = Field(None, json_schema_extra={"enum": [*Recipe.ENGINES, None]})


def json_response(value: Any, status: int = 200) -> Response:
    """Return a value as ASCII JSON, so that file names which are not UTF-8 survive too."""
    return Response(json.dumps(value, default=_plain), status, media_type="application/json")


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if is_dataclass(value):
        return {"class" if key == "class_name" else key: field for key, field in vars(value).items()}
    return value.isoformat()


def routes(library: Library) -> APIRouter:
    """Return the router for /api. Its functions' docstrings appear in the OpenAPI description."""
    api, sweeping = APIRouter(prefix="/api"), threading.Lock()

    @api.get("/search")
    def search(
        q: str = "",
        like: Annotated[int | None, Query(ge=1, lt=2**63)] = None,
        box: Annotated[str | None, Query(pattern=_BOX, description="X0,Y0,X1,Y1 in that frame")] = None,
        collection: str | None = None,
        path: str | None = None,
        since: str | None = None,
        until: str | None = None,
        where: Annotated[list[str] | None, Query(description="KEY=VALUE")] = None,
        media: Literal["photo", "video"] | None = None,
        min_confidence: Probability = None,
        min_seconds: Seconds = None,
        limit: Annotated[int, Query(ge=0, le=500, description="0 gives all")] = 50,
        after: str | None = None,
    ) -> Response:
        """Return a page of hits for a query, free text or a frame, and the `after` token of the next."""
        hits = library.search(
            q,
            like=like,
            box=None if box is None else cast(Box, tuple(map(float, box.split(",")))),
            collection=collection,
            path=path,
            since=since,
            until=until,
            where=where,
            media=media,
            min_confidence=min_confidence,
            min_seconds=min_seconds,
            limit=limit,
            after=after,
        )
        about = {name: getattr(hits, name) for name in ("next", "phrases", "by_appearance", "is_partial")}
        return json_response({"hits": hits, **about})

    @api.get("/frames/{frame_id}")
    def frame(frame_id: Id, min_confidence: Annotated[float, Query(ge=0, le=1)] = 0.3) -> Response:
        """Return a frame's detections and marks, and its video's timeline."""
        return json_response(library.frame(frame_id, min_confidence=min_confidence))

    @api.get("/frames/{frame_id}/picture")
    def picture(frame_id: Id, pixels: Annotated[int, Query(ge=100, le=4_000_000)] = 120_000) -> Response:
        """Return a JPEG of at most that area. Name the file in a parameter, or caches may mix stores."""
        file, headers = io.BytesIO(), {"cache-control": "private, max-age=600"}
        library.picture(frame_id, max_pixels=pixels).save(file, "JPEG", quality=85)
        return Response(file.getvalue(), media_type="image/jpeg", headers=headers)

    @api.get("/frames/{frame_id}/video")
    def video(frame_id: Id) -> Response:
        """Return the whole video that a frame is from. Range requests are supported."""
        path = library.video(frame_id)
        return FileResponse(path, media_type=_VIDEO_TYPES.get(path.suffix.lower(), "video/mp4"))

    @api.get("/frames/{frame_id}/video/start")
    def video_start(frame_id: Id) -> Response:
        """Return the timestamp in the video file from which `time_s` counts."""
        return json_response({"start_s": library.video_start_s(frame_id)})

    @api.get("/tracks")
    def tracks(
        classes: Annotated[list[str] | None, Query(alias="class")] = None,
        collection: str | None = None,
        path: str | None = None,
        since: str | None = None,
        until: str | None = None,
        where: Annotated[list[str] | None, Query(description="KEY=VALUE")] = None,
        min_confidence: Annotated[float, Query(ge=0, le=1)] = 0.3,
        min_seconds: Seconds = None,
    ) -> Response:
        """Return the objects that are followed through videos, by file and start."""
        found = library.tracks(
            path,
            classes=classes,
            collection=collection,
            since=since,
            until=until,
            where=where,
            min_confidence=min_confidence,
            min_seconds=min_seconds,
        )
        return json_response(found)

    @api.post("/tracks/{track_id}/mark")
    def mark_track(track_id: Id, verdict: Verdict) -> Response:
        """Mark a whole track right or wrong."""
        return json_response({"mark_id": library.mark_track(track_id, right=verdict.right)}, 201)

    @api.post("/marks")
    def mark(new: NewMark) -> Response:
        """Mark a box right or wrong for a class."""
        return json_response({"mark_id": library.mark(new.frame_id, new.name, new.box, right=new.right)}, 201)

    @api.delete("/marks/{mark_id}")
    def unmark(mark_id: Id) -> Response:
        """Take a mark back."""
        library.unmark(mark_id)
        return json_response({})

    @api.get("/classes")
    def classes(words: str = "", limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Response:
        """Return the classes that have the words in their name."""
        return json_response(library.find_classes(words, limit=limit))

    @api.post("/classes")
    def add_class(new: DrawnClass) -> Response:
        """Start a class from boxes in frames."""
        boxes = [(drawn.frame_id, drawn.box) for drawn in new.boxes]
        info = library.add_class_from_boxes(new.name, boxes, recipe=Recipe(engine=new.engine))
        return json_response(info, 201)

    @api.get("/class")
    def one_class(name: str) -> Response:
        """Return a class's entity, examples (JPEGs in base64), curve, training runs and counts of marks."""
        details = library.class_details(name)
        return json_response(vars(details) | {"examples": details.examples[:_SHOWN_EXAMPLES]})

    @api.post("/class/refine")
    def refine(body: Named) -> Response:
        """Retrain a class on its marks."""
        return json_response(library.refine(body.name))

    @api.post("/class/undo")
    def undo(body: Named) -> Response:
        """Take the last refinement back."""
        return json_response(library.undo_refinement(body.name))

    @api.post("/class/sweep")
    def sweep(body: Named) -> Response:
        """Start a sweep of all known files for a class, each with its settings. /status shows progress."""

        def run() -> None:
            try:
                library.index(classes=[body.name])
            except SightdbError as error:
                log.warning("The sweep for %r failed: %s", body.name, error)
            finally:
                sweeping.release()

        library.classes(body.name)
        if not sweeping.acquire(blocking=False):
            raise SightdbError("a sweep that this page started is still running")
        threading.Thread(target=run, daemon=True).start()
        return json_response({}, 202)

    @api.get("/status")
    def status() -> Response:
        """Totals, collections, and the latest sweeps and failures."""
        return json_response(library.status(latest=50))

    return api
