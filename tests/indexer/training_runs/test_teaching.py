"""Teaching classes by drawn boxes, and comparing a refinement with the version in use."""

import pytest

from sightdb import Library, NewClass, SightdbError
from sightdb.indexer.engines.dpm.refiner import DpmRefiner
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import stored
from sightdb.store.results import unswept
from tests import generated, made
from tests.cli.test_cli import invoke
from tests.generated import CLASSES, Shown


@pytest.fixture
def album(shapes, tmp_path):
    """For each shape, the frame and box of three pictures of it."""
    folder = made.box_table(tmp_path / "album", {"ring": 3, "cross": 3})
    shapes.index(folder)
    ids, boxes = dict(shapes.sql("select path, frame_id from frames").rows), {"ring": [], "cross": []}
    for name, shape, *box in (line.split(",") for line in (folder / "boxes.csv").read_text().split()[1:]):
        boxes[shape].append((ids[str(folder / name)], (*map(int, box),)))
    return boxes


def weights(library, name):
    with library._database.transaction() as connection:
        (version,) = stored.stored_models(connection, catalog.class_ids(connection, [name]), False)
    return version.model.arrays


def test_boxes_join_a_drawn_class_as_if_all_were_drawn_at_once(shapes, album, tmp_path, new_database_url):
    first, second, third = album["ring"]
    shapes.teach("hoop", [first, second])
    at_once = weights(shapes, "hoop")
    shapes.remove_classes("hoop")
    invoke("class", "teach", "hoop", "--box", first[0], ",".join(map(str, first[1])))
    shapes.set_classes("hoop", prior=0.5, budget=3)
    shapes.mark(second[0], "hoop", second[1], right=False)
    (tmp_path / "album" / "ring-0.png").unlink()
    shapes.backup(tmp_path / "all.zip")
    with Library(tmp_path / "new", new_database_url()) as new:
        new.restore(tmp_path / "all.zip")
        info = new.teach("HOOP", [second])
        assert (info.name, info.version, info.prior, info.budget, new.marks("hoop")) == (
            "hoop",
            3,
            0.5,
            3,
            [],
        )
        assert weights(new, "hoop") == at_once
        with pytest.raises(SightdbError, match=r"no new box is usable; skipped the box .* in picture"):
            new.teach("hoop", [(third[0], (1, 1, 3, 3))])
        assert new.teach("hoop", [second]) == info
        new.mark(second[0], "hoop", second[1], right=True)
        new.refine("hoop")
        new.teach("hoop", [third])
        details = new.class_details("hoop")
        assert (len(details.examples), details.right_marks, details.is_refined) == (3, 1, True)


def test_boxes_refine_any_other_class_or_change_nothing(shapes, album, monkeypatch):
    before = weights(shapes, "ring")
    assert shapes.teach("ring", album["cross"]).version == 2
    assert (weights(shapes, "ring") != before, shapes.count_marks("ring")) == (True, 3)
    with pytest.raises(SightdbError, match="covers no pixel"):
        shapes.teach("ring", [album["ring"][0], (album["ring"][1][0], (900, 0, 950, 50))])
    monkeypatch.setattr(DpmRefiner, "features", lambda self, frame: [None] * len(frame.boxes))
    with pytest.raises(SightdbError, match="cannot learn from these boxes"):
        shapes.teach("ring", album["ring"])
    assert (shapes.classes("ring")[0].version, shapes.count_marks("ring")) == (2, 3)


def test_a_refinement_is_kept_and_compared_with_the_version_in_use(shapes, album, tmp_path):
    """The class is first taught that crosses are meant, and then that rings are."""
    shapes.add_classes(NewClass("ring", made.box_table(tmp_path / "few", {"ring": 1}, seed=9)), replace=True)
    shapes.evaluate(tmp_path / "album", classes="ring")
    evaluated = shapes.class_details("ring")
    assert (evaluated.refinement, len(evaluated.precisions) > 0) == (None, True)
    for meant in ("cross", "ring"):
        for shape, boxes in album.items():
            for frame_id, box in boxes:
                shapes.mark(frame_id, "ring", box, right=shape == meant)
        attempt = shapes.refine("ring")
        assert (attempt.accepted, attempt.is_conclusive, attempt.ap_after > attempt.ap_before) == (
            True,
            False,
            True,
        )
    assert (attempt.compared_version, attempt.ap_after, attempt.precisions_after) == (3, 1, [1] * 100)
    assert min(attempt.precisions_before) < 1
    kept = shapes.class_details("ring")
    assert (kept.refinement, kept.precisions_version, kept.precisions) == (attempt, 2, evaluated.precisions)
    assert shapes.sql("select compared_version from refinements order by refined_at").rows == [(2,), (3,)]


@pytest.mark.parametrize("few", [0, 1000])
def test_a_class_counts_the_files_that_it_has_yet_to_score(library, database, monkeypatch, few):
    monkeypatch.setattr(unswept, "_FEW_CHUNKS", few)
    generated.register(database)
    photos = [Shown(f"/{number}.jpg", None, CLASSES[:number], []) for number in (1, 2, 3)]
    generated.store(database, [*photos, *(Shown(f"/{name}.mp4", 0, CLASSES[:2], []) for name in "ab")])
    with database.session() as session:
        session.execute("UPDATE sightdb_store.content SET chunk_starts = '{0, 30}' WHERE sha256 = '/b.mp4'")
        session.execute("UPDATE sightdb_store.file SET missing = true WHERE path = '/2.jpg'")
    assert [library.class_details(name).unswept_files for name in CLASSES[:4]] == [1, 2, 3, 4]
