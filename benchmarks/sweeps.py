"""Whole sweeps with the starter pack, by the clock, each beside the least that its work could take."""

import argparse
import itertools
import multiprocessing
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import psutil
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.inputs import PROGRAM, photos, scratch_home, timed_command
from benchmarks.searches import open_scorer, read_photo
from sightdb import Library

_RATE, _LOOPS = 30, 10


def bare_seconds(paths: list[Path]) -> float:
    """To decode and detect on one core, storing nothing."""
    with Library() as library, threadpool_limits(1):
        scorer = open_scorer(library)
        scorer.warm_up()
        start = time.perf_counter()
        for path in paths:
            scorer.score(read_photo(path))
        return time.perf_counter() - start


def photo_sweep(folder: Path, dataset: Path, count: int) -> None:
    paths = [entry.path for entry in photos(dataset, "all")[:count]]
    (folder / "list.txt").write_text("\n".join(map(str, paths)))
    some = paths[::5]
    alone = len(some) / bare_seconds(some)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        pair = sum(len(some) / seconds for seconds in processes.map(bare_seconds, [some] * 2))
    swept = len(paths) / timed_command("index", folder / "list.txt", "--workers", "2")
    print(f"Photos/s: a bare core {alone:.1f}, two {pair:.1f}, index {swept:.1f} ({swept / alone / 2:.0%})")
    with Library() as library:
        ((rows, size),) = library.sql(
            "SELECT (SELECT count(*) FROM detections), sum(pg_total_relation_size(oid))::float FROM pg_class "
            "WHERE relname IN ('detection', 'frame', 'file', 'file_frame', 'content', 'coverage')"
        ).rows
    print(f"A photo takes {rows / len(paths):.0f} rows and {size / len(paths):,.0f} bytes")


def encode_film(path: Path, clips: list[Path], film_s: float) -> Path:
    """Write the clips in turn as 720p H.264 with B-frames."""
    frames = (frame for clip in itertools.cycle(clips) for frame in av.open(clip).decode(video=0))
    with av.open(path, "w") as container:
        stream = container.add_stream(
            "libx264", _RATE, {"preset": "veryfast", "b": "3M"}, width=1280, height=720
        )
        for frame in itertools.islice(frames, round(_RATE * film_s)):
            planes = frame.reformat(1280, 720, "yuv420p").to_ndarray()
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    return path


def repeat_film(loop: Path, path: Path, loops: int) -> Path:
    """Write a video so many times over, without encoding it again."""
    with av.open(path, "w") as container, av.open(loop) as first:
        stream = container.add_stream_from_template(original := first.streams.video[0])
        for shift in range(0, loops * original.duration, original.duration):
            with av.open(loop) as again:
                for packet in filter(lambda packet: packet.size, again.demux(video=0)):
                    packet.pts = packet.pts + shift
                    packet.dts = packet.dts + shift
                    packet.stream = stream
                    container.mux(packet)
    return path


def video_sweep(folder: Path, clips: list[Path], film_s: float, frames: str) -> None:
    loop = encode_film(folder / "loop.mp4", clips, film_s / _LOOPS)
    film = repeat_film(loop, folder / "film.mp4", _LOOPS)
    with av.open(film) as container:
        container.streams.video[0].codec_context.thread_type, start = "AUTO", time.perf_counter()
        sum(1 for _ in container.decode(video=0))
    decoding, seconds = time.perf_counter() - start, timed_command("index", film, "--frames", frames)
    with Library() as library:
        print(f"{film.stat().st_size / 1e6:.0f} MB, {library.status().frames} frames scored")
    print(
        f"index {seconds:.1f} s, {film_s / seconds:.0f}x real time; decoding on two threads {decoding:.1f} s"
    )


def client_footprint(folder: Path) -> str:
    """The local scheduler runs in the client's process."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [PROGRAM, "index", folder], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as sweep:
        while sweep.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, psutil.Process(sweep.pid).memory_info().rss)
            time.sleep(0.05)
    assert not sweep.returncode
    return f"{time.perf_counter() - start:.1f} s, {peak / 1e6:.0f} MB"


def many_files(folder: Path, most: int) -> None:
    """Distinct pictures of noise, too small to hold an object: only the handling of files is measured."""
    rng = np.random.default_rng(0)
    for count in (most // 10, most):
        for number in range(count):
            album = folder / str(count) / str(number // 1000)
            album.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(0, 256, (16, 16), np.uint8)).save(album / f"{number}.png")
        first, again = (client_footprint(folder / str(count)) for _ in range(2))
        print(f"{count:,} files: {first}; unchanged, {again}", flush=True)
    for command in (["status"], ["check"], ["backup", folder / "all.zip"]):
        print(f"{command[0]}: {timed_command(*command):.1f} s")
    with scratch_home():
        print(f"restore: {timed_command('restore', folder / 'all.zip'):.1f} s")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("part", choices=["photos", "video", "files"])
    options.add_argument("inputs", type=Path, nargs="*", help="a VOC folder for photos, and clips for video")
    options.add_argument("--photos", type=int, default=5000)
    options.add_argument("--seconds", type=float, default=600, help="of video")
    options.add_argument("--frames", default="motion", help="as for `sightdb index`")
    options.add_argument("--files", type=int, default=100_000)
    arguments = options.parse_args()
    with scratch_home() as home:
        (folder := home / "inputs").mkdir()
        Image.new("RGB", (64, 64)).save(folder / "first.png")
        timed_command("detect", folder / "first.png")  # Installs the starter pack, and compiles.
        if arguments.part == "photos":
            photo_sweep(folder, *arguments.inputs, arguments.photos)
        elif arguments.part == "video":
            video_sweep(folder, arguments.inputs, arguments.seconds, arguments.frames)
        else:
            many_files(folder, arguments.files)


if __name__ == "__main__":
    main()
