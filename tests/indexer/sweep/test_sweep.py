"""What a sweep stores, and what it leaves alone."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sightdb import Settings, SightdbError, SweepReport
from sightdb.detect.geometry import iou
from sightdb.indexer.execution.executor import THREADS, Workers
from sightdb.indexer.scoring import parallel
from sightdb.indexer.scoring.job import create_job
from sightdb.indexer.sweep.run import Request, sweep
from sightdb.store.results import writing
from sightdb.store.results.coverage import as_ranges, within
from sightdb.store.results.plans import PlanChange
from tests import made

EXACT = Settings("exact")


def stored(library, columns="class"):
    rows = library.sql(f"select path, {columns} from detections order by 1, 2").rows
    return [(os.path.basename(path), *rest) for path, *rest in rows]


def count(library, table):
    return library.sql(f"select count(*) from {table}").rows[0][0]


BOTH = [("cross.png", "cross"), ("ring.png", "ring")]


def test_a_second_run_redoes_nothing(shapes, photos):
    assert shapes.index(photos) == SweepReport(files=2, frames=2, detections=2)
    assert stored(shapes) == BOTH
    assert shapes.index([photos, photos / "ring.png"]) == SweepReport(unchanged=2)


def test_stored_rows_are_what_detect_finds_in_original_pixels(shapes, tmp_path):
    small = made.scene("ring", (320, 160, 384, 224), (640, 480))
    small.resize((2560, 1920), Image.Resampling.NEAREST).save(tmp_path / "large.jpg")
    shapes.index(tmp_path / "large.jpg")
    (hit,) = shapes.search("ring")
    assert hit.detections == shapes.detect(tmp_path / "large.jpg")
    assert iou(np.array([hit.detections[0].box]), np.array([[1280, 640, 1536, 896]])) > 0.8
    assert shapes.sql("select width, height, time_s from frames").rows == [(2560, 1920, None)]


def test_bad_files_are_recorded_and_indexed_once_repaired(shapes, photos):
    whole = (photos / "ring.png").read_bytes()
    for name, content in {"half.png": whole[:3000], "empty.jpg": b"", "text.jpg": b"hello"}.items():
        (photos / name).write_bytes(content)
    assert shapes.index(photos) == SweepReport(files=2, frames=2, detections=2, failed=3)
    failures = shapes.sql("select error from files where status = 'failed' order by path").rows
    assert [error.partition(":")[0] for (error,) in failures] == [
        "the file is empty",
        "the picture is damaged",
        "not a picture that sightdb can read",
    ]
    assert shapes.index(photos) == SweepReport(unchanged=5)
    made.scene("ring", seed=1).save(photos / "half.png")
    assert shapes.index(photos) == SweepReport(files=1, frames=1, detections=1, unchanged=4)


def test_a_file_that_could_not_be_opened_is_tried_again(shapes, photos):
    os.mkfifo(photos / "pipe.jpg")
    assert [shapes.index(photos).failed for _ in range(2)] == [1, 1]


def test_a_changed_file_loses_its_old_rows(shapes, photos):
    shapes.index(photos)
    made.scene("cross", seed=1).save(photos / "ring.png")
    (photos / "cross.png").write_bytes(b"ruined")
    assert shapes.index(photos) == SweepReport(files=1, frames=1, detections=1, failed=1)
    assert stored(shapes) == [("ring.png", "cross")]
    assert shapes.count_detections(["ring", "cross"]) == 1


def test_a_copy_is_not_scored_again_and_joins_do_not_multiply(shapes, photos):
    shapes.index(photos)
    shutil.copy(photos / "ring.png", photos / "copy.png")
    assert shapes.index(photos) == SweepReport(files=1, unchanged=2)
    assert stored(shapes) == [("copy.png", "ring"), *BOTH]
    assert count(shapes, "detections join frames using (frame_id)") == 3


def test_a_new_class_is_scored_alone(library, database, photos):
    made.register(database, "ring")
    library.index(photos)
    before = library.sql("select ctid::text, * from sightdb_store.detection").rows
    made.register(database, "cross")
    assert library.sql("select distinct class from frame_classes").rows == [("ring",)]
    assert library.index(photos) == SweepReport(files=2, frames=2, detections=1)
    assert before[0] in library.sql("select ctid::text, * from sightdb_store.detection").rows
    assert count(library, "frame_classes") == 4


def test_a_new_version_replaces_only_its_own_rows(shapes, database, photos):
    shapes.index(photos)
    made.register(database, "cross", names=["ring"], replace=True)
    shapes.index(photos)
    assert stored(shapes, "class, version") == [("cross.png", "cross", 1), ("cross.png", "ring", 2)]


def test_an_older_sweep_does_not_overwrite_a_newer_version(shapes, database, photos):
    older = create_job(database, EXACT, None, None)
    made.register(database, "cross", names=["ring"], replace=True)
    shapes.index(photos)
    sweep(
        database,
        older,
        Request([str(photos)], change=PlanChange(options={"search": "exact"})),
        Workers(1, THREADS),
        print,
    )
    assert stored(shapes, "class, version") == [("cross.png", "cross", 1), ("cross.png", "ring", 2)]


def test_a_sweep_keeps_the_versions_that_it_started_with(shapes, database, photos):
    older = create_job(database, EXACT, None, None)
    made.register(database, "cross", names=["ring"], replace=True)
    shapes.remove_classes("cross")
    sweep(
        database,
        older,
        Request([str(photos)], change=PlanChange(options={"search": "exact"})),
        Workers(1, THREADS),
        print,
    )
    assert stored(shapes, "class, version") == [("ring.png", "ring", 1)]


def test_other_settings_never_pass_for_work_done(shapes, photos):
    shapes.index(photos)
    assert shapes.index(photos, min_confidence=1, classes=["ring"]).files == 2
    assert stored(shapes) == BOTH[:1]
    assert shapes.index(photos) == SweepReport(unchanged=2)
    assert shapes.index(photos, reset=True) == SweepReport(files=2, frames=2, detections=1)
    assert shapes.index(photos, settings=EXACT) == SweepReport(files=2, frames=2, detections=2)
    assert stored(shapes) == BOTH


def test_coverage_does_not_grow_with_the_class_count(shapes, database, photos):
    shapes.index(photos, settings=EXACT)
    for batch in range(3):
        made.register(database, *["ring"] * 40, names=[f"ring {batch} {n}" for n in range(40)])
        shapes.index(photos, settings=EXACT)
    sets = "sightdb_store.coverage join sightdb_store.model_set s on s.id = model_set_id"
    assert shapes.sql(f"select versions::text from {sets}").rows == [("{[1,123)}",)] * 2
    assert count(shapes, "detections") == 122


@given(st.sets(st.integers(1, 30)))
def test_sets_of_versions_survive_as_ranges(ids):
    assert np.flatnonzero(within(np.arange(32), as_ranges(np.array(sorted(ids))))).tolist() == sorted(ids)


def test_two_sweeps_at_once_write_no_row_twice(shapes, photos):
    for seed in range(1, 9):
        made.scene("ring", seed=seed).save(photos / f"{seed}.png")
    with ThreadPoolExecutor() as threads:
        reports = list(threads.map(shapes.index, [photos] * 3))
    assert sum(report.detections for report in reports) == count(shapes, "detections") == 10


def test_a_collection_is_one_label_on_a_file(shapes, photos):
    shapes.index(photos)
    assert shapes.index(photos / "ring.png", collection="rings").unchanged == 1
    shapes.index(photos, settings=EXACT)
    assert stored(shapes, "collection") == [("cross.png", "default"), ("ring.png", "rings")]
    assert [len(shapes.search("ring", collection=label)) for label in ("rings", "default")] == [1, 0]
    with pytest.raises(SightdbError, match="no collection 'other'"):
        shapes.search("ring", collection="other")


def test_a_vanished_file_leaves_results_until_it_returns(shapes, photos, tmp_path):
    shapes.index(photos)
    (photos / "ring.png").rename(tmp_path / "away.png")
    shapes.index(photos)
    assert shapes.sql("select status from files order by path").rows == [("indexed",), ("missing",)]
    assert shapes.search("ring") == []
    (tmp_path / "away.png").rename(photos / "ring.png")
    assert shapes.index(photos).frames == 0
    assert stored(shapes) == BOTH


def test_an_unmounted_share_loses_nothing(shapes, photos, tmp_path, caplog):
    shapes.index(photos)
    photos.rename(tmp_path / "away")
    with pytest.raises(SightdbError, match="does not exist"):
        shapes.index(photos)
    photos.mkdir()
    shapes.index(photos)
    assert "no photos or videos under" in caplog.text
    assert stored(shapes) == BOTH
    (tmp_path / "away").rename(photos)
    assert shapes.index(photos) == SweepReport(unchanged=2)


def test_a_share_that_drops_during_a_sweep_loses_nothing(shapes, photos, tmp_path, monkeypatch):
    shapes.index(photos)
    before, map_with_scorer = shapes.sql("table detections").rows, parallel.map_with_scorer

    def losing(path):
        return lambda *details: (path.rename(tmp_path / "away"), map_with_scorer(*details))[1]

    monkeypatch.setattr(parallel, "map_with_scorer", losing(photos))
    with pytest.raises(SightdbError, match="went away during the sweep"):
        shapes.index(photos, settings=EXACT)
    (tmp_path / "away").rename(photos)
    monkeypatch.setattr(parallel, "map_with_scorer", losing(photos / "ring.png"))
    assert shapes.index(photos, settings=EXACT).failed == 1
    assert sorted(shapes.sql("table detections").rows) == sorted(before)


def test_a_renamed_root_is_listed_once(shapes, photos, tmp_path):
    shapes.index(photos)
    assert shapes.index(photos.rename(tmp_path / "renamed")) == SweepReport(files=2)
    assert [hit.path for hit in shapes.search("ring")] == [str(tmp_path / "renamed" / "ring.png")]


def test_links_leave_no_stale_results(shapes, photos, tmp_path):
    def present():
        rows = shapes.sql("select path, status from files where status <> 'missing' order by 1").rows
        return [(os.path.relpath(path, tmp_path), status) for path, status in rows]

    root, loose = tmp_path / "root", tmp_path / "loose.png"
    root.mkdir()
    photos.rename(root / "album")
    (root / "link.png").symlink_to(loose)
    shapes.index(root)
    (root / "album").rename(photos)
    (root / "album").symlink_to(photos)
    made.scene("nothing").save(loose)
    shapes.index(root)
    assert present() == [(path, "indexed") for path in ("loose.png", "photos/cross.png", "photos/ring.png")]
    loose.unlink()
    (photos / "ring.png").unlink()
    shapes.index(root)
    assert present() == [("photos/cross.png", "indexed"), ("root/link.png", "failed")]


def test_removal_waits_for_a_write_instead_of_deadlocking(shapes, photos, monkeypatch):
    shapes.index(photos)
    threads, removals, within = ThreadPoolExecutor(), [], writing.within
    waiting = "select from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()"

    def remove_meanwhile(*arguments):
        """Called once the old detections are deleted, and before the new ones are written."""
        if not removals:
            removals.append(threads.submit(shapes.remove_classes, ["ring", "cross"]))
            while not (shapes.sql(waiting).rows or removals[0].done()):
                time.sleep(0.01)
        return within(*arguments)

    monkeypatch.setattr(writing, "within", remove_meanwhile)
    assert shapes.index(photos, settings=EXACT).files == 2
    removals[0].result(60)
    assert stored(shapes) == []


def test_odd_names_are_found_again(shapes, tmp_path):
    names = [
        "caf\u00e9 \u65e5\u672c [1].JPG",
        'it\'s "so"; --.jpg',
        "100%_\\.jpg",
        os.fsdecode(b"caf\xe9.jpg"),
    ]
    for name in names:
        made.scene("ring").save(tmp_path / name)
    shapes.index(tmp_path)
    assert sorted(hit.path for hit in shapes.search("ring")) == sorted(str(tmp_path / name) for name in names)
    assert ("caf\\xe9.jpg", "ring") in stored(shapes)
    assert shapes.index(tmp_path).unchanged == 4


def test_search_ranks_limits_and_knows_what_was_stored(shapes, photos, caplog):
    made.scene("ring", noise=7).save(photos / "less like it.png")
    shapes.index(photos)
    best, second = shapes.search("RING")
    assert (os.path.basename(best.path), best.score > second.score) == ("ring.png", True)
    assert shapes.search("ring", limit=1) == shapes.search("ring", min_confidence=best.score) == [best]
    assert not caplog.text
    shapes.search("ring", min_confidence=0.001)
    assert "stored only detections of confidence 0.0243 or more" in caplog.text
    caplog.clear()
    shapes.index(photos, min_confidence=0.001)
    shapes.search("ring", min_confidence=0.001)
    assert not caplog.text


def test_removing_a_class_takes_its_detections(shapes, photos):
    shapes.index(photos)
    assert shapes.count_detections("ring") == 1
    shapes.remove_classes("Ring")
    assert stored(shapes) == BOTH[:1]
    assert shapes.index(photos).unchanged == 2


def test_a_renamed_root_is_listed_once_after_an_interruption(shapes, photos, tmp_path):
    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    shapes.index(photos)
    with pytest.raises(KeyboardInterrupt):
        shapes.index(photos.rename(tmp_path / "renamed"), progress=interrupt)
    assert shapes.index(tmp_path / "renamed") == SweepReport(unchanged=2)
    assert stored(shapes) == BOTH


def test_a_copy_on_a_drive_that_is_unplugged_is_not_missing(shapes, photos, tmp_path):
    shapes.index(shutil.copytree(photos, tmp_path / "usb" / "album"))
    shutil.rmtree(tmp_path / "usb" / "album")
    shapes.index(photos)
    assert shapes.sql("select distinct status from files").rows == [("indexed",)]
