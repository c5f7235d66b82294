"""The default sampling, which follows what happens in a video, and the frames that decoding skips."""

import itertools
import math

import numpy as np
import pytest
from PIL import Image

from sightdb import Sampling, SightdbError
from sightdb.indexer.media import changes, video
from sightdb.indexer.media.files import Media, shown_frames
from sightdb.indexer.media.motion import sample_motion
from sightdb.indexer.media.sampling import DecodedFrame
from tests import made
from tests.indexer.media.test_video import samples

WIDTH, HEIGHT = 320, 180


def landscape(seed=0, width=WIDTH):
    """Smooth blotches of colour, as float (height, width, 3)."""
    blotches = np.random.default_rng(seed).integers(40, 190, (HEIGHT // 12, width // 12, 3), np.uint8)
    return np.asarray(Image.fromarray(blotches).resize((width, HEIGHT), Image.Resampling.BICUBIC), float)


def with_square(scene, left, side=40):
    scene = scene.copy()
    scene[60 : 60 + side, max(round(left), 0) : max(round(left) + side, 0)] = 255
    return scene


def as_image(scene):
    return Image.fromarray(scene.clip(0, 255).astype(np.uint8))


def watch(scene_at, seconds, sampling=Sampling(), rate=5):
    """Sample the scenes that a function of time gives, with no codec in between."""

    def frame(time_s):
        image = as_image(scene_at(time_s))
        return DecodedFrame(
            time_s, 1 / rate, False, lambda size: np.asarray(image.resize(size)), lambda _: None
        )

    frames = (frame(number / rate) for number in range(seconds * rate))
    return [*sample_motion(frames, sampling, 0, math.inf, 10**6)]


def assert_tiles(taken, end_s):
    assert [sample.end_s for sample in taken] == [*(sample.time_s for sample in taken[1:]), end_s]


@pytest.mark.parametrize("combine", [np.minimum, np.maximum, np.add])
def test_neighbours_are_combined_as_a_plain_loop_does(combine):
    values = np.random.default_rng(0).integers(0, 99, (2, 4, 5))
    padded = np.pad(values, [(0, 0), (1, 1), (1, 1)], "edge")
    for (plane, row, column), found in np.ndenumerate(changes.around(values, combine)):
        assert found == combine.reduce(padded[plane, row : row + 3, column : column + 3], axis=None)


def test_noise_shake_and_exposure_take_no_frame_before_the_longest_gap():
    rng, scene = np.random.default_rng(0), landscape(width=WIDTH + 2)

    def scene_at(time_s):
        shaken = scene[:, rng.integers(3) :][:, :WIDTH]
        return shaken * (1 + 0.3 * math.sin(time_s)) + rng.normal(0, 10, (HEIGHT, WIDTH, 1))

    taken = watch(scene_at, 10, Sampling(longest_gap_s=8))
    assert [sample[:2] for sample in taken] == [(0, 8), (8, 10)]


@pytest.mark.parametrize("seed", range(4))
def test_an_object_is_sampled_from_when_it_enters_until_it_has_left(seed):
    scene, enters_s = landscape(seed), np.random.default_rng(seed).uniform(1, 3)
    taken = watch(lambda time_s: with_square(scene, 180 * (time_s - enters_s) - 40), 7)
    _, first, *crossing, gone = (sample.time_s - enters_s for sample in taken)
    assert 0 < first < 0.4
    assert len(crossing) >= 3
    assert 1.9 < gone < 2.8
    assert {sample[3:] for sample in taken} == {(False, (0, 0))}
    assert_tiles(taken, 7)


def test_a_pan_is_measured_and_is_no_cut():
    scene = landscape(width=2 * WIDTH)
    taken = watch(lambda time_s: scene[:, round(20 * time_s) :][:, :WIDTH], 8)
    assert 4 <= len(taken) <= 6
    for earlier, later in itertools.pairwise(taken):
        assert not later.starts_shot
        assert later.camera_shift == pytest.approx(
            (20 * (earlier.time_s - later.time_s) / WIDTH, 0), abs=0.01
        )


def test_a_cut_starts_a_shot():
    taken = watch(lambda time_s: landscape(time_s >= 1.2 and 1), 3)
    assert [(sample.time_s, sample.starts_shot) for sample in taken] == [(0, False), (1.2, True)]


@pytest.mark.parametrize("per_minute", [30, 150])
def test_the_frames_a_minute_are_bounded_however_much_happens(per_minute):
    taken = watch(
        lambda time_s: landscape(round(10 * time_s) // 3), 6, Sampling(max_per_minute=per_minute), 10
    )
    assert per_minute / 10 <= len(taken) <= per_minute / 10 + 2
    with pytest.raises(SightdbError, match="frames a minute"):
        Sampling(max_per_minute=0)


def test_a_small_thing_that_never_rests_is_soon_sampled_seldom():
    scene = landscape()
    taken = watch(lambda time_s: with_square(scene, 100, side=12 * (int(time_s) % 2)), 20)
    assert sum(sample.time_s < 6 for sample in taken) == 6
    assert sum(sample.time_s >= 6 for sample in taken) <= 4


def crossing_film(path, enters_s, seconds, rate):
    scene, times_s = landscape(), np.arange(seconds * rate) / rate
    timed = [(time_s, as_image(with_square(scene, 360 * (time_s - enters_s) - 40))) for time_s in times_s]
    return made.video(path, timed, gop=2 * rate)


@pytest.mark.parametrize("enters_s", [1.0, 1.7, 2.0])
def test_chunks_need_nothing_from_each_other_and_lose_nothing_between_them(tmp_path, monkeypatch, enters_s):
    monkeypatch.setattr(video, "CHUNK_S", 2)
    path = crossing_film(tmp_path / "a.mp4", enters_s, 8, rate=10)
    media = Media(str(path))
    starts = media.chunk_starts()
    backwards = [[*media.samples(starts, chunk, Sampling(), [], 10**6)] for chunk in (3, 2, 1, 0)]
    times_s = [sample.time_s for sample in samples(path)]
    assert times_s == [sample.time_s for chunk in backwards[::-1] for sample in chunk] == sorted({*times_s})
    assert (starts, backwards[1], backwards[0][-1].end_s) == ([0, 2, 4, 6], [], pytest.approx(8, abs=0.1))
    assert sum(0 < time_s - enters_s < 1 for time_s in times_s) >= 2
    assert any(1 <= time_s - enters_s <= 1.8 for time_s in times_s)


def test_frames_are_skipped_and_those_that_are_taken_stay_exact(tmp_path, monkeypatch):
    path = crossing_film(tmp_path / "a.mp4", 0.5, 3, rate=25)
    exact = {frame.time_s: frame.picture(10**6).pixels for frame in shown_frames(str(path), 0, math.inf)}
    decoded, decode = [], video.Video._decoded
    monkeypatch.setattr(
        video.Video, "_decoded", lambda *arguments: decoded.extend(frames := decode(*arguments)) or frames
    )
    for sampling, times_s in [(Sampling(), []), (Sampling(0.3), []), (Sampling(), [*exact][13::17])]:
        decoded.clear()
        taken = [*Media(str(path)).samples([0.0], 0, sampling, times_s, 10**6)]
        assert len(taken) >= 4
        assert len(decoded) < 0.75 * len(exact)
        assert all(np.array_equal(sample.picture.pixels, exact[sample.time_s]) for sample in taken)


def test_each_of_four_cars_is_sampled_from_end_to_end(shared):
    times_s = np.array([sample.time_s for sample in samples(shared / "videos" / "car-detection.mp4")])
    assert len(times_s) <= 40
    for start_s, end_s in [(4, 8), (14, 18), (15, 19), (25, 28)]:
        assert np.diff([start_s, *times_s[(start_s < times_s) & (times_s < end_s)], end_s]).max() < 0.6
