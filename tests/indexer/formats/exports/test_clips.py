"""Exported clips, as FFmpeg's own programs read them."""

import json
import subprocess

import numpy as np
import pytest

from sightdb.indexer.media.cutting import cut
from tests import made
from tests.cli.test_cli import invoke


def ffmpeg(*arguments):
    return subprocess.check_output(["ffmpeg", "-v", "error", *map(str, arguments)])


def streams(path):
    printed = subprocess.check_output(["ffprobe", "-v", "error", "-show_streams", "-of", "json", path])
    return {stream["codec_name"]: stream for stream in json.loads(printed)["streams"]}


def test_each_hit_of_a_search_becomes_a_clip(shapes, photos, tmp_path):
    made.film(photos / "-a b.mp4", ("ring", 1), ("cross", 1.4), ("ring", 1), ("ring", 0.6), gop=100)
    shapes.index(photos)
    printed = invoke("export", tmp_path / "out", "--format", "clips", "--query", "ring").stderr
    clips = sorted((tmp_path / "out").iterdir())
    assert printed.endswith("Clips written: 2.\n")
    assert [clip.name for clip in clips] == ["-a b_0000.000-0001.000.mp4", "-a b_0002.400-0004.000.mp4"]
    hits = sorted(shapes.search("ring", media="video"), key=lambda hit: hit.start_s)
    for clip, hit, count in zip(clips, hits, (5, 8), strict=True):
        assert float(streams(clip)["h264"]["duration"]) == pytest.approx(hit.end_s - hit.start_s, abs=0.01)
        pixels = ffmpeg("-i", clip, "-vsync", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
        frames = np.frombuffer(pixels, np.uint8).reshape(-1, *made.SIZE[::-1], 3)
        assert (len(frames), [one.class_name for one in shapes.detect(frames[[0, -1]])]) == (
            count,
            ["ring"] * 2,
        )


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.mp4"])
def test_sound_stays_with_its_picture(tmp_path, name):
    """The source flashes orange and beeps from 3 s on."""
    picture = "color=black:64x48:25:d=5,drawbox=c=0xff8000:t=fill:enable='gte(t,3)'"
    tone = "aevalsrc='gte(t,3)*sin(2765*t)':d=5:s=44100"
    ffmpeg("-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", tone, tmp_path / name)
    with (clip := tmp_path / "clip.mp4").open("wb") as file:
        cut(str(tmp_path / name), 2.5, 3.5, file)
    assert [float(one["duration"]) for one in streams(clip).values()] == pytest.approx([1, 1], abs=0.05)
    samples = np.frombuffer(ffmpeg("-i", clip, "-ac", 1, "-ar", 8000, "-f", "f32le", "-"), np.float32)
    pixels = ffmpeg("-i", clip, "-r", 100, "-s", "2x2", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    colours = np.frombuffer(pixels, np.uint8).reshape(-1, 4, 3)[:, 0]
    starts_s = [np.argmax(np.abs(samples) > 0.3) / 8000, np.argmax(colours[:, 0] > 100) / 100]
    assert starts_s == pytest.approx([0.5, 0.5], abs=0.05)
    assert colours[-1].tolist() == pytest.approx([255, 128, 0], abs=6)


def test_turned_videos_and_odd_animations_come_out_upright_and_even(tmp_path):
    made.film(tmp_path / "turned.mp4", ("ring", 1), rotation=90)
    first, *rest = (made.scene("ring", size=(101, 75), seed=seed) for seed in range(5))
    first.save(tmp_path / "odd.gif", append_images=rest, duration=200)
    for name, expected in {"turned.mp4": [160, 200, "3"], "odd.gif": [100, 74, "3"]}.items():
        with (clip := tmp_path / "clip.mp4").open("wb") as file:
            cut(str(tmp_path / name), 0.2, 0.8, file)
        (video,) = streams(clip).values()
        assert [video[key] for key in ("width", "height", "nb_frames")] == expected
