"""Builds the web application, and serves it with uvicorn."""

import socket
from collections.abc import Callable, Collection
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from sightdb import Library, QueryError, SightdbError
from sightdb.saving import load_or_create_secret
from sightdb.web.api import routes
from sightdb.web.guard import Guard
from sightdb.web.notices import NoticeHeader
from sightdb.web.responses import refusal

_STATIC = Path(__file__).with_name("static")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def create_app(library: Library, token: str, hosts: Collection[str] = _LOOPBACK) -> ASGIApp:
    """Return the page and its API, guarded by a token, and reachable only under the names in `hosts`."""
    app = FastAPI(title="sightdb", openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    app.include_router(routes(library))
    app.mount("/static", StaticFiles(directory=_STATIC))
    for path in ("/", "/frame", "/classes", "/class", "/sweeps"):
        app.get(path, include_in_schema=False)(lambda: FileResponse(_STATIC / "index.html"))

    @app.exception_handler(SightdbError)
    def refused(request: Request, error: SightdbError) -> Response:
        if isinstance(error, QueryError):
            return refusal(request, 400, error.cause, position=error.position)
        return refusal(request, 400, str(error))

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return refusal(request, 422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}")

    @app.exception_handler(404)
    def unknown(request: Request, _: Exception) -> Response:
        return refusal(request, 404, "there is no such page")

    return Guard(NoticeHeader(app), token, hosts)


def serve(
    library: Library, host: str, port: int, names: Collection[str], ready: Callable[[str], None]
) -> None:
    """Serve until interrupted. `names` are extra host names to accept; `ready` is called with the URL."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SightdbError(f"cannot listen on {host}, port {port}: {error.strerror}; try --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    token = load_or_create_secret(library.home / "web.token")
    shown = next(iter(names), f"[{host}]" if ":" in host else host)
    app = create_app(library, token, {*_LOOPBACK, host, *names})
    ready(f"http://{shown}:{listener.getsockname()[1]}/?token={token}")
    config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])
