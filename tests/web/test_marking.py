"""Marking and undoing in a browser."""

import itertools
import re

import pytest
from playwright.sync_api import expect

from tests import generated, made
from tests.generated import Shown
from tests.web.steps import click, frame_page, side_by_side, verdicts


@pytest.fixture
def rings(shapes, photos):
    made.scene("ring", seed=1).save(photos / "second.png")
    shapes.index(photos)
    return shapes


def press(page, key, message):
    page.keyboard.press(key)
    expect(page.locator("#notice")).to_contain_text(message)


def test_undo_takes_back_exactly_the_last_action(page, rings):
    page.goto("/?q=ring")
    first = page.locator("article .stop").first
    first.focus()
    press(page, "y", "as right")

    first.focus()
    held = []
    page.route("**/api/actions/*", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/actions/*"):
        page.keyboard.press("n")
    page.keyboard.press("u")
    held[0].continue_()
    expect(page.locator("#notice")).to_contain_text("Undone")
    assert verdicts(rings) == [("ring", True)]

    for arrives, message in ((False, "had not been saved"), (True, "Undone")):
        page.route(
            "**/api/actions/*", lambda route, _, arrives=arrives: (arrives and route.fetch(), route.abort())
        )
        press(page, "n", "does not answer")
        page.unroute("**/api/actions/*")
        assert len(rings.search("ring")) == 2 - arrives
        press(page, "u", message)
        assert verdicts(rings) == [("ring", True)]
    press(page, "u", "as right")
    press(page, "u", "nothing to undo")
    assert verdicts(rings) == []


def test_marks_made_by_finger_outlast_back_and_reload(phone, rings):
    phone.goto("/?q=ring")
    first = phone.locator("article").first
    first.get_by_role("button", name="Wrong").tap()
    expect(first).to_have_attribute("data-mark", "wrong")
    phone.locator("article .stop").last.tap()
    expect(phone.locator(".objects li")).to_have_count(1)
    for move in (phone.go_back, phone.reload):
        move()
        expect(first).to_contain_text("ring box: wrong")
    first.get_by_role("button", name="Unmark").tap()
    expect(first).to_have_attribute("data-mark", "")
    assert (verdicts(rings), len(rings.search("ring"))) == ([], 2)


def test_a_double_click_in_a_frame_makes_one_mark(page, shapes, photos):
    side_by_side(photos / "three.png", "ring", "ring", "ring")
    shapes.index(photos / "three.png", settings={"min_pixels": 0})
    page.goto(frame_page(shapes, photos))
    page.get_by_role("button", name="Wrong").first.hover()
    for _ in range(2):
        page.mouse.down()
        page.mouse.up()
        page.wait_for_timeout(180)
    expect(page.locator("li").first).to_have_attribute("data-mark", "wrong")
    press(page, "u", "Undone")
    assert verdicts(shapes) == []
    for key in "jnu":
        page.keyboard.press(key)
    press(page, "y", "as right")
    assert verdicts(shapes) == [("ring", True)]


def test_a_hit_with_several_objects_asks_which_is_wrong(page, shapes, photos):
    side_by_side(photos / "three.png", "ring", "ring", "cross")
    shapes.index(photos / "three.png", settings={"min_pixels": 0})
    tile, dialog = page.locator("article"), page.get_by_role("dialog", name="Which is wrong?")
    page.goto("/?q=ring left of cross")
    tile.locator(".stop").focus()
    for _ in range(2):
        page.keyboard.press("n")
    expect(dialog).to_be_visible()
    assert verdicts(shapes) == []
    click(dialog.locator("li", has_text="cross"), "Wrong")
    expect(dialog.locator("#notice")).to_contain_text("the box of “cross” as wrong")
    page.keyboard.press("Escape")
    expect(tile).to_contain_text("boxes, 1 wrong")
    assert verdicts(shapes) == [("cross", False)]

    page.goto("/?q=ring")
    click(tile, "Wrong")
    click(dialog, "All 2 of “ring” are wrong")
    expect(tile).to_have_attribute("data-mark", "wrong")
    assert shapes.search("ring") == []


def test_a_video_s_hit_is_marked_by_its_track(page, shapes, photos):
    made.film(photos / "film.mp4", ("cross", 2), ("ring", 3))
    shapes.index(photos, sampling={"frames": 0.5})
    page.goto("/?q=ring&min_seconds=1.5")
    expect(page.locator("article")).to_have_text([re.compile("film.mp4.*ring track")])
    click(page, "Wrong")
    expect(page.locator("article")).to_contain_text("ring track: wrong")
    assert shapes.search("ring", media="video") == []
    click(page, "Undo")
    expect(page.locator("article")).to_have_attribute("data-mark", "")
    page.get_by_text("film.mp4").click()
    click(page, "Wrong track")
    expect(page.locator(".track")).to_have_count(1)
    click(page, "Unmark")
    expect(page.locator(".track")).to_have_count(2)


def test_labels_cover_neither_one_another_nor_a_small_object(page, library, database):
    generated.register(database)
    objects = [
        ("dog", 0.9, (9, 0, 60, 60)),
        ("cat", 0.6, (9, 0, 60, 60)),
        ("puppy", 0.5, (10, 1, 58, 60)),
        ("car", 0.4, (96, 1, 99, 3)),
    ]
    generated.store(database, [Shown("/a.jpg", None, generated.CLASSES, objects)])
    page.goto(frame_page(library, "/a.jpg", "dog"))
    expect(page.locator(".box > span[style]")).to_have_count(4)
    areas = [part.bounding_box() for part in (*page.locator(".box > span").all(), page.locator(".box").last)]
    for a, b in itertools.combinations(areas, 2):
        shared = [
            min(a[edge] + a[side], b[edge] + b[side]) - max(a[edge], b[edge])
            for edge, side in (("x", "width"), ("y", "height"))
        ]
        assert min(shared) < 0.5
