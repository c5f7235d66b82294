"""Every page, in the states that add controls, is scanned with axe-core."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests import made
from tests.web.steps import click, draw_box, frame_page, side_by_side

AXE = Path(__file__).parents[2] / "node_modules" / "axe-core" / "axe.min.js"
UNREACHABLE = """() => [...document.querySelectorAll("main *, dialog *")]
    .filter((element) => element.onclick && element.tabIndex < 0 && element.checkVisibility())
    .map((element) => element.outerHTML)"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing_serious_and_keys_reach_every_control(open_page, shapes, photos, scheme):
    if not AXE.exists():
        pytest.skip("needs axe-core, which `npm ci` installs")
    side_by_side(photos / "two.png", "ring", "ring")
    made.film(photos / "film.mp4", ("ring", 2))
    (photos / "bad.jpg").write_text("text")
    shapes.index(photos, settings={"min_pixels": 0})
    page, faults = open_page(color_scheme=scheme), []

    def scan(ready):
        expect(page.locator(ready).first).to_be_visible()
        page.evaluate(AXE.read_text() + "; 0")
        violations = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        faults.extend(
            (page.url, violation["id"], violation["nodes"][0]["html"])
            for violation in violations
            if violation["impact"] in ("serious", "critical")
        )
        faults.extend(page.evaluate(UNREACHABLE))

    page.goto("/")
    scan(".tile")
    page.goto("/?q=ring&collection=default")
    page.get_by_text("Help").click()
    click(page.locator("article", has_text="ring.png"), "Wrong")
    scan("#notice button")
    click(page.locator("article", has_text="two.png"), "Right")
    scan("dialog li")
    page.goto(frame_page(shapes, photos / "film.mp4"))
    draw_box(page)
    scan(".track")
    page.goto("/class?name=ring")
    click(page, "Sweep known files")
    scan("#jobs button")
    for path in ("/classes", "/sweeps"):
        page.goto(path)
        scan("tbody tr")
    page.context.clear_cookies()
    page.reload()
    scan("#token")
    assert faults == []
