"""What sweeps record of themselves."""

import shutil
import time

import pytest

from sightdb import SightdbError, SweepReport
from sightdb.store.catalog import runs
from tests import made


def latest(library):
    (sweep,) = library.sweeps(1)
    return sweep.outcome, sweep.pending, sweep.done, sweep.unchanged, sweep.unreachable


def test_every_sweep_leaves_a_true_record(shapes, photos, tmp_path, caplog):
    drive = tmp_path / "drive"
    (drive / "a").mkdir(parents=True)
    shutil.move(photos, drive / "a")
    shapes.index(drive)
    assert latest(shapes) == ("done", 2, 2, 0, 0)
    shapes.index()
    assert latest(shapes) == ("done", 0, 0, 2, 0)
    drive.rename(tmp_path / "unplugged")
    assert (shapes.index(), latest(shapes)) == (SweepReport(unreachable=2), ("done", 0, 0, 0, 2))
    assert f"2, in {drive}; " in caplog.text
    drive.mkdir()
    assert (shapes.index(drive), len(shapes.search("ring"))) == (SweepReport(unreachable=2), 1)
    (tmp_path / "list.txt").write_text("drive/a/photos/ring.png\n")
    with pytest.raises(SightdbError, match="none of the listed files"):
        shapes.index(tmp_path / "list.txt")
    assert [sweep.outcome for sweep in shapes.sweeps()] == ["failed", *["done"] * 4]


def test_part_of_a_video_shows_while_the_sweep_waits(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "_HEARTBEAT_SECONDS", 0.02)
    made.video(tmp_path / "long.mp4", [(time_s, made.scene("ring")) for time_s in (0, 31, 32)], gop=1)
    fractions = []

    def watch(done, total):
        if 0 < done < total:
            for _ in range(2000):
                if (seen := shapes.sweeps(1)[0]).done == done:
                    break
                time.sleep(0.02)
            fractions.append((seen.outcome, seen.done))

    shapes.index(tmp_path / "long.mp4", progress=watch)
    assert fractions == [("running", 0.5)]


def test_failures_come_in_pages(shapes, tmp_path):
    for name in "cab":
        (tmp_path / f"{name}.jpg").write_text("text")
        shapes.index(tmp_path / f"{name}.jpg")
    pages = shapes.failures(limit=2) + shapes.failures(offset=2)
    assert [failure.path for failure in pages] == [str(tmp_path / f"{name}.jpg") for name in "abc"]
