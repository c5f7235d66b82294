"""The routes that give a frame, its file, and the tracks of videos."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field
from starlette.responses import FileResponse, Response

from sightdb import Library
from sightdb.results import SHOWN_CONFIDENCE
from sightdb.web.api.parameters import Filters, Id, Probability
from sightdb.web.responses import download, jpeg_response, json_response

_VIDEO_TYPES = {".webm": "video/webm", ".mkv": "video/webm", ".ogv": "video/ogg"}
_BLOCK_BYTES = 1 << 20


class TrackFilters(Filters):
    """Which tracks to give."""

    classes: list[str] | None = Field(None, alias="class")
    min_confidence: Probability = SHOWN_CONFIDENCE


def add_routes(api: APIRouter, library: Library) -> None:
    """Add the routes."""

    @api.get("/frames/{frame_id}")
    def frame(frame_id: Id, min_confidence: Probability = SHOWN_CONFIDENCE) -> Response:
        """Return a frame's detections and marks, and its video's timeline and tracks."""
        return json_response(library.frame(frame_id, min_confidence=min_confidence))

    @api.get("/frames/{frame_id}/picture")
    def picture(frame_id: Id, pixels: Annotated[int, Query(ge=100, le=4_000_000)] = 120_000) -> Response:
        """Return a JPEG of at most that area. Name the file in a parameter, or caches may mix stores."""
        return jpeg_response(library.picture(frame_id, max_pixels=pixels))

    @api.get("/frames/{frame_id}/original")
    def original(frame_id: Id) -> Response:
        """Download the file that a frame is from."""
        name, stack = os.path.basename(library.frame(frame_id, min_confidence=1).path), ExitStack()
        file = stack.enter_context(library.open_original(frame_id))  # A refusal must precede the headers.

        def blocks() -> Iterator[bytes]:
            with stack:
                while block := file.read(_BLOCK_BYTES):
                    yield block

        return download(name, blocks())

    @api.get("/frames/{frame_id}/video")
    def video(frame_id: Id) -> Response:
        """Return the whole video that a frame is from. Range requests are supported."""
        path = library.video(frame_id)
        return FileResponse(path, media_type=_VIDEO_TYPES.get(path.suffix.lower(), "video/mp4"))

    @api.get("/frames/{frame_id}/video/start")
    def video_start(frame_id: Id) -> Response:
        """Return the timestamp in the video file from which `time_s` counts."""
        return json_response({"start_s": library.video_start_s(frame_id)})

    @api.get("/frames/{frame_id}/video/part")
    def video_part(
        frame_id: Id,
        start_s: Annotated[float, Query(ge=0, le=1e7)],
        seconds: Annotated[float, Query(gt=0, le=60)] = 10,
    ) -> Response:
        """Return a stretch of the video, converted to an MP4 that browsers play."""
        return Response(library.video_part(frame_id, start_s, seconds), media_type="video/mp4")

    @api.get("/tracks")
    def tracks(filters: Annotated[TrackFilters, Query()]) -> Response:
        """Return the objects that are followed through videos, by file and start."""
        return json_response(library.tracks(**filters.model_dump()))
