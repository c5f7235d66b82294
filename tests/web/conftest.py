"""A server on a thread of the test's process, and a page in a real Chromium."""

import shutil
import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from sightdb.web.app import create_app

TOKEN = "the-token"
expect.set_options(timeout=60_000)


class Server:
    """It can be stopped, and started again on the same port."""

    def __init__(self, library):
        self._library, self._port = library, 0

    def start(self):
        listener = socket.create_server(("127.0.0.1", self._port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        options = {"log_config": None, "lifespan": "off", "ws": "none", "timeout_graceful_shutdown": 1}
        self._server = uvicorn.Server(uvicorn.Config(create_app(self._library, TOKEN), **options))
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


@pytest.fixture
def server(library):
    running = Server(library)
    running.start()
    yield running
    running.stop()


@pytest.fixture(scope="package")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        )
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium, server):
    """A function that opens a signed-in tab. An uncaught error, or a request elsewhere, fails the test."""
    contexts, faults = [], []
    allowed = (server.url, f"blob:{server.url}", "data:")

    def opened(**options):
        contexts.append(context := chromium.new_context(base_url=server.url, **options))
        context.request.get(f"/?token={TOKEN}", max_redirects=0)
        tab = context.new_page()
        tab.set_default_timeout(60_000)
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("request", lambda sent: sent.url.startswith(allowed) or faults.append(sent.url))
        return tab

    yield opened
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(open_page):
    return open_page()


@pytest.fixture
def phone(open_page):
    return open_page(viewport={"width": 390, "height": 640}, has_touch=True, is_mobile=True)
