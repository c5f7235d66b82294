"""Playback and the timeline in Chromium, and playback and Back in Firefox."""

import re
import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.marionette import Marionette
from playwright.sync_api import expect

from tests import made
from tests.web.conftest import TOKEN
from tests.web.steps import click, frame_page, many_hits

# The picture that is showing is a dark ring if the middle of its box is light, and a cross if that is dark.
SHAPE_SHOWN = """(() => {
    const video = document.querySelector("video"), pen = new OffscreenCanvas(200, 160).getContext("2d");
    if (!video || video.hidden || video.readyState < 2 || video.seeking) return null;
    pen.drawImage(video, 0, 0, 200, 160);
    return pen.getImageData(128, 80, 1, 1).data[0] > 80 ? "ring" : "cross";
})()"""


def make_video(path, **options):
    """A ring for 11 seconds, and then a cross, which starts in the second converted part."""
    if path.suffix == ".gif":
        made.shot("ring").save(
            path, save_all=True, append_images=[made.shot("cross", 50)], duration=[11000, 2000]
        )
    else:
        made.film(path, ("ring", 11), ("cross", 2), **options)
    return path


@pytest.mark.parametrize(
    ("name", "options", "source"),
    [
        ("a.mp4", {}, "/api"),
        ("late.mkv", {"start_s": 20}, "blob"),
        ("a.avi", {}, "blob"),
        ("a.gif", {}, "blob"),
    ],
)
def test_every_format_plays_from_its_moment(page, shapes, tmp_path, name, options, source):
    shapes.index(path := make_video(tmp_path / name, **options))
    page.goto(frame_page(shapes, path, "cross"))
    click(page, "Play")
    assert page.wait_for_function(f"() => {SHAPE_SHOWN}").json_value() == "cross"
    assert page.locator("video").get_attribute("src").startswith(source)
    page.get_by_label("Position in the video").fill("9.5")
    page.wait_for_function(f"() => {SHAPE_SHOWN} == 'ring'")
    if page.get_by_role("button", name="Play", exact=True).is_visible():  # It had reached the end.
        click(page, "Play")
    page.wait_for_function(f"() => {SHAPE_SHOWN} == 'cross'")


def test_the_timeline_spans_the_video_and_follows_the_slider(page, shapes, database, tmp_path):
    made.film(tmp_path / "half.mp4", ("ring", 15), ("nothing", 15))
    shapes.index(tmp_path / "half.mp4")
    with database.transaction() as connection:
        connection.exec_driver_sql("UPDATE sightdb_store.detection SET confidence = 0.6")
    page.goto(frame_page(shapes, tmp_path / "half.mp4"))
    expect(page.locator(".track")).to_be_visible()
    for kind in (".appearance", ".track"):
        widths = [page.locator(part).first.bounding_box()["width"] for part in (kind, ".lanes")]
        assert widths[0] / widths[1] == pytest.approx(0.5, abs=0.02)
    expect(page.locator(".labels span")).to_have_text(["0:00", "0:05", "0:10", "0:15", "0:20", "0:25"])
    page.get_by_label("Position in the video").fill("24")
    expect(page.locator(".timeline")).to_have_css("--playhead", re.compile(r"^80\.\d+%"))
    page.get_by_label("Confidence").fill("0.7")
    expect(page.locator(".appearance")).to_have_count(0)
    page.reload()
    expect(page.get_by_label("Confidence")).to_have_value("0.7")
    expect(page.get_by_text("Nothing was found")).to_be_visible()


@pytest.fixture
def firefox(server, tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox on the PATH")
    browser = Marionette(
        bin=program,
        headless=True,
        port=0,
        gecko_log=str(tmp_path / "gecko.log"),
        prefs={"network.dns.disabled": True},
    )
    try:
        browser.start_session()
        browser.timeout.implicit = 60
        browser.navigate(f"{server.url}/sweeps?token={TOKEN}")
        yield browser
    finally:
        browser.cleanup()


def test_playback_and_back_in_firefox(firefox, server, library, database, tmp_path):
    def wait_for(expression):
        return Wait(firefox, timeout=60).until(
            lambda _: firefox.execute_script(f"return {expression}", sandbox=None)
        )

    many_hits(database)
    tiles = "document.querySelectorAll('article')"
    firefox.navigate(f"{server.url}/?q=dog")
    for loaded in (50, 100, 150):
        wait_for(f"{tiles}.length == {loaded}")
        firefox.execute_script(f"{tiles}[{min(loaded - 1, 110)}].scrollIntoView({{block: 'center'}})")
    place = wait_for("scrollY")
    firefox.find_elements(By.CSS_SELECTOR, "article .stop")[110].click()
    wait_for("document.querySelector('.objects')")
    for move in (firefox.go_back, firefox.refresh):
        move()
        wait_for(f"{tiles}.length == 150 && Math.abs(scrollY - {place}) < 2")
        assert wait_for("document.querySelector('[type=search]').value") == "dog"

    made.register(database, "cross")
    for name in ("a.mp4", "a.avi"):
        library.index(path := make_video(tmp_path / name), classes="cross")
        firefox.navigate(server.url + frame_page(library, path, "cross"))
        firefox.find_element(By.XPATH, "//button[.='Play']").click()
        assert wait_for(SHAPE_SHOWN) == "cross"
        wait_for("document.querySelector('video').ended")
