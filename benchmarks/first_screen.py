"""A screen of thumbnails from the page, for each kind of file; and the conversion of a video's first part.

A screen shows copies of one photo that differ in their last bytes, or frames spread over one video. Its
thumbnails are asked for on six connections, as a browser does.
"""

import argparse
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks.inputs import scratch_library, served
from sightdb import STARTER_PACK, Library, Sampling
from sightdb.indexer.media.files import VIDEO_EXTENSIONS

_CONNECTIONS = 6


def screen_of(library: Library, path: Path, count: int) -> list[int]:
    """Sweep a file, and return the frames that the screen shows."""
    (folder := library.home / "media" / path.name).mkdir(parents=True)
    for number in range(1 if path.suffix in VIDEO_EXTENSIONS else count):
        padding = (8 + number).to_bytes(4) + b"free" + bytes(number)  # HEIF and MP4 skip such a box.
        (folder / f"{number}{path.suffix}").write_bytes(path.read_bytes() + padding)
    library.index(folder, classes="person", sampling=Sampling(0.45))
    in_folder = "select frame_id from frames where starts_with(path, %s) order by path, time_s"
    frame_ids = [frame_id for (frame_id,) in library.sql(in_folder, [f"{folder}/"]).rows]
    return [frame_ids[index] for index in np.unique(np.linspace(0, len(frame_ids) - 1, count, dtype=int))]


def time_screen(client: httpx.Client, frame_ids: list[int]) -> str:
    def get(frame_id: int) -> None:
        client.get(f"/api/frames/{frame_id}/picture", params={"pixels": 120_000}).raise_for_status()

    start = time.perf_counter()
    with ThreadPoolExecutor(_CONNECTIONS) as threads:
        [*threads.map(get, frame_ids)]
    return f"{time.perf_counter() - start:.2f} s"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("files", type=Path, nargs="+", help="photos and videos")
    options.add_argument("--thumbnails", type=int, default=20)
    arguments = options.parse_args()
    with scratch_library() as library:
        library.import_classes(STARTER_PACK)
        with served() as client:
            for path in arguments.files:
                frame_ids = screen_of(library, path, arguments.thumbnails)
                client.get(f"/api/frames/{frame_ids[0]}/picture?pixels=200000")  # It loads the decoder.
                swept = time_screen(client, frame_ids)
                shutil.rmtree(library.home / "thumbnails", ignore_errors=True)
                uncached = time_screen(client, frame_ids)
                print(f"{path.name}, {len(frame_ids)} thumbnails: {swept} after a sweep, {uncached} uncached")
                if path.suffix in VIDEO_EXTENSIONS:
                    start = time.process_time()
                    library.video_part(frame_ids[0], 0)
                    print(f"{path.name}, its first 10 s converted: {time.process_time() - start:.2f} CPU s")


if __name__ == "__main__":
    main()
