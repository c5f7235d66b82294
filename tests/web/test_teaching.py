"""Teaching classes, looking after them, and following sweeps, in a browser."""

import re

from playwright.sync_api import expect

from tests import made
from tests.indexer.training_runs.test_vocabularies import learned  # noqa: F401 - It is a fixture.
from tests.web.steps import click, draw_box, frame_page, verdicts


def test_boxes_from_several_pictures_make_a_class_and_later_ones_join_it(page, shapes, photos):
    for seed in (1, 2):
        made.scene("ring", seed=seed).save(photos / f"{seed}.png")
    shapes.index(photos)
    jobs = page.locator("#jobs")
    for name in ("ring.png", "1.png"):
        page.goto(frame_page(shapes, photos / name))
        draw_box(page)
    expect(page.get_by_text("2 boxes from 2 pictures")).to_be_visible()
    page.keyboard.type("hoop\n")
    expect(jobs).to_contain_text("Version 1 of “hoop” is ready", timeout=300_000)

    page.goto(frame_page(shapes, photos / "2.png"))
    page.get_by_role("button", name="Draw a box").press("Enter")
    for key in [*["ArrowRight"] * 6, *["ArrowUp"] * 2, *["Shift+ArrowDown"] * 5, "Enter", "Enter"]:
        page.keyboard.press(key)
    expect(jobs).to_contain_text("Version 2 of “hoop” is ready", timeout=300_000)
    assert len(shapes.class_details("hoop").examples) == 3

    page.goto("/?q=hoop")
    expect(page.get_by_text("4 files have not been swept for “hoop”")).to_be_visible()
    page.goto("/class?name=hoop")
    expect(page.locator(".warning")).to_contain_text("not been swept on 4 files")
    click(page, "Sweep known files")
    expect(jobs).to_contain_text("4 files swept")
    expect(page.locator(".warning")).to_have_count(0)
    assert len(shapes.search("hoop", min_confidence=0)) >= 3


def test_classes_come_from_a_name_or_a_vocabulary(page, learned):  # noqa: F811
    jobs = page.locator("#jobs")
    page.goto("/classes?words=duck")
    for outcome in ("Version 1 of “toy duck” is ready", "already exists; pick another name"):
        page.get_by_label("Name of the new class").fill("toy duck")
        page.keyboard.press("Enter")
        expect(jobs.locator(".message")).to_have_text([re.compile(outcome)])
    click(page, "Add the everyday vocabulary")
    expect(jobs).to_contain_text(re.compile(r"Added 1,\d{3} classes"))
    expect(page.get_by_role("link", name="duck", exact=True)).to_be_visible()
    assert {"toy duck", "duck"} < {*learned}


def test_a_swipe_scrolls_and_a_finger_draws_once_asked(phone, shapes, photos):
    shapes.index(photos)
    phone.goto(frame_page(shapes, photos / "cross.png"))
    session = phone.context.new_cdp_session(phone)

    def swipe():
        area = phone.locator(".drawing").bounding_box()
        x, y = area["x"] + 200, area["y"] + area["height"] - 20
        for step, kind in enumerate(["touchStart", *["touchMove"] * 8]):
            points = [{"x": x - 4 * step, "y": y - 12 * step}]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    swipe()
    expect(phone.locator("html")).not_to_have_js_property("scrollTop", 0)
    assert (phone.locator(".drawn .box").count(), phone.evaluate("document.documentElement.scrollWidth")) == (
        0,
        390,
    )
    phone.get_by_role("button", name="Draw a box").tap()
    swipe()
    phone.get_by_label("Class of the drawn boxes").fill("ring")
    click(phone, "Only mark as missed")
    expect(phone.locator("li[data-mark=right]")).to_contain_text("ring")
    assert verdicts(shapes) == [("ring", True)]


def test_refining_restoring_renaming_and_deleting(page, shapes, photos, tmp_path):
    for seed in range(1, 5):
        for shape in ("ring", "cross"):
            made.scene(shape, seed=seed).save(photos / f"{shape}{seed}.png")
    shapes.index(photos)
    shapes.evaluate(
        made.voc_dataset(tmp_path / "labelled", {"a": ("ring", [("ring", made.BOX, 0)])}), classes="ring"
    )
    for hit in shapes.search("ring or cross"):
        shapes.mark(hit.frame_id, "ring", made.BOX, right="ring" in hit.path.rpartition("/")[2])
    page.goto("/classes?words=rin")
    page.get_by_role("link", name="ring").click()
    click(page, "Refine on the marks")
    expect(page.locator("#jobs")).to_contain_text("is refined")
    page.reload()
    expect(page.get_by_text("Version 1, in use before: AP 1.00")).to_be_visible()
    expect(page.get_by_text("too few to tell")).to_be_visible()
    expect(page.get_by_text("Measured for version 1, while version 2 is in use")).to_be_visible()
    click(page, "Dismiss")
    click(page, "Undo the refinement")
    expect(page.locator("#notice")).to_contain_text("undone")
    click(page, "Restore version 2")
    expect(page.locator("#notice")).to_contain_text("Version 2 is back")

    click(page, "Remove the mark on cross1.png")
    expect(page.get_by_text("5 right, 4 wrong")).to_be_visible()
    click(page, "Rename")
    for name, message in (("cross", "already exists"), ("hoop", "Renamed")):
        page.get_by_label("New name").fill(name)
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text(message)
    click(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("4 versions, .* and 9 marks"))
    click(page, "Delete for good")
    expect(page.locator("tbody tr")).to_have_text([re.compile("cross")])


def test_the_page_of_sweeps_is_steady_and_complete(page, shapes, photos):
    for number in range(67):
        (photos / f"bad{number}.jpg").write_text(f"text {number}")
    shapes.index(photos)
    page.goto("/sweeps")
    expect(page.get_by_text("not a picture that sightdb can read")).to_have_count(67)
    last = page.get_by_text(str(photos / "bad")).last
    last.scroll_into_view_if_needed()
    last.select_text()
    shapes.index()
    expect(page.get_by_role("cell", name="done", exact=True)).to_have_count(2)
    assert page.evaluate("getSelection().toString()") == last.inner_text()
    assert page.evaluate("scrollY") > 500


def test_a_sweep_says_that_it_had_nothing_to_do_or_could_not_reach_the_files(page, shapes, photos):
    shapes.index(photos)
    page.goto("/sweeps")
    for outcome in ("Nothing to do: 2 files unchanged", "2 files could not be reached"):
        click(page, "Sweep known files")
        expect(page.locator("#jobs")).to_contain_text(outcome)
        expect(page.locator("tbody tr").first).to_contain_text(outcome)
        photos = photos.rename(photos.with_name(photos.name + " unplugged"))


def test_progress_shows_within_a_long_video(page, shapes, tmp_path):
    made.video(tmp_path / "long.mp4", [(time_s, made.scene("ring")) for time_s in (0, 31, 32)], gop=1)
    page.goto("/sweeps")
    shown = []

    def watch(done, total):
        if 0 < done < total:
            expect(page.get_by_role("cell", name="50% of 1 file")).to_be_visible()
            shown.append(page.get_by_role("progressbar").get_attribute("value"))

    shapes.index(tmp_path / "long.mp4", progress=watch)
    assert shown == ["0.5"]
