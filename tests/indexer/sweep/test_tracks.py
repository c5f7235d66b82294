"""Tracks of real sweeps, and their clips."""

import shutil

import pytest

from tests import made
from tests.cli.test_cli import invoke
from tests.indexer.formats.exports.test_clips import streams


@pytest.fixture
def rolling(tmp_path):
    """A ring rolls by from 1 s to 3 s. After a cut at 4 s, a cross stands for a second."""
    ring = [made.scene("ring", (32 + 8 * n, 48, 96 + 8 * n, 112), noise=2) for n in range(10)]
    pictures = [made.shot("nothing")] * 5 + ring + [made.shot("nothing")] * 5 + [made.shot("cross", 50)] * 5
    (tmp_path / "videos").mkdir()
    return made.video(tmp_path / "videos" / "a.mp4", [(n / 5, picture) for n, picture in enumerate(pictures)])


def test_copies_have_their_own_ids_and_each_track_becomes_a_clip(shapes, rolling, tmp_path):
    shapes.index(rolling, sampling={"frames": 0.2}, classes="ring")
    (ring,) = shapes.tracks()
    assert (ring.start_s, ring.end_s, ring.frames) == (0.9, 2.9, 10)
    shutil.copy(rolling, rolling.with_name("b.mp4"))
    shapes.index(rolling.parent)
    assert [(one.class_name, one.path[-5]) for one in shapes.tracks()] == [
        (name, stem) for stem in "ab" for name in ("ring", "cross")
    ]
    joined = "select count(*) from detections join tracks using (track_id) where tracks.class = 'ring'"
    assert (shapes.tracks()[0], shapes.sql(joined).rows) == (ring, [(20,)])

    printed = invoke("export", tmp_path / "one", "--format", "tracks", "--track", ring.track_id).stderr
    (clip,) = (tmp_path / "one").iterdir()
    assert printed.endswith("Clips written: 1.\n")
    assert clip.name == f"a_0000.900-0002.900_track{ring.track_id}.mp4"
    assert float(streams(clip)["h264"]["duration"]) == pytest.approx(2, abs=0.11)
    assert shapes.export(tmp_path / "one.csv", tracks=[ring.track_id]) == 10
    assert shapes.export(tmp_path / "two", form="tracks", query="cross", path=rolling) == 1
    assert shapes.export(tmp_path / "none", form="tracks", query="cross", classes="ring") == 0
    assert shapes.export(tmp_path / "long", form="tracks", query="ring or cross", min_seconds=1.5) == 2

    rolling.write_bytes(b"spoilt")
    shapes.index(rolling.parent)
    assert {one.path[-5] for one in shapes.tracks()} == {"b"}
