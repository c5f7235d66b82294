import shutil

import numpy as np
import pytest
from sqlalchemy import event, text

from sightdb import Settings, SightdbError, WtaSettings
from sightdb.detect.dpm.proposers.exact import ExactProposer
from sightdb.detect.dpm.proposers.sketch.proposer import SketchProposer
from sightdb.detect.dpm.proposers.wta.proposer import WtaProposer
from sightdb.detect.dpm.quantise import quantise
from sightdb.indexer.engines.dpm import proposers
from sightdb.indexer.engines.dpm.proposers import load_proposers
from sightdb.indexer.scoring.job import create_job
from sightdb.store.bank import segments
from tests import made


def snapshot(database, settings=Settings("wta")):
    job = create_job(database, settings, None, None)
    return load_proposers(database, job.versions, job.settings)


def sizes(database):
    held = snapshot(database, Settings("exact"))
    return sorted(proposer.models.size for proposer in held.proposers)


def test_arrays_are_read_in_place_and_aligned(shapes, database):
    held = snapshot(database)
    (proposer,) = held.proposers
    expected = quantise([[made.template("ring")], [made.template("cross")]])
    assert all(map(np.array_equal, proposer.models, expected))
    for array in (*proposer.models, *proposer.templates, *proposer.buckets):
        assert (array.flags.owndata, array.flags.writeable, array.ctypes.data % 8) == (False, False, 0)


def test_each_hash_setting_gets_its_own_buckets(shapes, photos):
    papers = WtaSettings(k=16, w=4, m=600, entries=600), WtaSettings(k=4, w=4, m=300, entries=300)
    found = [
        shapes.detect(photos / "ring.png", settings=Settings("wta", wta=wta))
        for wta in (WtaSettings(), *papers)
    ]
    assert found == [shapes.detect(photos / "ring.png", settings=Settings("exact"))] * 3
    assert len(found[0]) == 1


def test_the_proposer_that_is_named_is_the_one_that_runs(shapes, database):
    kinds = {"auto": SketchProposer, "sketch": SketchProposer, "wta": WtaProposer, "exact": ExactProposer}
    assert {mode: type(snapshot(database, Settings(mode)).proposers[0]) for mode in kinds} == kinds


def test_small_segments_merge_and_large_ones_stay(library, database, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_PARTS", 400)
    made.register(database, *["ring"] * 170, names=[f"bulk {n}" for n in range(170)])
    large = sizes(database)
    assert (len(large), sum(large)) == (2, 170)
    for n in range(20):
        made.register(database, "cross", names=[f"single {n}"])
        assert len(sizes(database)) <= 6
    assert sizes(database)[-2:] == large


def test_a_bank_that_was_interrupted_keeps_its_finished_segments(library, database, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_PARTS", 20)
    made.register(database, *["ring"] * 50, names=[f"bulk {n}" for n in range(50)])
    loaded, load = [], segments.load_models

    def load_until_interrupted(connection, ids, model_type):
        loaded.append(ids.tolist())
        if len(loaded) == 6:
            raise KeyboardInterrupt
        return load(connection, ids, model_type)

    monkeypatch.setattr(segments, "load_models", load_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        sizes(database)
    assert sizes(database) == [5] * 10
    assert loaded[6] == loaded[4]


def test_adding_or_removing_a_class_sketches_no_other(library, database, photos, monkeypatch):
    made.register(database, *["cross"] * 30, names=[f"bulk {n}" for n in range(30)])
    library.detect(photos / "ring.png")
    sketched, sketch = [], proposers.sketch_models
    monkeypatch.setattr(
        proposers, "sketch_models", lambda models: sketched.append(models.size) or sketch(models)
    )
    made.register(database, "ring")
    library.remove_classes("bulk 3")
    assert [found.class_name for found in library.detect(photos / "ring.png")] == ["ring"]
    assert (len(library.detect(photos / "cross.png")), sketched) == (29, [1])


def test_classes_of_one_segment_keep_their_own_budgets(shapes, database):
    shapes.set_classes("cross", budget=1)
    held = snapshot(database, Settings())
    assert [proposer.budget.places for proposer in held.proposers] == [120, 600]
    assert held.version_indices.tolist() == [-1, 1, 0, -1]
    assert [proposer.budget.places for proposer in snapshot(database, Settings(budget=2)).proposers] == [240]


def test_a_reader_keeps_its_models_through_compaction(shapes, database):
    held = snapshot(database)
    mapped = held.proposers[0].models.part_weights[1:]
    before = mapped.copy()
    del held  # The array alone keeps its pages.
    shapes.remove_classes("ring")
    for n in range(5):
        made.register(database, "cross", names=[f"other {n}"])
        sizes(database)
    assert np.array_equal(mapped, before)
    assert sum(sizes(database)) == 6


def test_round_trips_do_not_grow_with_the_class_count(library, database):
    statements, counts = [], []
    event.listen(database._engine, "before_cursor_execute", lambda *details: statements.append(details[2]))
    for classes in (3, 300):
        statements.clear()
        made.register(database, *["ring"] * classes, names=[f"{n} of {classes}" for n in range(classes)])
        sizes(database)
        counts.append(len(statements))
    assert counts[0] == counts[1]


def test_a_lost_bank_is_rebuilt(shapes, photos):
    found = shapes.detect(photos / "ring.png")
    (folder,) = shapes.home.glob("bank-*")
    shutil.rmtree(folder)
    assert shapes.detect(photos / "ring.png") == found
    (folder / "data.mdb").write_bytes(b"junk" * 9999)
    with pytest.raises(SightdbError, match=r"bank-.*`sightdb check` will rebuild it"):
        shapes.detect(photos / "ring.png")


def test_another_database_s_ids_are_not_mistaken(shapes, database, photos):
    shapes.detect(photos / "ring.png")
    with database.transaction() as connection:
        connection.execute(text("TRUNCATE sightdb_store.class RESTART IDENTITY CASCADE"))
    made.register(database, "cross", "ring")
    assert [found.class_name for found in shapes.detect(photos / "ring.png")] == ["ring"]
