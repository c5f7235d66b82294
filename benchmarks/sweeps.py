"""Whole sweeps with the starter pack, in clock and CPU time, beside the least that each could take."""

import argparse
import itertools
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import psutil
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.inputs import (
    PROGRAM,
    Spent,
    photos,
    scratch_home,
    scratch_library,
    spent_on_command,
    timed_command,
)
from benchmarks.searches import open_scorer, read_photo
from sightdb import STARTER_PACK, Library

_RATE, _LOOPS = 30, 10


def bare_seconds(paths: list[Path]) -> float:
    """CPU seconds to decode and detect on one thread, storing nothing."""
    with Library() as library, threadpool_limits(1):
        scorer = open_scorer(library)
        scorer.warm_up()
        start = time.process_time()
        for path in paths:
            scorer.score(read_photo(path))
        return time.process_time() - start


def server_seconds(home: Path) -> float:
    """The CPU seconds so far of a store's embedded Postgres, which must be running."""
    server = psutil.Process(int((home / "postgres" / "data" / "postmaster.pid").read_text().split()[0]))
    seconds = sum(server.cpu_times()[:4])  # With those of the backends that have ended.
    for backend in server.children():
        with suppress(psutil.NoSuchProcess):
            seconds += sum(backend.cpu_times()[:2])
    return seconds


def photo_sweep(folder: Path, dataset: Path, count: int) -> None:
    paths = [entry.path for entry in photos(dataset, "all")[:count]]
    (folder / "list.txt").write_text("\n".join(map(str, paths)))
    some = paths[::5]
    bare_ms = 1000 * bare_seconds(some) / len(some)
    with Library() as library:
        before = server_seconds(library.home)
        spent = spent_on_command("index", folder / "list.txt", "--workers", "2")
        server_ms = 1000 * (server_seconds(library.home) - before) / len(paths)
        print(f"index: {spent}; {len(paths) / spent.seconds:.1f} photos a second")
        print(
            f"CPU ms a photo: {1000 * spent.cpu_seconds / len(paths):.1f}, and {server_ms:.1f} in Postgres; "
            f"only decoding and detecting, {bare_ms:.1f}"
        )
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


def decoding_seconds(film: Path) -> float:
    """CPU seconds to decode every frame on one thread."""
    start = time.process_time()
    with av.open(film) as container:
        container.streams.video[0].codec_context.thread_count = 1
        sum(1 for _ in container.decode(video=0))
    return time.process_time() - start


def video_sweep(folder: Path, clips: list[Path], film_s: float, samplings: list[str]) -> None:
    loop = encode_film(folder / "loop.mp4", clips, film_s / _LOOPS)
    film = repeat_film(loop, folder / "film.mp4", _LOOPS)
    print(f"{film.stat().st_size / 1e6:.0f} MB; only decoding, {_LOOPS * decoding_seconds(loop):.1f} CPU s")
    for frames in samplings:
        with scratch_library() as library:
            library.import_classes(STARTER_PACK)
            spent = spent_on_command("index", film, "--frames", frames)
            print(f"{frames}: {library.status().frames} frames in {spent}", flush=True)
        print(
            f"  {film_s / spent.seconds:.0f}x real time, and {film_s / spent.cpu_seconds:.1f}x for each core"
        )


def client_footprint(folder: Path) -> str:
    """The local scheduler runs in the client's process."""
    start, cpu_start, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    with subprocess.Popen(
        [PROGRAM, "index", folder], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as sweep:
        while sweep.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, psutil.Process(sweep.pid).memory_info().rss)
            time.sleep(0.05)
    assert not sweep.returncode
    spent = Spent(time.perf_counter() - start, sum(os.times()[2:4]) - cpu_start)
    return f"{spent}, {peak / 1e6:.0f} MB"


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
        print(f"{command[0]}: {spent_on_command(*command)}")
    with scratch_home():
        print(f"restore: {spent_on_command('restore', folder / 'all.zip')}")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("part", choices=["photos", "video", "files"])
    options.add_argument("inputs", type=Path, nargs="*", help="a VOC folder for photos, and clips for video")
    options.add_argument("--photos", type=int, default=5000)
    options.add_argument("--seconds", type=float, default=600, help="of video")
    options.add_argument("--frames", nargs="+", default=["motion"], help="as for `sightdb index`")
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
