"""Which frames of a video are scored, and at what times."""

import shutil
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from sightdb import Sampling, SightdbError, SweepReport, UnreadableFileError, contact_sheet
from sightdb.indexer.media import video
from sightdb.indexer.media.files import Media, read_frame
from tests import made

pytestmark = pytest.mark.usefixtures("no_cluster")
EVERY = Sampling(0.001)


def samples(path, sampling=Sampling()):
    starts = Media(str(path)).chunk_starts()
    chunks = (Media(str(path)).samples(starts, n, sampling, [], 10**6) for n in range(len(starts)))
    return [own for chunk in chunks for own in chunk]


def times(path, sampling=Sampling()):
    return pytest.approx([own.time_s for own in samples(path, sampling)], abs=0.002)


def numbered(number):
    """A frame whose number, up to 39, can be read off it: a bar that moves."""
    pixels = np.full((64, 320, 3), 40, np.uint8)
    pixels[:, 8 * (number % 40) :][:, :8] = 220
    return Image.fromarray(pixels)


def number_of(picture):
    return int(picture.pixels[32, 4::8, 0].argmax())


def counting(path, times_s, **options):
    return made.video(path, [(time_s, numbered(n)) for n, time_s in enumerate(times_s)], **options)


def rows(library):
    return library.sql("select round(time_s::numeric, 2)::float, class from detections order by 1, 2").rows


def test_each_shot_gives_its_first_frame(shapes, tmp_path):
    made.film(tmp_path / "a.MP4", ("ring", 2), ("cross", 12), ("nothing", 1), ("ring", 0.4))
    assert shapes.index(tmp_path) == SweepReport(files=1, frames=4, detections=3)
    assert rows(shapes) == [(0, "ring"), (2, "cross"), (15, "ring")]
    assert shapes.sql("select time_s, end_s from frames order by 1 limit 2").rows == [(0, 2), (2, 14)]
    assert shapes.index(tmp_path) == SweepReport(unchanged=1)
    (hit,) = shapes.search("cross")
    assert hit.detections[0].box == pytest.approx(made.BOX, abs=2)
    assert np.median(np.asarray(contact_sheet([hit]))[100:200, 80:150]) == pytest.approx(150, abs=5)


def test_tags_need_not_be_utf_8(tmp_path):
    path = counting(tmp_path / "a.mkv", np.arange(5) / 25)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    assert len(samples(path, EVERY)) == 5


def test_a_long_take_is_still_sampled_and_motion_is_no_cut(tmp_path):
    path = counting(tmp_path / "a.mkv", np.arange(120) / 10)
    assert times(path) == [0, 5, 10]
    assert times(path, Sampling(longest_gap_s=4.5)) == [0, 4.5, 9]
    assert times(path, Sampling("keyframes")) == [*range(12)]
    assert times(path, Sampling(2.55)) == [0, 2.6, 5.1, 7.7, 10.2]


def test_a_small_object_that_appears_is_not_taken_for_the_same_frame(tmp_path):
    plain = made.shot("nothing")
    marked = plain.copy()
    marked.paste((90, 90, 90), (40, 40, 52, 52))
    path = made.video(tmp_path / "a.mp4", [(n, marked if n >= 7 else plain) for n in range(12)], gop=3)
    assert times(path, Sampling(1)) == [0, 7]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv"])
def test_chunks_together_hold_every_frame_once(tmp_path, monkeypatch, name):
    monkeypatch.setattr(video, "CHUNK_S", 2)
    path = counting(tmp_path / name, np.arange(39) / 5, gop=7)
    assert len(Media(str(path)).chunk_starts()) == 3
    assert [number_of(own.picture) for own in samples(path, EVERY)] == [*range(39)]
    assert times(path, EVERY) == np.arange(39) / 5
    assert [number_of(read_frame(path, n / 5, 10**6)) for n in (0, 13, 14, 15, 38)] == [0, 13, 14, 15, 38]


def test_times_are_a_player_s(tmp_path):
    uneven = [0, 0.04, 0.5, 0.54, 3, 3.2, 9]
    assert times(counting(tmp_path / "variable.mp4", uneven), EVERY) == uneven
    assert times(counting(tmp_path / "one.mp4", [0]), EVERY) == [0]
    late = counting(tmp_path / "late.ts", 500 + np.arange(10) / 25)
    assert times(late, EVERY) == np.arange(10) / 25
    joined = tmp_path / "joined.ts"
    joined.write_bytes(late.read_bytes() + counting(tmp_path / "early.ts", np.arange(10) / 25).read_bytes())
    assert times(joined, EVERY) == np.arange(20) / 25
    assert number_of(read_frame(joined, 13 / 25, 10**6)) == 3
    assert times(counting(tmp_path / "untimed.h264", np.arange(10) / 25), EVERY) == np.arange(10) / 25


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_turned_video_is_shown_upright(tmp_path, degrees):
    upright = made.shot("ring")
    path = made.video(tmp_path / "a.mov", [(0, upright.rotate(-degrees, expand=True))], rotation=degrees)
    ((_, _, picture),) = samples(path)
    assert picture.size == upright.size
    assert np.abs(picture.pixels - np.asarray(upright, float)).mean() < 3


def test_wide_pixels_are_made_square(tmp_path):
    path = made.video(tmp_path / "a.mp4", [(0, made.shot("ring").resize((100, 160)))], aspect=Fraction(2))
    assert samples(path)[0].picture.pixels.shape == (160, 200, 3)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_that_starts_black_is_a_video(shapes, tmp_path, suffix):
    frames = [made.scene("ring", noise=0), made.scene("cross", noise=0).point(lambda level: level * 0.7)]
    Image.new("RGB", made.SIZE).save(
        tmp_path / f"a.{suffix}", save_all=True, append_images=frames, duration=[100, 700, 200], lossless=True
    )
    shapes.index(tmp_path)
    assert rows(shapes) == [(0.1, "ring"), (0.8, "cross")]


def test_what_is_no_video_is_refused_and_opens_nothing_else(tmp_path):
    real = made.film(tmp_path / "real.ts", ("ring", 1))
    whole = made.film(tmp_path / "real.mp4", ("ring", 1)).read_bytes()
    for content in (
        f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{real}\n#EXT-X-ENDLIST\n".encode(),
        b"ffconcat version 1.0\nfile real.ts\n",
        whole[: len(whole) // 2],
        b"",
    ):
        (tmp_path / "a.mp4").write_bytes(content)
        with pytest.raises(
            UnreadableFileError, match=r"a\.mp4: (not a picture or a video|the file is empty)"
        ):
            samples(tmp_path / "a.mp4")


def test_a_recording_that_was_cut_off_gives_what_it_has(tmp_path):
    whole = counting(tmp_path / "a.mkv", np.arange(39) / 5).read_bytes()
    (tmp_path / "a.mkv").write_bytes(whole[: len(whole) * 3 // 4])
    assert 10 < len(samples(tmp_path / "a.mkv", EVERY)) < 39


def test_a_long_video_is_resumed_copied_and_given_a_new_class(library, database, tmp_path):
    folder = tmp_path / "films"
    folder.mkdir()
    made.register(database, "ring")
    path = made.film(folder / "a.mp4", ("ring", 20), ("cross", 30), ("ring", 20), rate=1)

    def interrupt(done, total):
        if done > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        library.index(folder, progress=interrupt)
    assert library.sql("select complete, outcome from files, sweeps").rows == [(False, "interrupted")]
    assert library.index(folder) == SweepReport(files=1, frames=3, detections=2)
    before = library.sql("select frame_id, time_s, end_s from frames order by 2").rows
    assert [row[1:] for row in before][:4] == [(0, 20), (20, 30), (30, 50), (50, 60)]
    made.register(database, "cross")
    assert library.index(folder) == SweepReport(files=1, frames=5, detections=2)
    assert library.sql("select frame_id, time_s, end_s from frames order by 2").rows == before
    shutil.copy(path, folder / "b.mp4")
    assert library.index(folder) == SweepReport(files=1, unchanged=1)
    assert library.sql("select count(*) from detections").rows == [(10,)]


def test_other_frames_redo_videos_alone_and_lose_no_class(shapes, photos):
    made.film(photos / "a.mp4", ("ring", 1.4), ("cross", 1))
    shapes.index(photos)
    with pytest.raises(SightdbError, match=r"swept with --frames shots --longest-gap 5 for other classes"):
        shapes.index(photos, sampling=Sampling(1), classes="ring")
    assert rows(shapes)[:2] == [(0, "ring"), (1.4, "cross")]
    assert shapes.index(photos, sampling=Sampling(1)) == SweepReport(1, 2, 2, unchanged=2)
    assert rows(shapes)[:3] == [(0, "ring"), (2, "cross"), (None, "cross")]
    assert shapes.check() == []


def test_a_small_thumbnail_s_small_object_is_found(shapes, tmp_path):
    made.scene("ring", (200, 60, 243, 103), (320, 180), noise=1).save(tmp_path / "a.png")
    assert shapes.index(tmp_path).detections == 1


def test_public_clips(shared):
    clips = shared / "videos"
    cuts = [own.time_s for own in samples(clips / "bikes.mp4")]
    assert cuts == pytest.approx([0, 1.2, 3.04, 5.48, 7.48, 9.68])
    assert [samples(clips / f"video_{turn}.mov")[0].picture.size for turn in (0, 90)] == [
        (568, 320),
        (320, 568),
    ]
    for path in (*clips.iterdir(), *(shared / "formats" / "pillow").glob("iss634.*")):
        found = [own.time_s for own in samples(path, EVERY)]
        assert found == sorted({*found})
        assert found[0] < 1.01 * (found[1] - found[0])  # In AVI, B-frames delay every frame by one.
        assert Media(str(path)).shortfall() is None


def test_frames_stand_for_the_whole_of_a_video(shapes, tmp_path):
    counting(tmp_path / "a.mp4", np.arange(100), gop=32)
    for sampling, expected in [
        (Sampling(70), [(0, 70)]),
        (Sampling("keyframes"), [(0, 32), (32, 64), (64, 96)]),
    ]:
        shapes.index(tmp_path, sampling=sampling)
        *spans, last = shapes.sql("select time_s, end_s from frames order by 1").rows
        assert (spans, last[1] >= 96) == (expected, True)
    assert last == pytest.approx((96, 100), abs=1)
