"""The tracks of a real video, with a picture to check them by; and those of a very long video."""

import argparse
import functools
import itertools
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import psutil
from PIL import Image, ImageDraw, ImageOps

from benchmarks import inputs
from benchmarks.crossings import CLASSES, RATE, ClipMaker, write_video
from benchmarks.sweeps import repeat_film
from sightdb import STARTER_PACK, Library, NewClass, Track

_TILE_PX, _TILES, _LABEL_PX, _ROWS = (40, 64), 14, 90, 20
_LONG_SIZE, _LONG_RATE, _BUSY_S, _LOOP_S = (320, 180), 2, 12, 120
_ROWS_OF_TRACKS = """
    select t.class, start_s, end_s, t.confidence, t.time_s,
           array_agg((d.time_s, d.x0, d.y0) order by d.time_s)::text
    from tracks t join detections d using (track_id) group by track_id, 1, 2, 3, 4, 5 order by 1, 2, 3, 4, 6
"""


def draw_tracks(library: Library, tracks: list[Track]) -> Image.Image:
    """Give each track a row of crops, from its first frame to its last."""
    width, height = _LABEL_PX + _TILES * _TILE_PX[0], _TILE_PX[1] + 2
    sheet = Image.new("RGB", (width * -(-len(tracks) // _ROWS), height * min(len(tracks), _ROWS)))
    picture = functools.cache(library.picture)
    for number, track in enumerate(tracks):
        left, top = number // _ROWS * width, number % _ROWS * height
        label = f"{number + 1}: {track.confidence:.2f}\n{track.start_s:.1f}-{track.end_s:.1f} s"
        ImageDraw.Draw(sheet).text((left + 4, top + 16), label, "white")
        boxes = "select frame_id, x0, y0, x1, y1 from detections where track_id = %s order by time_s"
        rows = library.sql(boxes, [track.track_id]).rows
        for column, index in enumerate(np.linspace(0, len(rows) - 1, min(len(rows), _TILES)).round()):
            frame_id, *box = rows[int(index)]
            tile = ImageOps.pad(picture(frame_id).crop(box), _TILE_PX)
            sheet.paste(tile, (left + _LABEL_PX + column * _TILE_PX[0], top))
    return sheet


def list_tracks(
    video: Path, name: str, is_neural: bool, index_options: list[str], sheet: Path | None
) -> None:
    with inputs.scratch_library() as library:
        if is_neural:
            library.add_classes(NewClass(name))
        inputs.run_command("index", video, "--classes", name, *index_options)
        tracks = library.tracks()
        for track in tracks:
            print(
                f"{track.start_s:6.1f} to {track.end_s:6.1f} s: {track.confidence:.2f}, {track.frames} frames"
            )
        sure = sum(track.confidence >= 0.6 for track in tracks)
        print(f"{len(tracks)} tracks, {sure} with a confidence of 0.6, from {library.status().frames} frames")
        if sheet and tracks:
            draw_tracks(library, tracks).save(sheet)


def long_film(folder: Path, voc: Path, minutes: float) -> Path:
    """Write a small, slow video of a still scene, which some objects cross every two minutes."""
    clip = ClipMaker(voc).clip(1000, _BUSY_S)
    busy = [
        frame.resize(_LONG_SIZE) for frame in itertools.islice(clip.frames(), 0, None, RATE // _LONG_RATE)
    ]
    quiet = [clip.background(0).resize(_LONG_SIZE)] * (_LOOP_S * _LONG_RATE - len(busy))
    frames = map(av.VideoFrame.from_image, busy + quiet)
    loop = write_video(folder / "loop.mp4", frames, _LONG_SIZE, _LONG_RATE)
    return repeat_film(loop, folder / f"{minutes:g}.mp4", max(1, round(60 * minutes / _LOOP_S)))


def peak_megabytes(film: Path, workers: int, should_kill: Callable[[], bool] = bool) -> float:
    """Sweep a video, and return the most memory that the command and its workers and decoders held."""
    command = [inputs.PROGRAM, "index", film, "--classes", ",".join(CLASSES), "--workers", str(workers)]
    quiet, peak = subprocess.DEVNULL, 0
    with subprocess.Popen(command, stdout=quiet, stderr=quiet, start_new_session=True) as sweep:
        while sweep.poll() is None:
            with suppress(psutil.Error):
                client = psutil.Process(sweep.pid)
                peak = max(peak, sum(one.memory_info().rss for one in [client, *client.children(True)]))
            if should_kill():
                os.killpg(sweep.pid, signal.SIGKILL)
                return peak / 1e6
            time.sleep(0.5)
    assert not sweep.returncode
    return peak / 1e6


def kill_and_resume(folder: Path, voc: Path, minutes: float) -> None:
    for length in (minutes / 10, minutes):
        with inputs.scratch_library() as library:
            library.import_classes(STARTER_PACK)
            peak = peak_megabytes(film := long_film(folder, voc, length), 1)
            whole, frames = library.sql(_ROWS_OF_TRACKS).rows, library.status().frames
            print(f"{length:g} minutes: {frames} frames, {len(whole)} tracks, {peak:.0f} MB", flush=True)
    with inputs.scratch_library() as library:
        library.import_classes(STARTER_PACK)
        peak_megabytes(film, 2, lambda: library.status().frames >= frames / 2)
        print(f"Killed after {library.status().frames} frames, on two workers")
        inputs.run_command("index", film, "--classes", ",".join(CLASSES), "--workers", "2")
        print(f"The tracks are the same after resuming: {library.sql(_ROWS_OF_TRACKS).rows == whole}")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parts = options.add_subparsers(dest="part", required=True)
    video = parts.add_parser("video", help="other options go to `sightdb index`", allow_abbrev=False)
    video.add_argument("path", type=Path)
    video.add_argument("name", help="a class of the starter pack, or with --neural any name")
    video.add_argument("--neural", action="store_true")
    video.add_argument("--draw", type=Path, metavar="FILE.png")
    long = parts.add_parser("long")
    long.add_argument("dataset", type=Path, help="a VOC folder with SegmentationObject")
    long.add_argument("--minutes", type=float, default=180)
    arguments, index_options = options.parse_known_args()
    if arguments.part == "video":
        list_tracks(arguments.path, arguments.name, arguments.neural, index_options, arguments.draw)
    else:
        with TemporaryDirectory() as folder:
            kill_and_resume(Path(folder), arguments.dataset, arguments.minutes)


if __name__ == "__main__":
    main()
