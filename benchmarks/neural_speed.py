"""The neural engine's time: for a photo beside F, and for a new class on swept frames."""

import argparse
import os
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.baseline import timed
from benchmarks.inputs import parser, photos, scratch_library, timed_command
from sightdb import Library, NewClass, Settings
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.media.sources import examine
from sightdb.indexer.scoring.job import create_job
from sightdb.indexer.scoring.scorer import FrameInput, Scorer
from sightdb.store.catalog.runs import settings_id
from sightdb.store.results import files
from sightdb.store.results.contents import Content
from sightdb.store.results.coverage import Scope, as_ranges
from sightdb.store.results.detections import STORED_DETECTION
from sightdb.store.results.kept_windows import CachedWindows
from sightdb.store.results.writing import ScoredChunk, ScoredFrame, write

FRAMES, _BATCH = 100_000, 500
_NEW_CLASSES = ("jacket", "red car")


def beside_the_model(arguments: argparse.Namespace, entries: list[Labelled]) -> None:
    """F is the forward pass alone. The first photo warms up, and is left out."""
    import torch
    import transformers

    torch.set_num_threads(1)
    folder = checkpoints.locate(checkpoints.OWL_VIT)
    model = transformers.OwlViTForObjectDetection.from_pretrained(folder).requires_grad_(False)
    ids = transformers.AutoTokenizer.from_pretrained(folder)(["a dog"], return_tensors="pt")["input_ids"]
    processor, seconds = transformers.OwlViTImageProcessorPil.from_pretrained(folder), []
    with Library(arguments.home, "") as library:
        scorer = Scorer.open(library._database, create_job(library._database, Settings(), None, None))
        for entry in entries:
            picture = read_picture(entry.path, Settings().max_pixels)
            frames, pixels = (
                [FrameInput(picture.size, picture)],
                processor(picture.pixels, return_tensors="pt"),
            )
            # The second call finds the frame described, and only scores the classes.
            calls = (
                (scorer.score_all, frames),
                (scorer.score_all, frames),
                (model, ids, pixels["pixel_values"]),
            )
            seconds.append([timed(*call)[0] for call in calls])
    whole, classes, forward = np.mean(seconds[1:], axis=0)
    print(f"{len(scorer.job.versions):,} classes: {whole:.3f} CPU s a photo, {classes:.3f} to score them")
    print(f"F {forward:.3f} s; F/{forward / whole:.2f}")


def store_copies(library: Library, entries: list[Labelled]) -> None:
    """The frames are empty files, stored with copies of the descriptions of real photos."""
    database, max_pixels = library._database, Settings().max_pixels
    job, rng = create_job(database, Settings(), None, None), np.random.default_rng(0)
    inputs = [
        FrameInput(picture.size, picture) for picture in (read_picture(e.path, max_pixels) for e in entries)
    ]
    Scorer.open(database, job).score_all(inputs)
    nothing = np.empty(0, STORED_DETECTION)
    frames = [
        ScoredFrame(None, None, frame.size, nothing, [CachedWindows(1, max_pixels, frame.kept[1])])
        for frame in inputs
    ]
    for first in range(0, FRAMES, _BATCH):
        (folder := library.home / "frames" / str(first)).mkdir(parents=True)
        paths = [folder / f"{number}.jpg" for number in range(_BATCH)]
        filed = [
            (files.WalkedFile(str(path), path.touch() or examine(str(path))[1]), Content(rng.bytes(32), None))
            for path in paths
        ]
        with database.transaction() as connection:
            scope = Scope(settings_id(connection, job.identity), as_ranges(job.versions["id"]), None)
            write(
                connection,
                filed,
                [
                    ScoredChunk(content, 0, scope, [frames[n % len(frames)]])
                    for n, (_, content) in enumerate(filed)
                ],
                None,
            )


def new_class(arguments: argparse.Namespace, entries: list[Labelled]) -> None:
    """The first is an everyday name, and the second is not."""
    with scratch_library() as library:
        library.add_classes(NewClass("dog"))
        store_copies(library, entries)
        for name in _NEW_CLASSES:
            adding = timed_command("class", "add", name)
            applying = timed_command("index", library.home / "frames")
            rows = library.count_detections(name)
            print(f"{name}: class add {adding:.1f} s; index {applying:.1f} s, {rows:,} rows")
        assert not library.status().latest_failures


def main() -> None:
    parts = {"photo": beside_the_model, "new-class": new_class}
    options = parser(__doc__, models=False)
    options.add_argument("part", choices=parts)
    options.add_argument("home", type=Path, nargs="?", help="for `photo`, a store from benchmarks.real_store")
    options.add_argument("--photos", type=int, default=21)
    arguments = options.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with threadpool_limits(1):
        parts[arguments.part](arguments, photos(arguments.dataset)[: arguments.photos])


if __name__ == "__main__":
    main()
