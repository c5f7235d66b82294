"""Who may use the page: the holder of a token, by one of its own names, and from no other site."""

import secrets
from collections.abc import Collection

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_MOST_BYTES = 1 << 20
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Guard:
    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str]) -> None:
        self._app = app
        self._token = token
        self._hosts = {host.lower() for host in hosts}
        # A browser sends a host's cookies to all of its ports, so ours is worth nothing once we have stopped.
        self._pass = secrets.token_urlsafe(24)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *_HEADERS]
            await send(message)

        if scope["type"] == "http":
            await (self._turned_away(Request(scope)) or self._app)(scope, receive, with_headers)

    def _turned_away(self, request: Request) -> Response | None:
        headers, host = request.headers, request.headers.get("host", "").lower()
        name, _, port = host.rpartition(":") if host.rpartition(":")[2].isdecimal() else (host, "", "")
        if name.strip("[]") not in self._hosts:
            return _refusal(400, "this is not one of the server's names; see --allow-host")
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return _refusal(403, "requests from other sites are refused")
        cookie = f"sightdb{port}"
        if request.method == "GET" and _same(request.query_params.get("token", ""), self._token):
            rest = request.url.remove_query_params("token").query
            response = RedirectResponse("/" + request.url.path.lstrip("/\\") + (rest and f"?{rest}"), 303)
            response.set_cookie(cookie, self._pass, max_age=30 * 86400, httponly=True, samesite="lax")
            return response
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if not (_same(bearer, self._token) or _same(request.cookies.get(cookie, ""), self._pass)):
            return _refusal(401, "open the address with a token that `sightdb serve` printed")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _MOST_BYTES:
            return _refusal(413, f"a request must state its length, which is at most {_MOST_BYTES:,} bytes")
        return None


def _same(given: str, secret: str) -> bool:
    return bool(given) and secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def _refusal(status: int, cause: str) -> Response:
    return JSONResponse({"error": cause}, status)
