"""The routes that search, count, browse and download."""

import hashlib
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

import sightdb
from sightdb import Library, SightdbError
from sightdb.text import as_cell, as_csv
from sightdb.web.api.parameters import Filters, IdField, Probability
from sightdb.web.responses import download, jpeg_response, json_response

_BOX = r"^([0-9]+(\.[0-9]+)?,){3}[0-9]+(\.[0-9]+)?$"
_KEPT_EXAMPLES = 8
_MAX_DOWNLOADED_HITS = 100_000


class Search(Filters):
    """What to search for."""

    q: str = ""
    like: IdField | None = Field(None, description="A frame_id")
    example: str | None = Field(None, description="What POST /api/examples gave")
    box: str | None = Field(None, pattern=_BOX, description="X0,Y0,X1,Y1 in that frame or example")
    media: Literal["photo", "video"] | None = None
    min_confidence: Probability | None = None


class Page(Search):
    """Which hits of a search to give."""

    limit: int = Field(50, ge=0, le=500, description="0 gives all")
    after: str | None = None


def add_routes(api: APIRouter, library: Library) -> None:
    """Add the routes."""
    examples = dict[str, bytes]()

    def example_bytes(example: str) -> bytes:
        if (content := examples.get(example)) is None:
            raise SightdbError("the server no longer holds that picture; drop or paste it again")
        return content

    def arguments(asked: Search) -> dict[str, Any]:
        return asked.model_dump(exclude={"q", "example"}) | {
            "query": asked.q,
            "like": example_bytes(asked.example) if asked.example else asked.like,
            "box": asked.box and tuple(map(float, asked.box.split(","))),
        }

    def all_hits(asked: Search) -> sightdb.Hits:
        if not library.count_hits(**arguments(asked), up_to=_MAX_DOWNLOADED_HITS).is_exact:
            raise SightdbError(f"a download holds up to {_MAX_DOWNLOADED_HITS:,} hits; narrow the search")
        return library.search(**arguments(asked), limit=0)

    @api.get("/search")
    def search(asked: Annotated[Page, Query()]) -> Response:
        """Return a page of hits, what can be marked in each, and the `after` token of the next page."""
        hits = library.search(**arguments(asked))
        about = {name: getattr(hits, name) for name in ("next", "phrases", "by_appearance", "is_partial")}
        return json_response({"hits": hits, "markables": library.markables(hits), **about})

    @api.get("/search/count")
    def count(asked: Annotated[Search, Query()]) -> Response:
        """Count a search's hits, up to 1,000."""
        return json_response(library.count_hits(**arguments(asked)))

    @api.get("/search/table")
    def table(asked: Annotated[Search, Query()]) -> Response:
        """Download a search's hits as CSV."""
        hits = all_hits(asked).to_rows()
        rows = ((as_cell(path), *numbers) for path, *numbers in hits.rows)
        return download("sightdb results.csv", [as_csv([hits.columns, *rows]).encode()])

    @api.get("/search/files")
    def files(asked: Annotated[Search, Query()]) -> Response:
        """Download the originals of a search's hits as a ZIP archive."""
        return download("sightdb results.zip", library.archive(all_hits(asked)))

    @api.post("/examples")
    async def add_example(request: Request) -> Response:
        """Take the body as a picture to search by. The server holds the latest eight, in memory."""
        content = await request.body()
        example = hashlib.sha256(content).hexdigest()[:24]
        examples[example] = examples.pop(example, content)
        if len(examples) > _KEPT_EXAMPLES:
            del examples[next(iter(examples))]
        return json_response({"example": example}, 201)

    @api.get("/examples/{example}")
    def example_picture(example: str) -> Response:
        """Return a small JPEG of an example."""
        return jpeg_response(sightdb.draw(example_bytes(example), [], fit=(400, 300)))

    @api.get("/tags")
    def tags(limit: Annotated[int, Query(ge=1, le=200)] = 24) -> Response:
        """Return the commonest tags, each with a frame that shows it."""
        return json_response(library.common_tags(limit=limit))

    @api.get("/facets")
    def facets() -> Response:
        """Return the collections, and the manifest columns with their commonest values."""
        return json_response(library.facets())

    @api.get("/folders")
    def folders(under: str | None = None) -> Response:
        """Return the indexed folders directly under one, or the topmost."""
        return json_response(library.folders(under))
