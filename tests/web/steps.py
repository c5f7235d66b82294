"""What several tests of the page set up or do."""

from PIL import Image

from tests import generated, made
from tests.generated import Shown

ODD = '<b>"ring" & co</b>'


def side_by_side(path, *shapes):
    picture = Image.new("RGB", (200 * len(shapes), 160))
    for number, shape in enumerate(shapes):
        picture.paste(made.scene(shape, seed=number), (200 * number, 0))
    picture.save(path)


def many_hits(database):
    """160 photos of a dog, of which 10 are in the collection `family`, and one of a cat. No file exists."""
    generated.register(database)
    dogs = [
        Shown(
            f"/{folder}/{n}.jpg", None, generated.CLASSES, [("dog", 0.99 - n / 400, (9, 9, 60, 60))], folder
        )
        for n, folder in enumerate(["family"] * 10 + ["street"] * 150)
    ]
    cat = Shown("/cat.jpg", None, generated.CLASSES, [("cat", 0.8, (9, 9, 60, 60))])
    generated.store(database, [*dogs, cat])


def frame_page(library, path, query="ring or cross"):
    return f"/frame?id={library.search(query, path=path)[0].frame_id}"


def verdicts(library):
    return library.sql("select class, is_right from marks order by 1, 2").rows


def click(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def search(page, text):
    page.get_by_label("Query").fill(text)
    page.keyboard.press("Enter")


def draw_box(page, box=made.BOX):
    area = page.locator(".drawing").bounding_box()
    for (x, y), act in ((box[:2], page.mouse.down), (box[2:], page.mouse.up)):
        page.mouse.move(area["x"] + x * area["width"] / 200, area["y"] + y * area["height"] / 160)
        act()
