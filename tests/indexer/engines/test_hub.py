"""Downloading a checkpoint, from a stand-in for the hub on this machine."""

import hashlib
import json
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest

from sightdb import SightdbError
from sightdb.indexer.engines.neural import checkpoints

NAME, REVISION = "someone/detector", "a" * 40
WEIGHTS = hashlib.shake_128().digest(12_000_000)
FILES = {
    "config.json": b'{"model_type": "owlvit"}',
    "preprocessor_config.json": b'{"image_mean": [0, 0, 0], "image_std": [1, 1, 1]}',
    "tokenizer.json": b"{}",
    "model.safetensors": WEIGHTS,
    "pytorch_model.bin": b"never fetched",
}
RECORDED = checkpoints.Checkpoint(
    NAME, REVISION, hashlib.sha256(hashlib.sha256(WEIGHTS).digest()).hexdigest(), 512
)


class Hub(BaseHTTPRequestHandler):
    """The server's `allowance` is how many more bytes of weights it sends before it drops connections."""

    def do_HEAD(self):
        content = FILES[self.path.rpartition("/")[2]]
        git_id = hashlib.sha1(b"blob %d\0%b" % (len(content), content))
        etag = (hashlib.sha256(content) if content is WEIGHTS else git_id).hexdigest()
        self.reply(200, len(content), {"ETag": f'"{etag}"', "X-Repo-Commit": REVISION})

    def do_GET(self):
        if self.path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in FILES]
            body = json.dumps({"id": NAME, "sha": REVISION, "siblings": siblings}).encode()
            self.reply(200, len(body))
        else:
            name, start = self.path.rpartition("/")[2], int(self.headers["Range"][6:-1])
            self.server.transfers.append((name, start))
            body = FILES[name][start if self.server.has_ranges else 0 :]
            self.reply(206 if self.server.has_ranges else 200, len(body))
            if name == "model.safetensors":
                body = body[: self.server.allowance]
                self.server.allowance -= len(body)
        self.wfile.write(body)

    def reply(self, status, length, headers=()):
        self.server.requests.append((self.path, self.headers["User-Agent"]))
        self.send_response(status)
        for key, value in {"Content-Length": length, **dict(headers)}.items():
            self.send_header(key, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    def resolve_only_loopback(host, *arguments, resolve=socket.getaddrinfo, **options):
        assert host == "127.0.0.1"
        return resolve(host, *arguments, **options)

    huggingface_hub.close_session()  # An earlier test may have left a connection to the real hub open.
    monkeypatch.setattr(socket, "getaddrinfo", resolve_only_loopback)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.transfers, server.requests, server.allowance, server.has_ranges = [], [], 10**9, True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("SIGHTDB_MODEL_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "theirs"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server
        server.shutdown()


def write_files(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in FILES.items():
        (folder / name).write_bytes(content)


def test_many_workers_download_once_and_then_need_no_network(hub, caplog):
    caplog.set_level(logging.INFO, "sightdb")
    with ThreadPoolExecutor(4) as pool:
        assert {*pool.map(checkpoints.identify, [NAME] * 4)} == {RECORDED}
    assert sorted(hub.transfers) == sorted((name, 0) for name in [*FILES][:4])
    assert caplog.messages[0].startswith(f"Downloading {NAME} (12 MB)")
    assert caplog.messages[-1] == "Downloaded 12 of 12 MB."
    assert not any("torch" in agent or "agent/" in agent for _, agent in hub.requests)
    hub.requests.clear()
    assert checkpoints.locate(checkpoints.identify(NAME)).name == REVISION
    assert not hub.requests


@pytest.mark.parametrize("has_ranges", [True, False])
def test_an_interrupted_download_resumes_at_its_revision(hub, has_ranges):
    hub.allowance = 5_000_000
    with pytest.raises(SightdbError, match="cannot be downloaded"):
        checkpoints.locate(RECORDED)
    hub.allowance, hub.transfers, hub.has_ranges = 10**9, [], has_ranges
    assert (checkpoints.locate(RECORDED) / "model.safetensors").read_bytes() == WEIGHTS
    assert hub.transfers == [("model.safetensors", 5_000_000)]
    assert all(REVISION in path for path, _ in hub.requests)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_only_a_damaged_file_is_fetched_again(hub, name):
    (checkpoints.locate(RECORDED) / name).write_bytes(b"damaged")
    hub.transfers.clear()
    assert (checkpoints.locate(RECORDED) / name).read_bytes() == FILES[name]
    assert hub.transfers == [(name, 0)]


def test_the_hub_clients_cache_is_used_if_it_is_whole(hub, tmp_path):
    write_files(snapshot := tmp_path / "theirs" / "models--someone--detector" / "snapshots" / REVISION)
    assert (checkpoints.locate(RECORDED), hub.requests) == (snapshot, [])
    (snapshot / "tokenizer.json").unlink()
    assert checkpoints.locate(RECORDED).is_relative_to(tmp_path / "cache")


def test_with_no_network_one_line_says_how_to_bring_the_model(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SightdbError, match=f"hf download {NAME} --revision {REVISION}") as raised:
        checkpoints.locate(RECORDED)
    (line,) = str(raised.value).splitlines()
    write_files(folder := tmp_path / line.rpartition(" to ")[2])
    assert checkpoints.locate(RECORDED) == folder
