"""IDF1 of tracks on clips with known truth, beside ByteTrack's on the same detections."""

import argparse
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.crossings import CLASSES, SIZE, VISIBLE_SHARE, Clip, ClipMaker, Footage
from benchmarks.inputs import scratch_library
from benchmarks.sampling import samples
from sightdb import STARTER_PACK, Library, NewClass, Sampling
from sightdb.detect.geometry import iou
from sightdb.results import SHOWN_CONFIDENCE
from sightdb.store.catalog import runs
from sightdb.store.results.contents import Content
from sightdb.store.results.coverage import Scope, as_ranges
from sightdb.store.results.detections import STORED_DETECTION
from sightdb.store.results.files import WalkedFile
from sightdb.store.results.tracks.frames import video_frame_of
from sightdb.store.results.writing import ScoredChunk, ScoredFrame, write

_MATCH_IOU = 0.5
_MISSED_SHARE, _EDGE_NOISE, _FALSE_ALARMS = 0.1, 0.05, 1.0
"""Of the simulated detector. Noise is a share of a box's side, and false alarms are those a frame."""
_DETECTIONS = f"""
    select time_s, class_key, d.confidence, array[d.x0, d.y0, d.x1, d.y1],
           (select track_id from tracks where track_id = d.track_id and confidence >= {SHOWN_CONFIDENCE})
    from detections d where path = %s order by 1, 3 desc
"""


class Found(NamedTuple):
    name: str
    confidence: float
    box: list[float]
    identity: Any
    """None if it is in no track."""


Frames = dict[float, list[Found]]


def sweep_simulated(library: Library, clip: Clip, path: Path, sampling: Sampling, seed: int) -> None:
    """Store the true boxes of the sampled frames as detections, with misses, noise and false alarms."""
    rng = np.random.default_rng(seed)
    versions = "select name, v.id, c.id, 1 from sightdb_store.model_version v, sightdb_store.class c"
    ids = {name: keys for name, *keys in library.sql(f"{versions} where c.id = class_id").rows}

    def detections(time_s: float) -> Iterator[tuple[Any, ...]]:
        for _, name, box, share in clip.boxes(time_s):
            if rng.random() > _MISSED_SHARE and share >= VISIBLE_SHARE / 2:
                noise = rng.normal(0, _EDGE_NOISE, 4) * np.tile(np.subtract(box[2:], box[:2]), 2)
                yield *ids[name], 0, share * rng.beta(4, 2), (box + noise).clip(0, SIZE * 2)
        for name in rng.choice(CLASSES, rng.poisson(_FALSE_ALARMS)):
            sides = rng.uniform(1 / 6, 1 / 2, 2) * SIZE[1]
            corner = rng.uniform(0, SIZE - sides)
            yield *ids[name], 0, rng.beta(1, 5), (*corner, *corner + sides)

    frames = [
        ScoredFrame(
            time_s, end_s, SIZE, np.array([*detections(time_s)], STORED_DETECTION),
            video=video_frame_of(picture.pixels, *details),
        )
        for time_s, end_s, picture, *details in samples(path, sampling)
    ]  # fmt: skip
    content, scored = Content(bytes(path), [0.0]), np.sort([keys[0] for keys in ids.values()])
    with library._database.transaction() as connection:
        scope = Scope(runs.settings_id(connection, {}), as_ranges(scored), str(sampling))
        write(
            connection,
            [(WalkedFile(str(path), None), content)],
            [ScoredChunk(content, 0, scope, frames)],
            None,
        )


def stored_frames(library: Library, path: Path) -> Frames:
    times = library.sql("select time_s from frames where path = %s order by 1", [str(path)]).rows
    frames: Frames = {time_s: [] for (time_s,) in times}
    for time_s, *found in library.sql(_DETECTIONS, [str(path)]).rows:
        frames[time_s].append(Found(*found))
    return frames


def byte_tracked(frames: Frames, **settings: Any) -> Frames:
    """Give the same detections the identities that a ByteTrack for each class does."""
    import supervision
    from trackers import ByteTrackTracker

    tracked: Frames = {time_s: [] for time_s in frames}
    for name in CLASSES:
        tracker = ByteTrackTracker(**settings)
        for time_s, all_found in frames.items():
            of_class = [found for found in all_found if found.name == name]
            boxes = np.reshape([found.box for found in of_class], (-1, 4))
            given = supervision.Detections(boxes, confidence=np.array([one.confidence for one in of_class]))
            for box, _, confidence, _, number, _ in tracker.update(given):
                tracked[time_s].append(Found(name, confidence, box, (name, number) if number >= 0 else None))
    return tracked


def byte_track_settings(frame_rate: float) -> Iterator[dict[str, Any]]:
    from trackers import DIoU, IoU

    overlaps = [(IoU(), 0.1), (IoU(), 0.01), (DIoU(), -0.3), (DIoU(), -0.6)]
    for (overlap, least), sure in itertools.product(overlaps, (0.2, 0.3, 0.5)):
        yield {
            "frame_rate": frame_rate,
            "iou": overlap,
            "minimum_iou_threshold": least,
            "track_activation_threshold": sure,
            "high_conf_det_threshold": sure,
            "minimum_consecutive_frames": 1,
        }


def _matches(found: Found, name: str, box: tuple[float, ...]) -> bool:
    return found.name == name and iou(np.array([found.box]), np.array([box]))[0, 0] >= _MATCH_IOU


def perfectly_tracked(clip: Clip, frames: Frames) -> Frames:
    """Keep one right detection of each object in each frame, under its true identity."""
    return {
        time_s: [
            Found(name, 1, [*box], object_id)
            for object_id, name, box, _ in clip.boxes(time_s)
            if any(_matches(found, name, box) for found in all_found)
        ]
        for time_s, all_found in frames.items()
    }


def identity_counts(clip: Clip, frames: Frames) -> np.ndarray:
    """Count the boxes with the right identity, the true ones and the tracked ones (Ristani et al. 2016).

    As in MOTChallenge, a box of an object that is hardly visible counts neither for a tracker nor against it.
    """
    shared, true_count, tracked_count = defaultdict(Counter), 0, 0
    for time_s, all_found in frames.items():
        truth = clip.boxes(time_s)
        true_count += sum(true.visible_share >= VISIBLE_SHARE for true in truth)
        for found in (found for found in all_found if found.identity is not None):
            matched = [true for true in truth if _matches(found, true.name, true.box)]
            visible = [true.object_id for true in matched if true.visible_share >= VISIBLE_SHARE]
            tracked_count += bool(visible or not matched)
            shared[found.identity].update(visible)
    objects = range(len(clip.crossings))
    table = np.reshape([[counts[key] for key in objects] for counts in shared.values()], (-1, len(objects)))
    return np.array([table[linear_sum_assignment(table, maximize=True)].sum(), true_count, tracked_count])


def idf1(swept: list[tuple[Clip, Frames]], track: Callable[[Clip, Frames], Frames]) -> float:
    right, true, tracked = sum(identity_counts(clip, track(clip, frames)) for clip, frames in swept)
    return 2 * right / (true + tracked)


def report(swept: list[tuple[Clip, Frames]], frame_rate: float) -> None:
    objects = sum(len(clip.crossings) for clip, _ in swept)
    print(f"{objects} objects in {sum(len(frames) for _, frames in swept)} frames")
    print(f"With perfect links, and no false alarm: IDF1 {idf1(swept, perfectly_tracked):.3f}")
    print(f"sightdb: IDF1 {idf1(swept, lambda _, frames: frames):.3f}")
    default, *others = (
        idf1(swept, lambda _, frames, settings=settings: byte_tracked(frames, **settings))
        for settings in [{"frame_rate": frame_rate}, *byte_track_settings(frame_rate)]
    )
    print(f"ByteTrack: IDF1 {default:.3f}, and {max(others):.3f} at the best of {len(others)} settings")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("dataset", type=Path, help="a VOC folder with SegmentationObject")
    options.add_argument("footage", type=Path, help="a video that starts with an empty scene")
    options.add_argument("--empty-until", type=float, default=3, help="seconds of the video that are used")
    options.add_argument("--detector", choices=["dpm", "neural", "simulated"], default="dpm")
    options.add_argument("--seeds", type=int, nargs=2, default=(1000, 1030), metavar=("FIRST", "END"))
    options.add_argument("--seconds", type=float, default=12, help="of each clip")
    options.add_argument("--objects", type=int, default=4, help="in each clip")
    options.add_argument("--max-per-minute", type=float, default=Sampling().max_per_minute)
    arguments = options.parse_args()
    maker = ClipMaker(arguments.dataset, Footage(arguments.footage, 0, arguments.empty_until))
    sampling, swept = Sampling(max_per_minute=arguments.max_per_minute), []
    with scratch_library() as library:
        if arguments.detector == "neural":
            library.add_classes([*map(NewClass, CLASSES)])
        else:
            library.import_classes(STARTER_PACK)
        for seed in range(*arguments.seeds):
            clip = maker.clip(seed, arguments.seconds, arguments.objects)
            path = clip.write(library._database.home / f"{seed}.mp4")
            if arguments.detector == "simulated":
                sweep_simulated(library, clip, path, sampling, seed)
            else:
                library.index(path, classes=CLASSES, sampling=sampling)
            swept.append((clip, stored_frames(library, path)))
    report(swept, sampling.max_per_minute / 60)


if __name__ == "__main__":
    main()
