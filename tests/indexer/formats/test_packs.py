import json
import zipfile

import numpy as np
import pytest

import sightdb
from sightdb import NewClass, SightdbError, UnreadableFileError
from sightdb.detect.dpm.model import COMPONENT, PART
from tests import made


def test_a_class_is_the_same_after_a_round_trip(library, tmp_path, photos):
    folder = made.box_table(tmp_path / "private folder", {"ring": 10})
    (before,) = library.add_classes(NewClass("=ring", folder, mid="/m/0ring")).classes
    found, drawn = library.detect(photos / "ring.png"), library.draw_class("=ring")
    assert (
        library.export_classes(tmp_path / "bare.pack")
        == library.export_classes(tmp_path / "all.pack", examples=True)
        == 1
    )
    with zipfile.ZipFile(tmp_path / "bare.pack") as pack:
        assert not any(
            name.endswith(".jpg") or str(tmp_path).encode() in pack.read(name) for name in pack.namelist()
        )
    library.remove_classes("=ring")
    (after,) = library.import_classes(tmp_path / "all.pack")
    same = ("name", "mid", "parts", "ap", "recall", "calibration", "prior")
    assert [getattr(after, fact) for fact in same] == [getattr(before, fact) for fact in same]
    assert (library.detect(photos / "ring.png"), bool(found)) == (found, True)
    assert library.draw_class("=ring") == drawn


def edited(dtype, field, value):
    def edit(content):
        array = np.frombuffer(content, dtype).copy()
        array[field] = value
        return array.tobytes()

    return edit


def with_facts(**changes):
    return lambda content: json.dumps(json.loads(content) | changes)


@pytest.mark.parametrize(
    ("member", "edit", "cause"),
    [
        ("sightdb-pack.json", with_facts(format=3), "format 3; upgrade"),
        ("sightdb-pack.json", with_facts(classes=3), "3/class.json"),
        ("2/class.json", with_facts(name="a\0b"), "not text"),
        ("2/class.json", with_facts(prior=float("nan")), "out of range"),
        ("2/class.json", with_facts(mid="x"), "not a MID"),
        ("2/parts", edited(PART, "anchor", 500), "anchored outside"),
        ("2/parts", edited(PART, "scale", np.inf), "not finite"),
        ("2/components", edited(COMPONENT, "parts", 9), "differ in length"),
        ("2/components", edited(COMPONENT, "cols", 9), "not a whole"),
        ("2/components", edited(COMPONENT, "sides", 3), "no side"),
        ("2/part_weights", lambda content: b"\x7f" * len(content), "out of range"),
        ("2/root_weights", lambda content: content * 2000, "unpack to too much"),
    ],
)
def test_a_damaged_pack_is_refused_whole(shapes, tmp_path, member, edit, cause):
    shapes.export_classes(tmp_path / "good.pack")
    with (
        zipfile.ZipFile(tmp_path / "good.pack") as good,
        zipfile.ZipFile(tmp_path / "bad.pack", "w", zipfile.ZIP_LZMA) as bad,
    ):
        for name in good.namelist():
            bad.writestr(name, edit(good.read(name)) if name == member else good.read(name))
    with pytest.raises(UnreadableFileError, match=rf"bad\.pack: .*{cause}"):
        shapes.import_classes(tmp_path / "bad.pack", replace=True)
    assert [info.version for info in shapes.classes()] == [1, 1]


def test_a_failed_export_leaves_the_file_as_it_was(shapes, tmp_path):
    (tmp_path / "a.pack").write_text("before")
    with pytest.raises(SightdbError, match="no class 'square'"):
        shapes.export_classes(tmp_path / "a.pack", ["ring", "square"], replace=True)
    assert (tmp_path / "a.pack").read_text() == "before"
    with pytest.raises(UnreadableFileError, match="not a whole sightdb pack"):
        shapes.import_classes(tmp_path / "a.pack")


def test_the_starter_pack_goes_only_into_a_store_that_never_had_a_class(library, photos, caplog):
    caplog.set_level("INFO")
    assert library.classes() == []
    library.detect(photos / "ring.png")
    starter = library.classes()
    assert (len({info.mid for info in starter} - {None}), caplog.text.count("starter pack")) == (20, 1)
    assert [info.name for info in starter if info.flag or info.ap is None] == []
    library.remove_classes([info.name for info in starter])
    with pytest.raises(SightdbError, match="no classes left"):
        library.index(photos)
    assert len(library.import_classes(sightdb.STARTER_PACK)) == 20


def test_the_starter_pack_finds_real_objects(library, shared, tmp_path):
    result = library.evaluate(shared / "voc2007", split="test", classes=["bicycle", "car", "person"])
    assert result.map > 0.35
    assert [name for name, score in result.classes.items() if score.ap > 0.3] == ["bicycle", "car", "person"]
