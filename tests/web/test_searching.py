"""Searching in a browser: the address, the history, filters, examples and messages."""

import base64
import re

from playwright.sync_api import expect

from tests import made
from tests.web.conftest import TOKEN
from tests.web.steps import ODD, click, frame_page, many_hits, search

TOP_OF_GRID = "Math.round(document.querySelector('.grid').getBoundingClientRect().top)"


def test_back_and_reload_keep_the_list_the_place_and_the_query(page, database):
    many_hits(database)
    tiles, query = page.locator("article"), page.get_by_label("Query")
    page.goto("/?q=dog&collection=family")
    expect(page.get_by_text("10 hits")).to_be_visible()
    expect(page.get_by_label("Collection")).to_have_value("family")
    click(page, "Clear filters")
    expect(page.get_by_text("160 hits")).to_be_visible()
    for loaded in (50, 100):
        expect(tiles).to_have_count(loaded)
        tiles.last.scroll_into_view_if_needed()
    expect(tiles).to_have_count(150)
    link = tiles.nth(110).locator(".stop")
    link.scroll_into_view_if_needed()
    place = page.evaluate(TOP_OF_GRID)
    link.click()
    expect(page.get_by_role("heading", name="110.jpg")).to_be_visible()
    for move in (page.go_back, page.reload):
        move()
        expect(tiles).to_have_count(150)
        expect(link).to_be_focused()
        assert page.evaluate(TOP_OF_GRID) == place < -5000

    search(page, "cat")
    expect(tiles).to_have_count(1)
    page.go_back()
    expect(tiles).to_have_count(150)
    expect(query).to_have_value("dog")


def test_browsing_filtering_and_downloading(page, library, database, photos):
    made.register(database, "cross", "ring", names=[ODD, "ring"])
    (photos / "trip").mkdir()
    made.scene("cross", seed=1).save(photos / "trip" / "<img src=x>.png")
    (photos / "list.csv").write_text(
        "path,city,taken_at\ncross.png,Paris,2021-06-01\nring.png,Lyon,2021-06-01\n"
        "trip/<img src=x>.png,Lyon,2023-01-01\n"
    )
    library.index(photos / "list.csv")
    tiles = page.locator("article")
    page.goto("/")
    expect(page.locator(".tile").first).to_have_text(f"{ODD}2 files")
    page.locator(".tile").first.click()
    expect(tiles).to_have_count(2)
    expect(page.get_by_text("<img src=x>.png")).to_be_visible()
    assert page.locator("main img[src=x], main b b").count() == 0

    page.get_by_text("Filters").click()
    page.get_by_label("Folder").focus()
    expect(page.locator(f"option[value='{photos}/trip']")).to_be_attached()
    for label, value, name in (
        ("Folder", f"{photos}/trip", "<img"), ("Taken until", "2022-01-01", "cross.png"),
        ("Value", "Paris", "cross.png"),
    ):  # fmt: skip
        page.get_by_label(label).fill(value)
        page.keyboard.press("Enter")
        expect(tiles).to_have_text([re.compile(name)])
        with page.expect_download() as download:
            click(page, "Download list")
        assert [name in line for line in download.value.path().read_text().splitlines()] == [False, True]
        click(page, "Clear filters")
        expect(tiles).to_have_count(2)

    page.get_by_label("Query").fill("ring or rin")
    expect(page.locator("option[value='ring or ring']")).to_be_attached()
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("did you mean 'ring'")
    expect(page.locator("#notice")).to_contain_text("on the page Classes")
    page.goto("/?q=ring&min_confidence=0.001")
    expect(page.locator(".warning")).to_have_text(re.compile(r"Sweeps stored only .* of 'ring'\.$"))


def test_examples_show_beside_their_results(page, shapes, database, photos):
    made.scene("ring", seed=1).save(photos / "other.png")
    shapes.index(photos)
    with database.transaction() as connection:
        connection.exec_driver_sql("UPDATE sightdb_store.detection SET confidence = 0.25")
    page.goto("/?q=ring&min_confidence=0.2")
    page.get_by_label("Similar pictures").first.click()
    expect(page.locator("article")).to_have_count(1)
    expect(page.get_by_alt_text("The example")).to_have_js_property("naturalWidth", 200)

    for event, field in (
        ("paste", "ClipboardEvent('paste', {clipboardData"),
        ("drop", "DragEvent('drop', {dataTransfer"),
    ):
        page.goto("/?min_confidence=0.2")
        expect(page.get_by_label("Query")).to_be_visible()
        content = (photos / "cross.png").read_bytes() if event == "paste" else b"no picture"
        page.evaluate(
            f"""text => {{
                const data = new DataTransfer();
                data.items.add(new File([Uint8Array.fromBase64(text)], "a.png"));
                dispatchEvent(new {field}: data}}));
            }}""",
            base64.b64encode(content).decode(),
        )
        if event == "paste":
            expect(page.locator("article")).to_have_text([re.compile("cross.png")])
            expect(page.get_by_alt_text("The example")).to_have_js_property("naturalWidth", 200)
    expect(page.locator("#notice")).to_contain_text("The picture to search by cannot be used")


def test_a_file_shows_after_chmod_and_says_why_not_after_a_rename(open_page, shapes, photos):
    shapes.index(photos)
    (photos / "ring.png").chmod(0o400)
    (photos / "cross.png").rename(photos / "other.png")
    page = open_page(permissions=["clipboard-read"])
    page.goto("/?q=ring or cross")
    expect(page.locator(".unavailable")).to_have_text(re.compile("cross.png.*moved"))
    expect(page.locator("article img")).to_have_js_property("naturalWidth", 200)
    page.get_by_text("ring.png").click()
    click(page, "Copy path")
    assert page.evaluate("navigator.clipboard.readText()") == str(photos / "ring.png")
    with page.expect_download() as download:
        click(page, "Download original")
    assert download.value.suggested_filename == "ring.png"
    page.goto(frame_page(shapes, photos / "cross.png"))
    click(page, "Download original")
    expect(page.locator("#notice")).to_contain_text("moved")


def test_a_stopped_server_gives_a_plain_message_and_a_new_one_asks_to_sign_in(page, server, database):
    many_hits(database)
    page.goto("/?q=cat")
    expect(page.locator(".unavailable")).to_be_visible()
    server.stop()
    search(page, "dog")
    expect(page.locator("#notice")).to_contain_text("server does not answer")
    server.start()
    search(page, "cat or dog")
    click(page, "Sign in")
    for token in ("wrong", f"{server.url}/?token={TOKEN}"):
        expect(page.get_by_label("Address or token")).to_be_focused()
        page.keyboard.type(token)
        page.keyboard.press("Enter")
        expect(
            page.get_by_text("not this server's token" if token == "wrong" else "161 hits")
        ).to_be_visible()
