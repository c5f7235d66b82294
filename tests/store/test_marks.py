"""Marks, and refining a class on them."""

import json

import pytest

from sightdb import Library, NewClass, Sampling, Settings, SightdbError
from sightdb.detect.dpm.quantise import quantise
from sightdb.indexer.engines.dpm.refiner import DpmRefiner
from tests import generated, made
from tests.cli.test_cli import invoke
from tests.generated import CLASSES, Shown


def test_a_wrong_mark_hides_one_object_until_it_is_taken_back(library, database):
    boxes = [(0, 0, 20, 20), (30, 0, 50, 20), (60, 0, 80, 20)]
    generated.register(database)
    generated.store(
        database, [Shown("/a", None, CLASSES, [("cat", 0.875 - n / 8, box) for n, box in enumerate(boxes)])]
    )
    (before,) = library.search("cat = 3")
    mark = library.mark(before.frame_id, "CAT", (1, 1, 21, 21), right=False)
    assert ([hit.score for hit in library.search("cat")], len(library.search("cat = 2"))) == ([0.75], 1)
    others = [library.mark(before.frame_id, "cat", box, right=False) for box in boxes[1:]]
    assert (len(library.search("not cat")), library.check()) == (1, [])
    for mark_id in (mark, others[0]):
        library.unmark(mark_id)
    library.mark(before.frame_id, "cat", boxes[2], right=True)
    assert (library.search("cat = 3"), library.check()) == ([before], [])
    assert library.sql("select path, class, is_right, x0 from marks").rows == [("/a", "cat", True, 60)]
    for box in [(200, 0, 300, 9), (5, 5, 5, 9), (0, 0, float("nan"), 9)]:
        with pytest.raises(SightdbError, match="covers no pixel"):
            library.mark(before.frame_id, "cat", box, right=True)


def test_marks_outlast_sweeps_retraining_pruning_and_backups(
    shapes, database, new_database_url, photos, tmp_path
):
    made.film(photos / "a.mp4", ("cross", 1.4), ("ring", 1.6))
    shapes.index(photos)
    for hit in shapes.search("ring"):
        mark = shapes.mark(hit.frame_id, "ring", hit.detections[0].box, right=False)
    made.register(database, "ring", replace=True)
    shapes.index(photos, settings=Settings("exact"), sampling=Sampling(0.7))
    (photos / "ring.png").rename(tmp_path / "away.png")
    shapes.index(photos)
    shapes.prune()
    shapes.index((tmp_path / "away.png").rename(photos / "back.png"))
    shapes.backup(tmp_path / "all.zip")
    with Library(tmp_path / "new", new_database_url()) as new:
        new.restore(tmp_path / "all.zip")
        assert (new.search("ring"), len(new.search("cross")), new.check()) == ([], 2, [])
        new.unmark(mark)
        assert new.sql("select version from detections where class = 'ring'").rows == [(2,)]


def test_refining_learns_from_marks_and_can_be_undone(library, tmp_path):
    """The class is shown a ring and two crosses, and then told that only rings are meant."""
    mixed = made.box_table(tmp_path / "mixed", {"ring": 1, "cross": 2}, seed=50)
    (mixed / "boxes.csv").write_text((mixed / "boxes.csv").read_text().replace(",cross,", ",ring,"))
    library.add_classes(NewClass("ring", mixed))
    with pytest.raises(SightdbError, match="no usable mark"):
        library.refine("ring")
    album, unseen = (
        made.box_table(tmp_path / str(seed), {"ring": 10, "cross": 10}, seed) for seed in (0, 100)
    )
    library.index(album)
    ids = dict(library.sql("select path, frame_id from frames").rows)
    for name, shape, *box in (line.split(",") for line in (album / "boxes.csv").read_text().split()[1:]):
        library.mark(ids[str(album / name)], "ring", [*map(int, box)], right=shape == "ring")
    before = library.evaluate(unseen).map
    told = json.loads(invoke("class", "refine", "ring", "--format", "json").stdout)
    assert told["right"] == 10
    assert told["wrong"] == 10
    assert told["held_out"] == 20
    assert told["ap_after"] > told["ap_before"]
    assert library.evaluate(unseen).map > max(before + 0.2, 0.9)
    again = library.refine("ring")  # The version in use gets no credit for having seen these marks.
    assert (again.compared_version, again.ap_before, again.is_conclusive) == (2, told["ap_after"], True)
    assert [library.undo_refinement("ring").version for _ in range(2)] == [4, 5]
    assert library.evaluate(unseen).map == before
    with pytest.raises(SightdbError, match="has not been refined"):
        library.undo_refinement("ring")
    assert "with 20 marks" in invoke("class", "remove", "ring", "--yes").stderr


def test_a_refinement_that_ranks_its_marks_worse_is_dropped(shapes, photos, monkeypatch):
    shapes.index(photos)
    for name in ("ring", "cross"):
        shapes.mark(shapes.search(name)[0].frame_id, "ring", made.BOX, right=name == "ring")
    monkeypatch.setattr(DpmRefiner, "learn", lambda *_: quantise([[made.template("cross")]]))
    assert "stays as it was" in invoke("class", "refine", "ring").stderr
    assert [version.version for version in shapes.class_versions("ring")] == [1]
    assert not shapes.class_details("ring").refinement.accepted
