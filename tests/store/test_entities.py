import gzip
import json

import pytest

from sightdb import Entity, SightdbError, UnreadableFileError
from sightdb.indexer.formats import freebase
from tests import made


def triples(*rows):
    def node(text):
        return text if text[0] == '"' else f"<http://rdf.freebase.com/ns/{text}>"

    return "".join("\t".join([*map(node, row), ".\n"]) for row in rows)


DUMP = triples(
    ("m.0449p", "type.object.name", '"Jaguar"@en'),
    ("m.0449p", "type.object.name", '"Ягуар"@ru'),
    ("m.0449p", "common.topic.alias", '"Panthera onca"@en'),
    ("m.0449p", "common.topic.description", r'"A \"big\" cat.\nIt\u0000 swims \U0001F406"@en'),
    ("m.0449p", "common.topic.notable_types", "m.04_7"),
    ("m.0449p", "type.object.type", "biology.animal"),
    ("m.0449p", "biology.organism_classification.higher_classification", "m.0k5j"),
    ("m.0449p", "type.object.key", '"not \\q well formed"'),
    ("common.topic", "type.type.instance", "m.0449p"),
    ("m.04_7", "type.object.name", '"Organism"@en'),
    ("m.012x34", "type.object.name", '"JAGUAR"@en'),
    ("people.person", "type.object.name", '"Person"@en'),
)
JAGUAR = Entity(
    "/m/0449p", "Jaguar", ["Panthera onca"], 'A "big" cat.\nIt swims \U0001f406',
    ["/biology/animal", "/common/topic"], "Organism", ["/m/0k5j"], [],
)  # fmt: skip


@pytest.fixture
def load(library, tmp_path):
    def write_and_load(content, **options):
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
        return library.load_entities(tmp_path / "file", **options)

    return write_and_load


@pytest.mark.parametrize(("packed", "batch"), [(False, 1000), (True, 2)])
def test_the_dump_is_merged_however_it_is_cut_and_however_often(library, load, monkeypatch, packed, batch):
    monkeypatch.setattr(freebase, "_FACTS_AT_ONCE", batch)
    assert [load(gzip.compress(DUMP.encode()) if packed else DUMP) for _ in range(2)] == [9, 9]
    assert library.entity("m.0449p") == library.entity("panthera ONCA") == JAGUAR
    assert library.sql("select count(*) from entities").rows == [(3,)]


def test_broken_triples_are_skipped_by_line(library, load, caplog):
    load(
        DUMP.encode()
        .replace(b"onca", b"\xd1?")
        .replace(b'"@ru', b'\xd1?"@ru')
        .replace(b'"Organism"@en\t.', b'"Org')
    )
    assert "skipped 2 broken triples, the first on line 3" in caplog.text
    assert (library.entity("/m/0449p").name, library.entity("/m/0449p").aliases) == ("Jaguar", [])


def test_a_later_name_keeps_the_earlier_as_an_alias(library, load):
    load(DUMP)
    load(DUMP, language="RU")
    assert library.entity("/m/0449p").name == "Ягуар"
    assert library.entity("/m/0449p").aliases == ["Jaguar", "Panthera onca"]


@pytest.mark.parametrize(
    "table",
    [
        '/m/01,"Salt, pepper"\n/m/02,Sprenger\'s tulip\n',
        "\ufeffLabels of 2024\r\n\r\nDisplayName;LabelName\r\n"
        "Salt, pepper;/M/01\r\n;\r\nSprenger's tulip;/m/02\r\n",
        "/m/01\tSalt,_pepper\n/m/02\tSprenger's_tulip\n",
    ],
)
def test_lists_of_names(library, load, table):
    load(table)
    assert library.sql("select mid, name from entities order by 1").rows == [
        ("/m/01", "Salt, pepper"),
        ("/m/02", "Sprenger's tulip"),
    ]


def test_types_and_the_hierarchy_add_up(library, load):
    load('/m/01\t"Weird_Al"_Yankovic\n/m/01\t/people/person\n')
    load("/m/01\t/music/artist\n")
    leaf = {"LabelName": "/m/01", "Part": [{"LabelName": "/m/04"}]}
    load(
        json.dumps(
            {"LabelName": "/m/02", "Subcategory": [leaf, {"LabelName": "/m/03", "Subcategory": [leaf]}]}
        )
    )
    found = library.entity("/m/01")
    assert found.name == '"Weird Al" Yankovic'
    assert found.types == ["/music/artist", "/people/person"]
    assert found.parents == ["/m/02", "/m/03"]
    assert library.sql("select mid from entities where mid = '/m/04'").rows == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(DUMP.encode())[:-30], "ended before"),
        (DUMP.encode("utf-16"), "not UTF-8"),
        ("/m/01,Salt\nPepper,Spice\n", "line 2 is not one MID"),
        ("/m/01,Salt, pepper\n", "line 1 is not one MID"),
        ('{"Subcategory": [{"LabelName": "x"}]}', "not a hierarchy"),
    ],
)
def test_errors_name_the_file_and_the_cause(load, content, cause):
    with pytest.raises(UnreadableFileError, match=f"file: .*{cause}"):
        load(content)


def test_finding_puts_exact_names_first(library, load):
    load("/m/01,Rubber duck race\n/m/02,Duck\n/m/03,Rubber duck\n/m/04,100%\n")
    found = {
        words: [entity.mid for entity in library.find_entities(words)]
        for words in ("DUCK", "duck rubber", "m.04", "%")
    }
    assert found == {
        "DUCK": ["/m/02", "/m/03", "/m/01"],
        "duck rubber": ["/m/03", "/m/01"],
        "m.04": ["/m/04"],
        "%": [],
    }


def test_a_name_links_only_if_it_means_one_entity(library, load, tmp_path, caplog):
    load(DUMP)
    model = made.save_model(tmp_path / "a.mat", "ring")
    assert [library.import_classes(model, name=name)[0].mid for name in ("organism", "jaguar")] == [
        "/m/04_7",
        None,
    ]
    assert "2 entities are named 'jaguar': /m/012x34, /m/0449p (Organism)" in caplog.text
    with pytest.raises(SightdbError, match="/m/012x34, /m/0449p"):
        library.link_class("jaguar", "jaguar")
    library.link_class("jaguar", "Panthera onca")
    assert library.import_classes(model, name="jaguar", replace=True)[0].mid == "/m/0449p"
    assert library.entity("/m/0449p").classes == ["jaguar"]


def test_public_files(library, shared):
    for path in sorted((shared / "freebase").iterdir()):
        assert library.load_entities(path) > 100
    dog = library.entity("/m/0bt9lr")
    assert (dog.name, [library.entity(parent).name for parent in dog.parents]) == ("Dog", ["Carnivore"])
    assert library.entity("Gary Rydstrom").mid == "/m/0c94fn"
    assert library.entity("/m/0100c5g").name == "Pulska yö"
