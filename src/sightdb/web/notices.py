"""Carries what the library logs to the user whose request or job caused it."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sightdb.web.wording import for_page

_MAX_NOTICES, _MAX_CHARACTERS = 8, 500
_current = ContextVar[list[str] | None]("notices", default=None)


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notices, text = _current.get(), for_page(record.getMessage())[:_MAX_CHARACTERS]
        if notices is not None and text not in notices:
            notices[:] = [*notices, text][-_MAX_NOTICES:]


logging.getLogger("sightdb").addHandler(_Collector())


@contextmanager
def collecting(notices: list[str]) -> Iterator[None]:
    """Keep in `notices` the latest messages that the block logs."""
    with _current.set(notices):
        yield


class NoticeHeader:
    """ASGI middleware that gives a request's messages as a JSON list, in the header `Sightdb-Notices`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        notices = list[str]()

        async def with_notices(message: Message) -> None:
            if message["type"] == "http.response.start" and notices:
                message["headers"] = [*message["headers"], (b"sightdb-notices", json.dumps(notices).encode())]
            await send(message)

        with collecting(notices):
            await self._app(scope, receive, with_notices)
