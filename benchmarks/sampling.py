"""What the default sampling of a video takes, what it misses, and what it costs."""

import argparse
import itertools
import math
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import psutil
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.crossings import RATE, SIZE, VISIBLE_SHARE, ClipMaker, Footage, write_video
from benchmarks.inputs import scratch_library
from benchmarks.searches import open_scorer
from benchmarks.sweeps import decoding_seconds, encode_film, repeat_film
from sightdb import Sampling, Settings
from sightdb.indexer.media.files import Media
from sightdb.indexer.media.sampling import Sample

_LOOP_S = 20
_NOISE_LEVELS, _EXPOSURE_SWING = 10, 0.25
_SAMPLINGS = Sampling(), Sampling("shots")


def samples(path: Path, sampling: Sampling = Sampling()) -> Iterator[Sample]:
    """Sample each chunk on its own, as workers do."""
    starts = Media(str(path)).chunk_starts()
    for chunk in range(len(starts)):
        yield from Media(str(path)).samples(starts, chunk, sampling, [], Settings().max_pixels)


def list_times(path: Path) -> None:
    for sampling in _SAMPLINGS:
        times_s = [f"{sample.time_s:.1f}" for sample in samples(path, sampling)]
        print(f"{sampling.frames}: {len(times_s)} frames, at {' '.join(times_s)}")


def crossings(folder: Path, maker: ClipMaker, seeds: range, clip_s: float, objects: int) -> None:
    """Count the sampled frames in which each object is visible."""
    views = {sampling: [] for sampling in _SAMPLINGS}
    frames, shift_errors = dict.fromkeys(_SAMPLINGS, 0), []
    for seed in seeds:
        clip = maker.clip(seed, clip_s, objects)
        path = clip.write(folder / "clip.mp4")
        for sampling in _SAMPLINGS:
            taken = [*samples(path, sampling)]
            shown = itertools.chain.from_iterable(clip.boxes(sample.time_s) for sample in taken)
            ids = [box.object_id for box in shown if box.visible_share >= VISIBLE_SHARE]
            views[sampling] += map(ids.count, range(len(clip.crossings)))
            frames[sampling] += len(taken)
            for earlier, later in itertools.pairwise(taken):
                true_shift = clip.pan_px_s * (later.time_s - earlier.time_s) / SIZE[0], 0
                if sampling.frames == "motion":
                    shift_errors.append(math.dist(later.camera_shift, true_shift))
    for sampling, counts in views.items():
        shares = ", ".join(f"{np.mean(np.array(counts) >= least):.1%} in {least}" for least in (1, 2, 3))
        per_minute = 60 * frames[sampling] / len(seeds) / clip_s
        print(
            f"{sampling.frames}: of {len(counts)} objects {shares} frames; {per_minute:.0f} frames a minute"
        )
    print(f"The camera's shift is within 0.02 of the frame for {np.mean(np.less(shift_errors, 0.02)):.1%}")


def empty_scene(photo: Path, seconds: float) -> Iterator[av.VideoFrame]:
    """Film a photo with a sensor's noise, while the exposure swings up and down once."""
    rng = np.random.default_rng(0)
    pixels = np.asarray(Image.open(photo).convert("RGB").resize(SIZE), np.float32)
    for phase in np.linspace(0, 2 * np.pi, round(seconds * RATE), endpoint=False):
        noise = _NOISE_LEVELS * rng.standard_normal((*pixels.shape[:2], 1), np.float32)
        levels = pixels * (1 + _EXPOSURE_SWING * math.sin(phase)) + noise
        yield av.VideoFrame.from_ndarray(levels.clip(0, 255).astype(np.uint8), "rgb24")


def empty(folder: Path, photo: Path, seconds: float) -> None:
    loop = write_video(folder / "loop.mp4", empty_scene(photo, min(seconds, _LOOP_S)))
    list_times(repeat_film(loop, folder / "empty.mp4", math.ceil(seconds / _LOOP_S)))


def cost(folder: Path, clips: list[Path], seconds: float) -> None:
    """Count CPU seconds on one thread, without a sweep's start and its writes."""
    film = encode_film(folder / "film.mp4", clips, seconds)
    decoding = decoding_seconds(film)
    with scratch_library() as library, threadpool_limits(1):
        scorer = open_scorer(library)
        scorer.warm_up()
        for sampling in (*_SAMPLINGS, Sampling(5), Sampling("keyframes")):
            start, scoring, count = time.process_time(), 0.0, 0
            for sample in samples(film, sampling):
                scoring -= time.process_time()
                scorer.score(sample.picture)
                scoring, count = scoring + time.process_time(), count + 1
            total = time.process_time() - start
            print(
                f"{sampling.frames}: {count} frames; sampling {(total - scoring) / decoding:.2f}, "
                f"with scoring {total / decoding:.2f} times the {decoding:.1f} s of decoding"
            )


def memory(folder: Path, clip: Path, seconds: float) -> None:
    """Repeat a small copy of the clip, at two frames a second, so that hours of it are soon sampled."""
    with av.open(clip) as container:
        step = math.ceil(container.streams.video[0].average_rate / 2)
        pictures = [frame.to_image() for frame in itertools.islice(container.decode(video=0), 0, None, step)]
    loop = write_video(folder / "loop.mp4", map(av.VideoFrame.from_image, pictures), (320, 180), rate=2)
    film = repeat_film(loop, folder / "long.mp4", math.ceil(2 * seconds / len(pictures)))
    process = psutil.Process()
    sizes_mb = [process.memory_info().rss / 1e6 for _ in samples(film)]
    early_mb = max(sizes_mb[: len(sizes_mb) // 10 + 1])
    print(
        f"{len(sizes_mb)} frames; at most {early_mb:.0f} MB in the first tenth, {max(sizes_mb):.0f} MB in all"
    )


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("part", choices=["times", "crossings", "empty", "cost", "memory"])
    options.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        help="videos; for crossings a VOC folder and a video; for empty a photo",
    )
    options.add_argument("--seconds", type=float, default=12, help="of each video that is made")
    options.add_argument("--seeds", type=int, nargs=2, default=(5000, 5030), metavar=("FIRST", "END"))
    options.add_argument("--objects", type=int, default=4, help="in each clip")
    options.add_argument("--empty-until", type=float, default=3, help="seconds of the video that are used")
    arguments = options.parse_args()
    first, seconds = arguments.inputs[0], arguments.seconds
    with TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.part == "times":
            list_times(first)
        elif arguments.part == "crossings":
            maker = ClipMaker(first, Footage(arguments.inputs[1], 0, arguments.empty_until))
            crossings(folder, maker, range(*arguments.seeds), seconds, arguments.objects)
        elif arguments.part == "empty":
            empty(folder, first, seconds)
        elif arguments.part == "cost":
            cost(folder, arguments.inputs, seconds)
        else:
            memory(folder, first, seconds)


if __name__ == "__main__":
    main()
