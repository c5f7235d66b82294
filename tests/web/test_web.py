"""The page in a real Chromium, and its JSON interface and guards."""

import re
import shutil
import subprocess

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests import made

ODD = '<b>"ring" & co</b>'


@pytest.fixture
def address(shapes, database, photos):
    (shapes.home / "web.token").write_text("\n")
    made.register(database, "ring", names=[ODD])
    made.scene("ring", seed=1).save(photos / "<img src=x>.png")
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
def page(address):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        tab, faults = browser.new_page(base_url=address.partition("/?")[0]), []
        tab.on("pageerror", lambda error: faults.append(error.message))
        tab.on(
            "request", lambda sent: sent.url.startswith((address[:17], "data:")) or faults.append(sent.url)
        )
        expect.set_options(timeout=60_000)
        tab.goto(address)
        yield tab
        browser.close()
    assert faults == []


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
        assert len(client.get("/api/openapi.json").json()["paths"]) == 15


def test_searching_and_reviewing_by_keyboard(page, shapes):
    page.get_by_label("Query").fill("ring and cro")
    expect(page.locator("option")).to_have_attribute("value", "ring and cross")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("did you mean 'cross'")
    page.get_by_label("Query").fill("ring")
    page.keyboard.press("Enter")
    expect(page.locator(".tile")).to_have_count(3)
    expect(page.get_by_text("<img src=x>.png")).to_be_visible()
    assert (page.url.endswith("/?q=ring"), page.locator("main img[src=x]").count()) == (True, 0)
    for key in "jny":
        page.keyboard.press(key)
    expect(page.locator("[data-mark]")).to_have_count(2)
    assert len(shapes.search("ring")) == 2
    for left in (1, 0):
        page.keyboard.press("u")
        expect(page.locator("[data-mark]")).to_have_count(left)
    page.keyboard.press("m")
    expect(page).to_have_url(re.compile(r"like=\d+"))
    expect(page.locator(".tile")).to_have_count(2)
    page.get_by_label("Confidence").fill("0.9")
    expect(page).to_have_url(re.compile(r"min_confidence=0.9"))
    expect(page.locator("#notice")).to_contain_text("shows no object")
    expect(page.locator(".tile")).to_have_count(0)
    page.get_by_label("Confidence").fill("0.3")
    expect(page.locator(".tile")).to_have_count(2)
    expect(page.locator("#notice")).to_be_hidden()


def test_a_video_opens_at_its_moment_and_boxes_start_a_class(page, shapes):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/?q=ring")
    page.get_by_text("film.mp4").click()
    expect(page.locator(".timeline a")).to_have_count(3)
    expect(page.locator(".objects").get_by_text(ODD)).to_be_visible()
    expect(page.locator("video")).to_have_js_property("currentTime", 22)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    frame_page = page.url
    for action in ("Start a new class", "Mark as missed"):
        page.goto(frame_page)
        area = page.locator(".overlay").bounding_box()
        for (x, y), act in ((made.BOX[:2], page.mouse.down), (made.BOX[2:], page.mouse.up)):
            page.mouse.move(area["x"] + x * area["width"] / 200, area["y"] + y * area["height"] / 160)
            act()
        page.get_by_label("Class of the drawn boxes").fill("hoop")
        page.get_by_text(action).click()
        expect(page.get_by_text("hoop", exact=True).first).to_be_visible(timeout=300_000)
    page.get_by_role("link", name="hoop").click()
    expect(page.get_by_text("1 right, 0 wrong")).to_be_visible()
    assert shapes.sql("select time_s, round(x0), round(y1) from marks").rows == [
        (2, pytest.approx(96, abs=1), pytest.approx(112, abs=1))
    ]
    page.get_by_text("Refine on the marks").click()
    page.get_by_text("Undo the refinement").click()
    expect(page.locator("#notice")).to_contain_text("Undone")
    page.get_by_text("Sweep known files").click()
    page.wait_for_url("/sweeps")
    expect(page.get_by_role("cell", name="done", exact=True)).to_have_count(2)
    expect(page.get_by_text("not a picture that sightdb can read")).to_be_visible()
    assert len(shapes.search("hoop", min_confidence=0)) >= 1


def test_long_stays_are_searched_for_and_a_whole_track_is_marked(page):
    page.goto("/?q=ring")
    expect(page.locator(".tile")).to_have_count(3)
    page.get_by_label("Seconds").fill("1.5")
    page.get_by_label("Seconds").blur()
    expect(page.locator(".tile")).to_have_count(1)
    page.get_by_text("film.mp4").click()
    for action, tracks in (("Wrong track", 2), ("Unmark", 3)):
        page.get_by_role("button", name=action).first.click()
        expect(page.get_by_role("button", name="Wrong track")).to_have_count(tracks - 1)
        assert len(page.request.get("/api/tracks?min_seconds=1.5").json()) == tracks
