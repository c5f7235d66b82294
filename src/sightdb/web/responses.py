"""Turns results into HTTP responses."""

import base64
import html
import io
import json
from collections.abc import Iterable
from dataclasses import is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse

from sightdb.web.wording import for_page

if TYPE_CHECKING:
    from PIL import Image

_REFUSAL_PAGE = Path(__file__).with_name("static") / "refusal.html"


def json_response(value: Any, status: int = 200) -> Response:
    """Return a value as ASCII JSON, so that file names which are not UTF-8 survive too."""
    return Response(json.dumps(value, default=_plain), status, media_type="application/json")


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if is_dataclass(value):
        return {"class" if key == "class_name" else key: field for key, field in vars(value).items()}
    return value.isoformat()


def jpeg_response(image: Image.Image) -> Response:
    """Return a picture that the browser may keep for ten minutes."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    return Response(file.getvalue(), 200, {"cache-control": "private, max-age=600"}, "image/jpeg")


def download(name: str, blocks: Iterable[bytes]) -> Response:
    """Return bytes for the browser to save under that name, and never to show."""
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='', errors='replace')}"
    return StreamingResponse(blocks, 200, {"content-disposition": disposition}, "application/octet-stream")


def wants_page(request: Request) -> bool:
    """Return whether a browser will show the response by itself, and no script will read it."""
    return "text/html" in request.headers.get("accept", "")


def refusal(request: Request, status: int, cause: str, **details: Any) -> Response:
    """Return an error in the page's words: as a small page for a browser, and otherwise as JSON."""
    cause = for_page(cause)
    if wants_page(request):
        page = _REFUSAL_PAGE.read_text().replace("CAUSE", html.escape(cause))
        return HTMLResponse(page.encode(errors="replace"), status)
    return json_response({"error": cause, **details}, status)
