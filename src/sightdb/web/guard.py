"""Authenticates requests by token, and refuses unknown host names, other origins and large bodies."""

import secrets
from collections.abc import Collection

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_MAX_BYTES = 1 << 20
_POLICY = b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'"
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
            await send(message)

        if scope["type"] == "http":
            await (self._intercept(Request(scope)) or self._app)(scope, receive, with_headers)

    def _intercept(self, request: Request) -> Response | None:
        """Return a refusal, a redirect that trades a token for a cookie, or None to let a request pass."""
        headers, host = request.headers, request.headers.get("host", "").lower()
        name, _, port = host.rpartition(":") if host.rpartition(":")[2].isdecimal() else (host, "", "")
        if name.strip("[]") not in self._hosts:
            return _refusal(400, "this is not one of the server's names; see --allow-host")
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return _refusal(403, "requests from other sites are refused")
        cookie = f"sightdb{port}"
        if request.method == "GET" and _matches(request.query_params.get("token", ""), self._token):
            rest = request.url.remove_query_params("token").query
            response = RedirectResponse("/" + request.url.path.lstrip("/\\") + (rest and f"?{rest}"), 303)
            response.set_cookie(cookie, self._cookie, max_age=30 * 86400, httponly=True, samesite="lax")
            return response
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if not (_matches(bearer, self._token) or _matches(request.cookies.get(cookie, ""), self._cookie)):
            return _refusal(401, "open the address with a token that `sightdb serve` printed")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _MAX_BYTES:
            return _refusal(413, f"a request must state its length, which is at most {_MAX_BYTES:,} bytes")
        return None


def _matches(offered: str, secret: str) -> bool:
    return bool(offered) and secrets.compare_digest(offered.encode(errors="replace"), secret.encode())


def _refusal(status: int, cause: str) -> Response:
    return JSONResponse({"error": cause}, status)
