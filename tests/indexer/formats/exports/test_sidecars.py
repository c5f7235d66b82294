"""XMP sidecars, as ExifTool reads them."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import update

from sightdb import SightdbError
from sightdb.indexer.formats.xmp import Document
from sightdb.store.postgres.schema import model_version
from tests import made
from tests.cli.test_cli import invoke
from tests.indexer.formats.exports.conftest import NAMES, contents

KEYWORDS = ["TagsList", "HierarchicalSubject", "Subject"]
EDITED = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><!-- Mine. -->
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"
    xmlns:other="http://example.org/other/" other:Note="two&#xA;lines"/>
  <rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:lr="http://ns.adobe.com/lightroom/1.0/">
   <dc:subject><rdf:Bag><rdf:li>Zoë</rdf:li><rdf:li>no</rdf:li></rdf:Bag></dc:subject>
   <lr:hierarchicalSubject><rdf:Bag><rdf:li>People|Zoë</rdf:li></rdf:Bag></lr:hierarchicalSubject>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>"""


def exiftool(path):
    """Return a file's XMP properties. ExifTool must have no warning about it."""
    printed = subprocess.check_output(
        ["exiftool", "-json", "-struct", "-XMP:all", "-Warning", "-"], input=path.read_bytes()
    )
    (properties,) = json.loads(printed)
    assert "Warning" not in properties
    return properties


def keywords(path):
    return [*map(exiftool(path).get, KEYWORDS)]


def test_sidecars_go_beside_the_originals_once(library, album):
    originals = contents(album)
    assert invoke("export", album, "--format", "xmp").stderr.endswith("Sidecars written: 3.\n")
    assert keywords(album / "trip/A.jpg.xmp") == [["sightdb/no"], ["sightdb|no"], ["no"]]
    assert keywords(next(album.glob("*.webp.xmp"))) == [
        ["sightdb/" + NAMES[1].replace("/", "|")],
        ["sightdb|" + NAMES[1].replace("|", "/")],
        [NAMES[1]],
    ]
    written = contents(album)
    assert (library.export(album, form="xmp"), contents(album)) == (0, written)
    assert originals.items() < written.items()
    assert library.index(album).unchanged == 4


@pytest.mark.parametrize(("name", "encoding"), [("a.png.xmp", "utf-8-sig"), ("a.XMP", "utf-16")])
def test_a_sidecar_keeps_what_others_wrote(library, album, name, encoding):
    (sidecar := album / name).write_text(EDITED, encoding, newline="\r\n")
    assert library.export(album, form="xmp", path=album / "a.png", replace=True) == 1
    properties = exiftool(sidecar)
    assert [properties[key] for key in ("Rating", "Note")] == [4, "two\nlines"]
    own = [["People/Zoë", "no"], ["People|Zoë"], ["Zoë", "no"]]
    assert keywords(sidecar) == [[*own[0], "sightdb/no"], [*own[1], "sightdb|no"], own[2]]
    assert "<!-- Mine. -->" in sidecar.read_text()
    assert [path.name for path in album.iterdir() if path.suffix.lower() == ".xmp"] == [name]

    (hit,) = library.search("no", path=album / "a.png")
    library.mark(hit.frame_id, "no", hit.detections[0].box, right=False)
    library.export(album, form="xmp")
    assert keywords(sidecar) == own


def test_keywords_are_the_published_tags(library, database, album):
    with database.transaction() as connection:
        connection.execute(update(model_version).filter_by(class_id=1).values(tag="hoop"))
    assert library.export(album, form="xmp", classes="no") == 2
    assert keywords(album / "a.png.xmp")[2] == ["hoop"]
    library.block_tags("Hoop")
    library.export(album, form="xmp")
    assert keywords(album / "a.png.xmp") == [None] * 3


def test_a_new_sidecar_does_not_hide_the_keywords_in_the_picture(library, album):
    tags = ["-XMP:HierarchicalSubject=Places|Köln", "-IPTC:Keywords=Köln", "-IPTC:Keywords=fête"]
    subprocess.run(["exiftool", "-q", "-overwrite_original", *tags, album / "trip/A.jpg"], check=True)
    library.index(album)
    library.export(album / "trip", form="xmp")
    assert keywords(album / "trip/A.jpg.xmp")[::2] == [
        ["Places/Köln", "fête", "sightdb/no"],
        ["Köln", "fête", "no"],
    ]
    assert [*album.glob("*.xmp")] == []


def test_another_folder_gets_merged_copies(library, album, tmp_path):
    (album / "a.png.xmp").write_text(EDITED)
    before = contents(album)
    library.export(tmp_path / "out", form="xmp", classes="no")
    assert (contents(album), sorted(contents(tmp_path / "out"))) == (before, ["a.png.xmp", "trip/A.jpg.xmp"])
    assert exiftool(tmp_path / "out/a.png.xmp")["Rating"] == 4


def test_a_raw_file_s_sidecar_is_used_only_with_short_names(library, album):
    made.sidecar(raw := album / "trip/A.xmp", 8, 'photoshop:SidecarForExtension="CR2"')
    library.export(album, form="xmp")
    assert (keywords(raw)[2], keywords(album / "trip/A.jpg.xmp")[2]) == (None, ["no"])
    invoke("export", album, "--format", "xmp", "--short-names")
    assert keywords(raw)[2] == keywords(album / "a.xmp")[2] == ["no"]


def test_a_sidecar_that_cannot_be_merged_is_left_alone(library, album, caplog):
    for content, mode, cause in [
        (EDITED[:300], 0o644, "not well-formed"),
        ("<notes/>", 0o644, "not XMP"),
        (EDITED, 0o444, "read-only"),
    ]:
        (sidecar := album / "a.png.xmp").write_text(content)
        sidecar.chmod(mode)
        with pytest.raises(SightdbError, match="left out 1"):
            library.export(album, form="xmp", replace=True)
        assert (sidecar.read_text(), f"a.png.xmp: it is {cause}" in caplog.text) == (content, True)
    assert (album / "trip/A.jpg.xmp").exists()


_NAMES = st.sets(st.text("ab/|<&\"'é]>\ufffe", min_size=1, max_size=3) | st.just("no"), max_size=4)
_SINGLE = EDITED.replace("<rdf:Bag><rdf:li>People|Zoë</rdf:li></rdf:Bag>", "People|Zoë")


@given(st.sampled_from(["", EDITED, _SINGLE]), st.lists(_NAMES, min_size=1, max_size=3))
def test_merging_twice_changes_nothing_and_the_user_s_keywords_stay(start, exports):
    content, own = start.encode(), {*Document(start.encode(), "start").keywords()}
    for names in [*exports, set()]:
        (document := Document(content, "first")).set_keywords(names, None, list)
        content = document.serialise()
        assert not Document(content, "second").set_keywords(names, None, list)
        assert {*Document(content, "third").keywords()} == own
    assert b"<rdf:li>sightdb" not in content


def test_an_export_of_some_classes_leaves_the_others():
    document = Document(b"", "new")
    document.set_keywords(["cat", "dog"], None, list)
    document.set_keywords(["fox"], ["dog", "fox"], list)
    assert [document.serialise().count(name) for name in (b"cat<", b"dog<", b"fox<")] == [4, 0, 4]
