from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sqlalchemy import text

from sightdb import Settings, SightdbError, UnreadableFileError
from sightdb.detect.metrics import CROWD
from sightdb.indexer.datasets.labelled import labelled
from sightdb.indexer.evaluation.matching import PictureDetections, rank
from tests import made
from tests.made import BOX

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
    } == {"cross": (1, 1, 1), "ring": (pytest.approx(6 / 11), 0.5, 2)}
    assert result.map == pytest.approx(17 / 22)
    rows = shapes.sql("select class, ap_all_points, split, search, pictures from class_ap order by 1").rows
    assert rows == [("cross", 1, "test", "exact", 3), ("ring", 0.5, "test", "exact", 3)]
    assert [info.ap for info in shapes.classes()] == [1, pytest.approx(6 / 11), None]


def test_errors_name_the_file_and_the_cause(shapes, dataset, caplog):
    with pytest.raises(SightdbError, match="no split 'train'; it has all, test"):
        shapes.evaluate(dataset, split="train")
    (dataset / "ImageSets/Main/val.txt").touch()
    with pytest.raises(SightdbError, match="lists no pictures"):
        shapes.evaluate(dataset, split="val")
    with pytest.raises(SightdbError, match="not a dataset that sightdb knows"):
        shapes.evaluate(dataset / "JPEGImages")
    (dataset / "JPEGImages/c.jpg").write_text("no")
    assert shapes.evaluate(dataset).pictures == 2
    assert "c.jpg: not a picture" in caplog.text
    for content, cause in [
        ("<annotation>", "no element found"),
        ("<a><object/></a>", "an object has no bndbox/xmin"),
    ]:
        (dataset / "Annotations/a.xml").write_text(content)
        with pytest.raises(UnreadableFileError, match=rf"a\.xml: .*{cause}"):
            shapes.evaluate(dataset)
    (dataset / "Annotations/a.xml").unlink()
    (dataset / "JPEGImages/a.jpg").unlink()
    with pytest.raises(SightdbError, match="names 'a', which has no annotation"):
        shapes.evaluate(dataset)


def test_class_folders_are_judged_picture_by_picture(shapes, tmp_path):
    for folder, drawn in (("Ring", ["ring", "ring"]), ("cross", ["cross", "nothing"])):
        (tmp_path / "set" / "val" / folder).mkdir(parents=True)
        for number, shape in enumerate(drawn):
            made.scene(shape).save(tmp_path / "set" / "val" / folder / f"{number}.png")
    result = shapes.evaluate(tmp_path / "set")
    assert (result.split, result.level) == ("val", "pictures")
    assert {name: score.ap_all_points for name, score in result.classes.items()} == {"ring": 1, "cross": 0.5}
    with pytest.raises(SightdbError, match="COCO AP needs boxes"):
        shapes.evaluate(tmp_path / "set", coco=True)


def test_a_label_may_be_the_class_s_mid(shapes, tmp_path):
    shapes.link_class("ring", "m.0ring")
    dataset = made.voc_dataset(tmp_path / "set", {"a": ("ring", [("/m/0ring", BOX, 0)])})
    assert shapes.evaluate(dataset).classes["ring"].ap == 1


def test_a_precision_target_goes_by_the_last_evaluation(shapes, tmp_path):
    """The two weakest of twelve rings are not labelled, so they count as false alarms."""
    for seed in range(12):
        made.scene("ring", seed=seed).save(tmp_path / f"{seed}.png")
    shapes.index(tmp_path)
    ranked = shapes.search("ring", min_confidence=0)
    rows = [f"{hit.path},ring,{','.join(map(str, BOX))}" for hit in ranked[:10]] + [
        hit.path for hit in ranked[10:]
    ]
    (tmp_path / "boxes.csv").write_text("\n".join(["path,class,x0,y0,x1,y1", *rows]))
    score = shapes.evaluate(tmp_path / "boxes.csv").classes["ring"]
    assert (len(ranked), score.at_precision(0.9)) == (12, (ranked[9].score, 1))
    assert shapes.search("ring", precision=0.9) == ranked[:10]
    found = shapes.detect([hit.path for hit in ranked], classes="ring", precision=0.9)
    assert [detection.path for detection in found] == [hit.path for hit in ranked[:10]]


def test_a_class_that_is_sure_of_everything_is_flagged(shapes, database, tmp_path):
    with database.transaction() as connection:
        connection.execute(text("UPDATE sightdb_store.model_version SET tail_score = -1"))
    shapes.evaluate(made.voc_dataset(tmp_path / "set", {"a": ("ring", [("ring", BOX, 0)])}))
    assert [bool(info.flag) for info in shapes.classes()] == [False, True]


@given(st.integers(0, 2**32 - 1))
def test_coco_ap_is_that_of_pycocotools(seed):
    rng = np.random.default_rng(seed)
    pictures = []
    found = []
    truths = []
    results = []
    for image in range(1, 6):
        corners = rng.integers(0, 30, (rng.integers(1, 6), 2))
        boxes = np.hstack([corners, corners + rng.integers(10, 40, corners.shape)]).astype(float)
        crowds = (rng.uniform(size=len(boxes)) < 0.25) * (np.arange(len(boxes)) > 0)
        pictures.append(
            labelled(Path(), Path(), [("a", box, CROWD * c) for box, c in zip(boxes, crowds, strict=True)])
        )
        guesses = boxes[rng.integers(len(boxes), size=120 if image == 1 else 8)]
        guesses, scores = (
            guesses + rng.integers(-4, 5, guesses.shape),
            np.sort(rng.uniform(size=len(guesses)))[::-1],
        )
        found.append(PictureDetections((99, 99), np.zeros(len(scores), int), scores.astype("f4"), guesses))
        for entries, drawn, key, values in (
            (truths, boxes, "iscrowd", crowds),
            (results, guesses, "score", scores),
        ):
            for box, value in zip(drawn, values.tolist(), strict=True):
                facts = {"id": len(entries) + 1, "image_id": image, "category_id": 1, "area": 100, key: value}
                entries.append(facts | {"bbox": [*box[:2], *(box[2:] - box[:2])]})
    oracle = COCO()
    oracle.dataset = {
        "images": [{"id": n} for n in range(1, 6)],
        "categories": [{"id": 1}],
        "annotations": truths,
    }
    oracle.createIndex()
    expected = COCOeval(oracle, oracle.loadRes(results), "bbox")
    for step in (expected.evaluate, expected.accumulate, expected.summarize):
        step()
    ranking = rank(pictures, found, {0: "a"}, boxed=True, coco=True)[0]
    assert ranking.score(ranking.matches["score"], coco=True).coco_ap == pytest.approx(
        expected.stats[0], abs=1e-9
    )
