"""A class stands alone: its budget, prior and floor are its own, whatever else the store holds."""

import json
import shlex

import pytest

from sightdb import Library, NewClass, Recipe, Settings, SightdbError, SweepReport
from sightdb.detect.dpm.model import Models
from sightdb.indexer.datasets.labelled import labelled
from sightdb.indexer.engines.dpm import held_out
from sightdb.indexer.formats import packs
from sightdb.store.catalog import depth
from sightdb.store.catalog.stored import stored_models
from tests import made
from tests.cli.test_cli import invoke

ROWS = "select path, score, confidence, x0, y0, x1, y1 from detections where class = 'ring' order by 1, 2"


@pytest.fixture(autouse=True)
def few_make_a_bulk(monkeypatch):
    monkeypatch.setattr(depth, "BULK_CLASSES", 3)


@pytest.fixture
def rings(tmp_path):
    return made.box_table(tmp_path / "rings", {"ring": 3, "cross": 1})


def others(rings):
    return [
        NewClass(f"other {n}", rings / "cross-0.png", box=(10 * n, 10, 10 * n + 80, 90)) for n in range(3)
    ]


def settled(info):
    return info.budget, round(info.prior, 6), round(info.floor, 6)


def test_a_class_has_the_same_rows_alone_and_in_either_order(library, new_database_url, rings, tmp_path):
    ring = NewClass("ring", rings)
    library.add_classes(ring)
    library.index(rings)
    alone = library.sql(ROWS).rows
    for number, order in enumerate([(ring, others(rings)), (others(rings), ring)]):
        with Library(tmp_path / str(number), new_database_url()) as crowded:
            for classes in order:
                crowded.add_classes(classes)
            made.register(crowded._database, *["cross"] * 250, names=[f"cross {n}" for n in range(250)])
            crowded.index(rings)
            assert crowded.sql(ROWS).rows == alone
    assert min(row[2] for row in alone) < 0.05


def test_classes_in_bulk_are_rare_and_cheap_unless_told_otherwise(library, rings, tmp_path):
    assert {*map(settled, library.add_classes(others(rings)).classes)} == {(1, 0.001, 0.3)}
    chosen = Recipe(budget=2, prior=0.5, floor=0.1)
    assert {*map(settled, library.add_classes(others(rings), recipe=chosen, replace=True).classes)} == {
        (2, 0.5, 0.1)
    }
    (replaced,) = library.add_classes(others(rings)[0], replace=True).classes
    assert settled(replaced) == (2, 0.05, 0.1)
    library.export_classes(tmp_path / "one.pack", "other 1")
    assert packs.read_pack(tmp_path / "one.pack")[0].depth == pytest.approx((2, 0.1, None))
    with pytest.raises(SightdbError, match=r"floor must be from 0 to 0\.3"):
        Recipe(floor=0.5)


def test_what_a_search_shows_is_stored_even_for_a_very_common_class(library, rings):
    (info,) = library.add_classes(NewClass("ring", rings), recipe=Recipe(prior=100)).classes
    library.index(rings)
    assert info.floor == pytest.approx(0.3)
    shown = library.detect(sorted(rings.glob("*.png")))
    assert sorted(found.score for found in shown) == pytest.approx(
        sorted(r[1] for r in library.sql(ROWS).rows)
    )


def test_search_gives_the_command_that_deepens_a_class_for_good(library, rings, caplog):
    library.add_classes([*others(rings), NewClass("ring", rings)])
    library.index(rings)
    shallow = len(library.sql(ROWS).rows)
    library.search("ring")
    assert not caplog.text
    library.search("ring", min_confidence=1e-5)
    for command in caplog.messages[0].partition("run: ")[2].split("&&"):
        assert invoke(*shlex.split(command)[1:]).exit_code == 0
    caplog.clear()
    library.search("ring", min_confidence=1e-5)
    assert (caplog.text, len(library.sql(ROWS).rows) > shallow) == ("", True)
    assert library.index(rings) == SweepReport(unchanged=4)
    assert json.loads(invoke("class", "show", "ring", "--format", "json").stdout)["budget"] == 5


def test_search_says_when_a_sweep_was_told_to_store_less(shapes, photos, caplog):
    shapes.index(photos, classes="ring", min_confidence=0.9)
    shapes.search("ring")
    assert "run: sightdb index --classes ring --min-confidence 0.3" in caplog.text


def test_a_new_prior_scales_the_odds_and_outlasts_refining(library, rings):
    library.add_classes(NewClass("ring", rings))
    before = library.detect(rings / "ring-0.png", min_score=0, settings=Settings("exact"))[0]
    library.index(rings)
    hit = library.search("ring")[0]
    library.mark(hit.frame_id, "ring", hit.detections[0].box, right=True)
    library.refine("ring")
    assert [library.set_classes("ring", prior=0.005, budget=2)[0].version for _ in range(2)] == [3, 3]
    assert settled(library.refine("ring").info)[:2] == (2, 0.005)
    for _ in range(2):
        info = library.undo_refinement("ring")
    after = library.detect(rings / "ring-0.png", min_score=0, settings=Settings("exact"))[0]
    odds = [found.confidence / (1 - found.confidence) for found in (before, after)]
    assert (settled(info)[:2], after.score, odds[0] / odds[1]) == (
        (2, 0.005),
        before.score,
        pytest.approx(10, rel=0.02),
    )


def test_held_out_pictures_are_scored_as_a_sweep_scores_them(library, tmp_path):
    """A ring of 43 pixels is found only because small pictures are enlarged."""
    made.register(library._database, "ring")
    made.scene("ring", (200, 60, 243, 103), (320, 180), noise=1).save(path := tmp_path / "small.png")
    with library._database.transaction() as connection:
        (ring,) = stored_models(connection, [1], False)
    trials = {0: held_out.CalibratedModel(Models.from_buffers(*ring.model), ring.calibration)}
    (seen,) = held_out._score_chunk(trials, Recipe(), [labelled(path, path, [])])
    (found,) = library.detect(path, min_confidence=0.0125)
    assert (seen.scores.tolist(), seen.boxes.tolist()) == ([found.score], [[*found.box]])
