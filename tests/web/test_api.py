"""The JSON interface of `sightdb serve`: its guards, downloads and messages."""

import ast
import csv
import io
import re
import subprocess
import time
import zipfile
from pathlib import Path

import httpx
import pytest

import sightdb
from sightdb.indexer.formats.exports.archive import LEFT_OUT
from sightdb.web.wording import for_page
from tests import made
from tests.web.conftest import TOKEN


@pytest.fixture
def address(shapes, photos):
    (shapes.home / "web.token").write_text("\n")
    made.film(photos / "film.mp4", ("cross", 2), ("ring", 2), start_s=20)
    (photos / "bad.jpg").write_text("text")
    shapes.index(photos)
    with subprocess.Popen(
        [made.PROGRAM, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@pytest.fixture
def client(server):
    headers = {"authorization": f"Bearer {TOKEN}"}
    with httpx.Client(base_url=server.url, headers=headers, trust_env=False, timeout=120) as opened:
        yield opened


def test_the_guards(address, photos):
    base, token = address.split("/?token=")
    with httpx.Client(base_url=base, trust_env=False) as client:
        assert base.startswith("http://127.0.0.1:")
        assert {
            client.get(path).status_code for path in ("/", "/api/status", "/static/main.js", "/?token=no")
        } == {401}
        entered = client.get(f"//example.org/?q=ring&token={token}".replace("//", base + "//", 1))
        assert entered.headers["location"] == "/example.org/?q=ring"
        assert "HttpOnly" in entered.headers["set-cookie"]
        assert token not in entered.headers["set-cookie"]
        assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
        assert client.get("/api/status", headers={"host": "example.org"}).status_code == 400
        assert (
            client.post(
                "/api/class/undo", json={"name": "ring"}, headers={"origin": "http://127.0.0.1:1"}
            ).status_code
            == 403
        )
        assert client.post("/api/marks", content=bytes(2 << 20)).status_code == 413

        hits = {hit["path"]: hit["frame_id"] for hit in client.get("/api/search?q=ring").json()["hits"]}
        filters = {"q": "ring", "media": "video", "path": str(photos), "limit": 0}
        assert [hit["path"] for hit in client.get("/api/search", params=filters).json()["hits"]] == [
            str(photos / "film.mp4")
        ]
        video = f"/api/frames/{hits[str(photos / 'film.mp4')]}/video"
        assert client.get(video, headers={"range": "bytes=4-7"}).content == b"ftyp"
        (photos / "film.mp4").unlink()
        (photos / "film.mp4").symlink_to(photos / "bad.jpg")
        for path, cause in {
            video: "has changed",
            video.replace("video", "picture"): "has changed",
            f"/api/frames/{hits[str(photos / 'ring.png')]}/video": "not a video",
            "/api/frames/999/picture": "no frame 999",
            f"/api/frames/{2**70}": "frame_id",
            "/api/search?q=ring+and": "ends where",
            "/api/search?q=ring&since=2022&until=2021": "swap them",
            "/api/search?q=ring&where=city%3DParis": "no file has a column 'city'",
            "/api/class?name=%00": "cannot name",
        }.items():
            assert cause in client.get(path).json()["error"]
        described = client.get("/api/openapi.json").json()["paths"]
        manual = (Path(__file__).parents[2] / "docs" / "web.md").read_text()
        assert [path for path in described if re.sub(r"\{\w+\}", "ID", path) not in manual] == []


def test_the_released_calls_for_marks_and_classes(client, shapes, photos):
    shapes.index(photos)
    (hit,) = client.get("/api/search?q=ring").json()["hits"]
    drawn = {"frame_id": hit["frame_id"], "box": hit["detections"][0]["box"]}
    wrong = client.post("/api/marks", json={**drawn, "name": "ring", "right": False}).json()
    assert client.get("/api/search?q=ring").json()["hits"] == []
    client.delete(f"/api/marks/{wrong['mark_id']}")
    client.post("/api/marks", json={**drawn, "name": "ring", "right": True})
    assert client.post("/api/class/refine", json={"name": "ring"}).json()["info"]["version"] == 2
    assert client.post("/api/class/undo", json={"name": "ring"}).json()["version"] == 3
    added = client.post("/api/classes", json={"name": "hoop", "engine": "dpm", "boxes": [drawn]})
    assert (added.status_code, added.json()["name"]) == (201, "hoop")
    assert client.post("/api/class/sweep", json={"name": "hoop"}).status_code == 202
    while (job := client.get("/api/jobs").json()[0])["state"] == "running":
        time.sleep(0.05)
    assert (job["state"], job["result"]["files"]) == ("done", 2)


def test_downloads_hold_the_results_and_names_stay_text(client, shapes, photos):
    names = ['=1+1 "a";\r\n.png', "caf\udce9.png", "gone.png", "trip/ring.png"]
    (photos / "trip").mkdir()
    for seed, name in enumerate(names, 1):
        made.scene("ring", seed=seed).save(photos / name)
    shapes.index(photos)
    (photos / "gone.png").unlink()

    rows = [*csv.DictReader(io.StringIO(client.get("/api/search/table?q=ring").text))]
    assert [row["path"] for row in rows] == [path for path, *_ in shapes.search("ring").to_rows().rows]
    archive = zipfile.ZipFile(io.BytesIO(client.get("/api/search/files?q=ring").content))
    assert {*archive.namelist()} == {names[0], "caf\\xe9.png", "ring.png", "trip/ring.png", LEFT_OUT}
    assert archive.read("trip/ring.png") == (photos / "trip/ring.png").read_bytes()
    assert b"gone.png" in archive.read(LEFT_OUT)

    original = client.get(f"/api/frames/{shapes.search('ring', path=photos / names[0])[0].frame_id}/original")
    assert original.content == (photos / names[0]).read_bytes()
    assert original.headers["content-disposition"].endswith("''%3D1%2B1%20%22a%22%3B%0D%0A.png")
    refused = client.get("/api/search?q=ring&collection=<b>", headers={"accept": "text/html"})
    assert ("&lt;b&gt;" in refused.text, "<b>" in refused.text) == (True, False)


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        (
            "there is no collection 'a'; `sightdb status` lists them",
            "there is no collection 'a'; the page Sweeps lists them",
        ),
        ("a worker crashed; try again with --workers 1", "a worker crashed"),
        ("/a; --b/c.jpg: it was moved", "/a; --b/c.jpg: it was moved"),
        ("there is no class 'x; --y'; did you mean 'x'?", "there is no class 'x; --y'; did you mean 'x'?"),
    ],
)
def test_advice_is_reworded_and_names_are_kept(message, reworded):
    assert for_page(message) == reworded


def test_no_message_that_the_page_can_meet_names_a_command_or_an_option():
    root, left = Path(sightdb.__file__).parent, []
    for folder in ("store/search", "store/results", "store/catalog", "indexer/sweep", "indexer/media"):
        for path in (root / folder).rglob("*.py"):
            for call in ast.walk(ast.parse(path.read_text())):
                if isinstance(call, ast.Call) and re.search(r"Error$|^log\.", ast.unparse(call.func)):
                    for text in call.args:
                        parts = text.values if isinstance(text, ast.JoinedStr) else [text]
                        message = "".join(
                            str(part.value) if isinstance(part, ast.Constant) else "X" for part in parts
                        )
                        left += re.findall(r".*(?:`sightdb|\B--[a-z]).*", for_page(message))
    assert left == []
