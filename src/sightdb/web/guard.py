"""Authenticates requests by token, and refuses unknown host names, other origins and large bodies."""

import secrets
from collections.abc import Collection
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sightdb.web.responses import refusal, wants_page

_MAX_BYTES, _MAX_PICTURE_BYTES = 1 << 20, 64 << 20
_SIGN_IN_PAGE = Path(__file__).with_name("static") / "sign_in.html"
_PUBLIC = ("/static/sign_in.js", "/static/styles/base.css")
_POLICY = (
    b"default-src 'self'; img-src 'self' data:; media-src 'self' blob:; "
    b"frame-ancestors 'none'; base-uri 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Guard:
    """ASGI middleware that passes on only the requests that are allowed, and adds security headers."""

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str]) -> None:
        self._app = app
        self._token = token
        self._hosts = {host.lower() for host in hosts}
        # A browser sends a host's cookies to all of its ports, so ours is worth nothing once we have stopped.
        self._cookie = secrets.token_urlsafe(24)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *_HEADERS]
                MutableHeaders(scope=message).setdefault("cache-control", "no-cache")
            await send(message)

        if scope["type"] == "http":
            await (self._intercept(Request(scope)) or self._app)(scope, receive, with_headers)

    def _intercept(self, request: Request) -> Response | None:
        """Return a refusal, a redirect that trades a token for a cookie, or None to let a request pass."""
        headers, host = request.headers, request.headers.get("host", "").lower()
        name, _, port = host.rpartition(":") if host.rpartition(":")[2].isdecimal() else (host, "", "")
        if name.strip("[]") not in self._hosts:
            return refusal(request, 400, "the server was not started under this host name")
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return refusal(request, 403, "requests from other sites are refused")
        cookie = f"sightdb{port}"
        if request.method == "GET" and _matches(request.query_params.get("token", ""), self._token):
            rest = request.url.remove_query_params("token").query
            response = RedirectResponse("/" + request.url.path.lstrip("/\\") + (rest and f"?{rest}"), 303)
            response.set_cookie(cookie, self._cookie, max_age=30 * 86400, httponly=True, samesite="lax")
            return response
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        is_known = _matches(bearer, self._token) or _matches(request.cookies.get(cookie, ""), self._cookie)
        if not is_known and request.scope["path"] not in _PUBLIC:
            if wants_page(request):
                return FileResponse(_SIGN_IN_PAGE, 401)
            return refusal(request, 401, "sign in with the token in the address that the server gave")
        limit = _MAX_PICTURE_BYTES if request.scope["path"] == "/api/examples" else _MAX_BYTES
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > limit:
            return refusal(
                request, 413, f"this request must state its size, which is at most {limit >> 20} MB"
            )
        return None


def _matches(offered: str, secret: str) -> bool:
    return bool(offered) and secrets.compare_digest(offered.encode(errors="replace"), secret.encode())
