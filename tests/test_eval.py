import pytest

from sightdb import Settings, SightdbError, UnreadableFileError
from sightdb.indexer.voc import read_split
from tests import made
from tests.made import BOX

pytestmark = pytest.mark.usefixtures("no_cluster")
ELSEWHERE = (0, 0, 50, 50)


@pytest.fixture
def dataset(tmp_path):
    pictures = {
        "a": ("ring", [("Ring", BOX, 0), ("ring", ELSEWHERE, 0)]),
        "b b": ("cross", [("cross", BOX, 0), ("cross", ELSEWHERE, 1), ("unicorn", BOX, 0)]),
        "c": ("nothing", []),
    }
    return made.voc_dataset(tmp_path / "VOC2007", pictures)


def test_ap_is_measured_and_stored_once(shapes, database, dataset):
    made.register(database, "ring", names=["unlabelled"])
    for _ in range(2):
        result = shapes.evaluate(dataset.parent, settings=Settings("exact"))
    assert {
        name: (score.ap, score.ap_all_points, score.objects) for name, score in result.classes.items()
    } == {
        "cross": (1, 1, 1),
        "ring": (pytest.approx(6 / 11), 0.5, 2),
    }
    assert result.map == pytest.approx(17 / 22)
    rows = shapes.sql("select class, ap_all_points, split, search, pictures from class_ap order by 1").rows
    assert rows == [("cross", 1, "test", "exact", 3), ("ring", 0.5, "test", "exact", 3)]
    assert [info.ap for info in shapes.classes()] == [1, pytest.approx(6 / 11), None]


def test_lists_and_annotations_as_people_save_them(dataset):
    (dataset / "ImageSets/Main/Val.txt").write_text("\ufeff\r\n a \r\n\r\nb b\r\na\r\n")
    (dataset / "ImageSets/Main/ring_val.txt").write_text("a  1\nc -1\n")
    annotation = dataset / "Annotations/a.xml"
    annotation.write_text(
        annotation.read_text().replace(">97<", "> 97.5 <").replace("<difficult>0</difficult>", "")
    )
    split, (first, second) = read_split(dataset, "VAL")
    assert (split, first.path.name, second.path.name) == ("val", "a.jpg", "b b.jpg")
    assert first.boxes.tolist() == [[96.5, 48, 160, 112], list(ELSEWHERE)]
    assert (first.difficult.tolist(), second.difficult.tolist()) == ([False] * 2, [False, True, False])
    assert [entry.path.stem for entry in read_split(dataset, "ring_val")[1]] == ["a", "c"]
    assert len(read_split(dataset, "all")[1]) == 3


def test_errors_name_the_file_and_the_cause(shapes, dataset, tmp_path):
    with pytest.raises(SightdbError, match="no split 'train'; it has test, all"):
        shapes.evaluate(dataset, split="train")
    (dataset / "ImageSets/Main/val.txt").touch()
    with pytest.raises(SightdbError, match="lists no pictures"):
        shapes.evaluate(dataset, split="val")
    with pytest.raises(SightdbError, match="not a VOC dataset"):
        shapes.evaluate(dataset / "Annotations")
    (dataset / "JPEGImages/c.jpg").write_text("no")
    with pytest.raises(UnreadableFileError, match=r"c\.jpg: not a picture"):
        shapes.evaluate(dataset)
    for text, cause in [
        ("<annotation>", "no element found"),
        ("<a><object/></a>", "an object has no bndbox/xmin"),
    ]:
        (dataset / "Annotations/a.xml").write_text(text)
        with pytest.raises(UnreadableFileError, match=rf"a\.xml: .*{cause}"):
            shapes.evaluate(dataset)
    (dataset / "JPEGImages/c.jpg").unlink()
    with pytest.raises(SightdbError, match="names 'c', which is not in"):
        shapes.evaluate(dataset)
