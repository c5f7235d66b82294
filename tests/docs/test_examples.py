"""The manual's commands run, page by page, on made-up files with the names that it uses."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from sightdb.cli import main
from tests import made
from tests.cli.test_cli import invoke

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ONLY_PARSED = re.compile(
    r'serve|s3://|/mnt/|--engine neural|--entities|--vocabulary|wordnet|add "r|sunset|birthday|--box'
)
"""These need a browser, a bucket, a cluster or the neural checkpoint, and have tests of their own."""


def commands(page):
    lines = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace(" && ", "\n")
    return [line for line in lines.splitlines() if line.startswith("sightdb ")]


@pytest.fixture
def desk(library, database, photos, tmp_path, monkeypatch):
    names = ["person", "bicycle", "car", "dog", "horse", "fox", "jaguar", "raccoon"]
    made.register(database, "cross", *["ring"] * 7, names=names)
    for folder in ("Pictures", "raccoons", "logos"):
        shutil.copytree(photos, tmp_path / folder)
    (tmp_path / "Videos").mkdir()
    made.film(tmp_path / "Videos" / "a.mp4", ("ring", 1))
    made.scene("ring", seed=1).save(tmp_path / "beach.jpg")
    made.box_table(tmp_path / "my-dataset", {"ring": 2})
    labelled = {f"{number}": ("ring", [("dog", made.BOX, 0)]) for number in range(2)}
    lists = made.voc_dataset(tmp_path / "VOCdevkit" / "VOC2007", labelled) / "ImageSets" / "Main"
    shutil.copy(lists / "test.txt", lists / "trainval.txt")
    boxes = {
        "images": [{"id": 1, "file_name": "ring.png"}],
        "categories": [{"id": 1, "name": "raccoon"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [96, 48, 64, 64]}],
    }
    tree = {"LabelName": "/m/01", "Subcategory": [{"LabelName": "/m/0449p"}]}
    for name, text in {
        "boxes.json": json.dumps(boxes),
        "thumbnails.csv": "path,title\nbeach.jpg,Dawn\n",
        "trips.csv": "path,city,camera\nphotos/ring.png,Paris,X100\n",
        "oidv6-class-descriptions.csv": "/m/0449p,Jaguar\n",
        "bbox_labels_600_hierarchy.json": json.dumps(tree),
    }.items():
        (tmp_path / name).write_text(text)
    library.index([photos, tmp_path / "trips.csv"], collection="holiday")
    library.mark(library.search("raccoon")[0].frame_id, "raccoon", made.BOX, right=True)
    library.mark(library.search("person")[0].frame_id, "raccoon", made.BOX, right=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_the_commands_of_a_page(page, desk):
    for line in commands(page):
        words = shlex.split(line.replace("~/", f"{desk}/"), comments=True)[1:]
        if ONLY_PARSED.search(line.partition("#")[0]):
            command = main
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            assert command.make_context(command.name, words).args == []
        else:  # The store already has the classes that other pages need.
            replaces = re.match(r"sightdb (class add|class import|train)", line)
            result = invoke(*words, *["--replace"] * bool(replaces))
            assert result.exit_code == 0, (line, result.output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings),
        ]
