"""Which frames of a video are scored, and at what times."""

import re
import shutil
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from sightdb import Sampling, SightdbError, SweepReport, UnreadableFileError, contact_sheet
from sightdb.indexer.media import video
from sightdb.indexer.media.files import Media, read_frame
from sightdb.indexer.sweep import tasks
from tests import made

EVERY = Sampling(0.001)


def samples(path, sampling=Sampling()):
    starts = Media(str(path)).chunk_starts()
    chunks = (Media(str(path)).samples(starts, n, sampling, [], 10**6) for n in range(len(starts)))
    return [sample for chunk in chunks for sample in chunk]


def times(path, sampling=Sampling()):
    return pytest.approx([sample.time_s for sample in samples(path, sampling)], abs=0.002)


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
    assert times(path, Sampling("shots")) == [0, 5, 10]
    assert times(path, Sampling("shots", 4.5)) == [0, 4.5, 9]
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
    assert [number_of(sample.picture) for sample in samples(path, EVERY)] == [*range(39)]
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
    ((_, _, picture, *_),) = samples(path)
    assert picture.size == upright.size
    assert np.abs(picture.pixels - np.asarray(upright, float)).mean() < 3


def difference(picture, expected):
    assert picture.size == expected.size
    return np.abs(picture.pixels - np.asarray(expected, float)).mean()


@pytest.mark.parametrize(
    ("matrix", "stored_as"),
    [
        ((-1, 0, 0, 1), Image.Transpose.FLIP_LEFT_RIGHT),
        ((1, 0, 0, -1), Image.Transpose.FLIP_TOP_BOTTOM),
        ((0, 1, 1, 0), Image.Transpose.TRANSPOSE),
        ((0, -1, -1, 0), Image.Transpose.TRANSVERSE),
        ((0, 2, -2, 0), Image.Transpose.ROTATE_90),
        ((0, 0, 0, 0), None),
    ],
)
def test_any_display_matrix_is_shown_as_a_player_shows_it(tmp_path, matrix, stored_as):
    upright = made.shot("ring")
    stored = upright if stored_as is None else upright.transpose(stored_as)
    path = made.video(tmp_path / "a.mp4", [(0, stored)], matrix=matrix)
    assert difference(samples(path)[0].picture, upright) < 3


def test_a_sidecar_turns_a_video(tmp_path):
    upright = made.shot("ring")
    path = made.video(tmp_path / "a.mp4", [(0, upright.rotate(90, expand=True))])
    made.sidecar(tmp_path / "a.xmp", 3)  # That of a Live Photo's still.
    assert len(Media(str(path)).digest()) == 32
    made.sidecar(tmp_path / "a.mp4.xmp", 6)
    assert difference(samples(path)[0].picture, upright) < 3
    assert difference(read_frame(path, 0, 10**6), upright) < 3
    assert Media(str(path)).digest()[32:] == b"\6"


def test_the_picture_digest_survives_a_new_title_or_container(tmp_path):
    def digest(name, shape="ring", **options):
        return Media(str(made.film(tmp_path / name, (shape, 1), **options))).picture_digest()

    assert digest("a.mp4") == digest("b.mp4", title="Holiday") == digest("c.mkv")
    assert len({digest("a.mp4"), digest("b.mp4", "cross"), digest("c.mp4", rotation=90)}) == 3


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_cover_in_the_first_track_is_passed_over(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        cover, film = (container.add_stream("libx264", rate=5, width=side, height=side) for side in (128, 64))
        for stream, count in ((cover, 1), (film, 10)):
            for _ in range(count):
                container.mux(stream.encode(av.VideoFrame.from_image(made.shot("ring"))))
            container.mux(stream.encode())
    assert samples(tmp_path / name)[0].picture.size == (64, 64)


@pytest.mark.parametrize(
    ("matrix", "coded", "rgb"),
    [
        (8, (115, 97, 194), (226, 80, 75)),  # YCgCo
        (14, (126, 128, 128), (128, 128, 128)),  # ICtCp
        (10, (126, 128, 128), (128, 128, 128)),  # BT.2020 with constant luminance
        (11, (126, 128, 128), (128, 128, 128)),  # SMPTE ST 2085
    ],
)
def test_colour_matrices_that_the_scaler_refuses(tmp_path, matrix, coded, rgb):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("libx264", rate=5, width=64, height=64, pix_fmt="yuv444p")
        stream.codec_context.colorspace = matrix
        frame = av.VideoFrame.from_ndarray(np.tile(np.uint8(coded)[:, None, None], (64, 64)), "yuv444p")
        container.mux([*stream.encode(frame), *stream.encode()])
    assert samples(tmp_path / "a.mkv")[0].picture.pixels[9, 9] == pytest.approx(rgb, abs=4)


def test_a_recording_of_a_live_stream(tmp_path):
    path = counting(tmp_path / "a.flv", 5000 + np.arange(10) / 25)
    content = path.read_bytes()
    path.write_bytes(content[:49] + b"NGINX RTMP" + content[59:])  # Where that server names itself.
    with av.open(str(path)) as container:
        assert container.format.name == "live_flv"
    assert times(path, EVERY) == np.arange(10) / 25
    assert Media(str(path)).shortfall() is None


def test_an_error_in_converting_a_frame_is_the_file_s(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "from_matrix", lambda *entries: 1 // 0)
    path = made.film(tmp_path / "a.mp4", ("ring", 1), rotation=90)
    with pytest.raises(UnreadableFileError, match=r"a\.mp4: .*by zero"):
        next(Media(str(path)).samples([0.0], 0, EVERY, [], 10**6))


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


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", {}),
        ("a.mkv", {"start_s": 20}),
        ("a.flv", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.mp4", {"options": {"movflags": "faststart"}}),
    ],
)
def test_a_recording_that_was_cut_off_gives_what_it_has_and_says_so(tmp_path, name, options):
    path = counting(tmp_path / name, options.pop("start_s", 0) + np.arange(150) / 25, **options)
    assert Media(str(path)).shortfall() is None
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert 30 < len(samples(path, EVERY)) < 130
    assert re.fullmatch(r"it is cut short: [\d.]+ s of 6(\.1)? s could be read", Media(str(path)).shortfall())


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mkv", {}), ("a.mkv", {"live": "1"}), ("a.mov", {}), ("a.avi", {}), ("a.flv", {})],
)
def test_sound_that_outlasts_the_picture_is_no_shortfall(tmp_path, name, options):
    with av.open(str(tmp_path / name), "w", options=options) as container:
        film = container.add_stream("libx264", rate=5, width=200, height=160, options={"crf": "1"})
        sound = container.add_stream("pcm_s16le", rate=11025, layout="mono")
        for seed in range(5):
            container.mux(film.encode(av.VideoFrame.from_image(made.scene("ring", seed=seed, noise=50))))
        container.mux(film.encode())
        for tenth in range(40):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1102), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 11025, 1102 * tenth
            container.mux(sound.encode(silence))
    assert Media(str(tmp_path / name)).shortfall() is None


@pytest.mark.parametrize(("step_s", "last_s"), [(10, 60), (35, 35), (100, 0), (23, 69)])
def test_the_last_sample_reaches_the_end_though_later_chunks_have_none(tmp_path, step_s, last_s):
    path = counting(tmp_path / "a.mkv", np.arange(350) / 5, gop=160)
    assert Media(str(path)).chunk_starts() == [0, 32, 64]
    *earlier, last = samples(path, Sampling(step_s))
    assert (last.time_s, last.end_s) == pytest.approx((last_s, 70), abs=0.2)
    assert all(sample.end_s <= last.time_s for sample in earlier)


def test_a_long_video_is_resumed_copied_and_given_a_new_class(library, database, tmp_path, monkeypatch):
    folder = tmp_path / "films"
    folder.mkdir()
    made.register(database, "ring")
    path = made.film(folder / "a.mp4", ("ring", 20), ("cross", 30), ("ring", 20), rate=1)

    write, writers = tasks.write, []

    def write_one_chunk(connection, files, scored, collection_id):
        """Interrupt the first sweep's thread after one chunk. It would otherwise race the second sweep."""
        if threading.current_thread() in writers:
            raise KeyboardInterrupt
        if scored and not writers:
            writers.append(threading.current_thread())
        return write(connection, files, scored, collection_id)

    monkeypatch.setattr(tasks, "write", write_one_chunk)
    with pytest.raises(KeyboardInterrupt):
        library.index(folder, workers=1)
    assert library.sql("select complete, outcome from files, sweeps").rows == [(False, "interrupted")]
    assert library.index(folder) == SweepReport(files=1, frames=2, detections=2)
    before = library.sql("select frame_id, time_s, end_s from frames order by 2").rows
    assert [row[1:] for row in before] == [(0, 20), (20, 50), (50, 69), (69, 69.04)]
    made.register(database, "cross")
    assert library.index(folder) == SweepReport(files=1, frames=4, detections=1)
    assert library.sql("select frame_id, time_s, end_s from frames order by 2").rows == before
    shutil.copy(path, folder / "b.mp4")
    assert library.index(folder) == SweepReport(files=1, unchanged=1)
    assert library.sql("select count(*) from detections").rows == [(8,)]


def test_other_frames_redo_videos_alone_and_lose_no_class(shapes, photos):
    made.film(photos / "a.mp4", ("ring", 1.4), ("cross", 1))
    shapes.index(photos)
    with pytest.raises(SightdbError, match=r"swept with --frames motion .* for other classes"):
        shapes.index(photos, sampling=Sampling(1), classes="ring")
    assert rows(shapes)[:2] == [(0, "ring"), (1.4, "cross")]
    assert shapes.index(photos, sampling=Sampling(1)) == SweepReport(1, 2, 2, unchanged=2)
    assert rows(shapes)[:3] == [(0, "ring"), (2, "cross"), (None, "cross")]
    assert shapes.check() == []


def test_a_small_thumbnail_s_small_object_is_found(shapes, tmp_path):
    made.scene("ring", (200, 60, 243, 103), (320, 180), noise=1).save(tmp_path / "a.png")
    assert shapes.index(tmp_path, min_confidence=0.0125).detections == 1
    assert shapes.index(tmp_path, settings={"min_pixels": 0}).detections == 0


def test_public_clips(shared):
    clips = shared / "videos"
    assert times(clips / "bikes.mp4", Sampling("shots")) == [0, 1.2, 3.04, 5.48, 7.48, 9.68]
    assert [samples(clips / f"video_{turn}.mov")[0].picture.size for turn in (0, 90)] == [
        (568, 320),
        (320, 568),
    ]
    for path in (*clips.iterdir(), *(shared / "formats" / "pillow").glob("iss634.*")):
        found = [sample.time_s for sample in samples(path, EVERY)]
        assert found == sorted({*found})
        assert found[0] <= (0.1 if path.suffix == ".avi" else 0.05)  # There, B-frames delay all by a frame.
        assert Media(str(path)).shortfall() is None


def test_frames_stand_for_the_whole_of_a_video(shapes, tmp_path):
    counting(tmp_path / "a.mp4", np.arange(100), gop=32)
    for sampling, expected in [
        (Sampling(70), [(0, 70)]),
        (Sampling("keyframes"), [(0, 32), (32, 64), (64, 96)]),
    ]:
        shapes.index(tmp_path, sampling=sampling)
        *spans, last = shapes.sql("select time_s, end_s from frames order by 1").rows
        assert (spans, last[1] > 99) == (expected, True)
    assert last == pytest.approx((96, 100), abs=1)
