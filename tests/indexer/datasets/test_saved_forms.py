"""Text files as people and their tools save them."""

import json

import pytest

from sightdb import UnreadableFileError
from sightdb.indexer.datasets import TO_TRAIN, read_dataset
from sightdb.indexer.training_runs.manifest import read_manifest
from tests import made


def test_spaces_of_any_kind_name_the_same_class(library, database):
    made.register(database, "ring", names=["rubber\N{NO-BREAK SPACE}duck"])
    assert len(library.classes("Rubber  duck")) == 1


@pytest.mark.parametrize(
    "text",
    [
        "```csv\nmid,name\n/m/01,Dog\n/m/02,\n```",
        "My list\n/m/01;Dog\n/m/02",
        "Name\tMID\nDog\t/m/01\n\t/m/02",
    ],
)
def test_a_list_of_classes(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    assert [(new.name, new.mid) for new in read_manifest(tmp_path / "list.csv")] == [
        ("Dog", "/m/01"),
        ("", "/m/02"),
    ]


def test_a_header_picks_an_entity_s_name_among_further_columns(library, tmp_path):
    (tmp_path / "names.csv").write_text("LabelName,Note,DisplayName\n/m/01,checked,Dog\n/m/02,,Cat\n")
    library.load_entities(tmp_path / "names.csv")
    assert library.sql("select name from entities order by mid").rows == [("Dog",), ("Cat",)]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        *(({name: ""}, "it is empty") for name in ("boxes.csv", "boxes.json", "a.xml", "labels/a.txt")),
        ({"labels/a.txt": "0 0.5 0.5 0.2 0.2", "classes.txt": "\n"}, "lists no classes"),
        (
            {
                "a.json": json.dumps(
                    {"images": [{"file_name": "a.png"}], "categories": [{"id": 3, "name": None}]}
                )
            },
            "3 has no name",
        ),
    ],
)
def test_a_failed_export_is_named(tmp_path, files, cause):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    made.scene("ring").save(tmp_path / "images" / "a.png")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(UnreadableFileError, match=cause):
        read_dataset(tmp_path, None, TO_TRAIN)
