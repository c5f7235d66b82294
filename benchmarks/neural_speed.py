"""The neural engine on one core beside the model as it comes, and a new class over kept windows."""

import itertools

import numpy as np
import torch
import transformers
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.baseline import timed
from benchmarks.inputs import parser, photos, scratch_library, timed_command
from benchmarks.neural_accuracy import ANYTHING, mean_ap
from sightdb import Library, NewClass, Recipe, Settings
from sightdb.detect.interface import Description
from sightdb.detect.neural import classifiers, learning
from sightdb.detect.neural.words import PROMPT, THINGS
from sightdb.detect.nms import BY_IOU, nms
from sightdb.detect.recipe import PRIOR
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.evaluation.matching import PictureDetections
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.media.sources import examine
from sightdb.indexer.scoring.job import create_job
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.starter.__main__ import MIDS
from sightdb.store.catalog import registry
from sightdb.store.catalog.runs import settings_id
from sightdb.store.results import files
from sightdb.store.results.contents import Content
from sightdb.store.results.coverage import Scope, as_ranges
from sightdb.store.results.detections import STORED_DETECTION
from sightdb.store.results.kept_windows import CachedWindows
from sightdb.store.results.writing import ScoredChunk, ScoredFrame, write

CLASSES = FRAMES = 100_000
_BATCH = 500


def beside_the_model(library: Library, entries: list[Labelled]) -> None:
    """The model's time is that of its forward pass alone. Both have the same suppression."""
    folder = checkpoints.locate(checkpoints.identify(Recipe().checkpoint))
    model = transformers.OwlViTForObjectDetection.from_pretrained(folder)
    words = transformers.AutoTokenizer.from_pretrained(folder)(
        [*map(PROMPT.format, MIDS)], padding=True, return_tensors="pt"
    )
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    scorer = Scorer.open(library._database, create_job(library._database, Settings(), None, ANYTHING))
    seconds, ours, theirs = [], [], []
    for entry in entries:
        picture = read_picture(entry.path, Settings().max_pixels)
        pixels = processor(Image.open(entry.path), return_tensors="pt")
        with torch.inference_mode():
            forward, out = timed(lambda: model(**pixels, **words))  # noqa: B023
        spent, found = timed(scorer.score, picture)
        seconds.append((spent, forward))
        ours.append(PictureDetections(picture.size, found["class_id"] - 1, found["score"], found["box"]))
        scores = out.logits[0].numpy().T
        centres, sides = out.pred_boxes[0].split(2, -1)
        boxes = torch.cat([centres - sides / 2, centres + sides / 2], -1).clip(0, 1).numpy() * (
            picture.size * 2
        )
        keys, windows = np.nonzero(scores >= scorer.job.thresholds[:, None])
        keys, windows = (column[np.lexsort((-scores[keys, windows], keys))] for column in (keys, windows))
        kept = nms(keys, boxes[windows], BY_IOU)
        theirs.append(
            PictureDetections(picture.size, keys[kept], scores[keys, windows][kept], boxes[windows[kept]])
        )
    spent, forward = np.mean(seconds[1:], axis=0)
    print(f"sightdb {spent:.3f} CPU s a photo, mAP {mean_ap(entries, ours):.3f}; ", end="")
    print(f"float32 {forward:.3f} s, mAP {mean_ap(entries, theirs):.3f}: {spent / forward:.2f} of its time")


def many_classes(library: Library, entries: list[Labelled]) -> None:
    """The classes past twenty are stand-ins: each is a mix of three everyday things' queries."""
    checkpoint = checkpoints.identify(Recipe().checkpoint)
    database = library._database
    few = Scorer.open(database, create_job(database, Settings(), None, None))
    things = checkpoints.load(checkpoint).things
    mixes = itertools.islice(enumerate(itertools.combinations(range(len(THINGS)), 3)), CLASSES - len(MIDS))
    while batch := [*itertools.islice(mixes, 10 * _BATCH)]:
        models = classifiers.Classifiers.of(
            [learning.from_words(things[[*mixed]]) for _, mixed in batch]
        ).singles()
        facts = learning.DEFAULT_CALIBRATION, learning.METHOD, PRIOR, "stand-in"
        with database.transaction() as connection:
            new = (
                registry.NewModel(f"mix {n}", classifier, *facts, checkpoint=checkpoint, engine="neural")
                for (n, _), classifier in zip(batch, models, strict=True)
            )
            registry.register(connection, [*new], False)
    many = Scorer.open(database, create_job(database, Settings(), None, None))
    pictures = [read_picture(entry.path, Settings().max_pixels) for entry in entries[:21]]
    runs = np.array(
        [
            [(spent, len(found)) for spent, found in (timed(scorer.score, picture) for scorer in (few, many))]
            for picture in pictures
        ]
    )
    (small, _), (large, rows) = runs[1:].mean(axis=0)
    print(f"20: {small:.3f} CPU s; {CLASSES:,}: {large:.3f} s, {rows:,.0f} rows; {large / small:.2f} times")


def new_class(library: Library, entries: list[Labelled]) -> None:
    """The frames are empty files, stored with copies of the windows of twenty real photos."""
    backbone = checkpoints.load(checkpoints.identify(Recipe().checkpoint))
    database = library._database
    real = backbone.kept([read_picture(entry.path, Settings().max_pixels).pixels for entry in entries[:20]])
    frames = [
        ScoredFrame(
            None,
            None,
            (500, 375),
            np.empty(0, STORED_DETECTION),
            [CachedWindows(1, Settings().max_pixels, Description(windows.tobytes()))],
        )
        for windows in real
    ]
    job, rng = create_job(database, Settings(), None, None), np.random.default_rng(0)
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
                [ScoredChunk(content, 0, scope, [frames[n % 20]]) for n, (_, content) in enumerate(filed)],
                None,
            )
    adding = timed_command("class", "add", "jacket")
    applying = timed_command("index", library.home / "frames")
    state = library.status()
    assert not state.latest_failures
    print(f"class add {adding:.1f} s; index {applying:.1f} s, {state.detections:,} rows")
    print(f"{state.kept_windows.bytes / FRAMES:,.0f} bytes a frame on disk")


def main() -> None:
    parts = {"model": beside_the_model, "classes": many_classes, "kept": new_class}
    options = parser(__doc__, models=False)
    options.add_argument("part", choices=parts)
    options.add_argument("--photos", type=int, default=200)
    arguments = options.parse_args()
    torch.set_num_threads(1)
    with scratch_library() as library, threadpool_limits(1):
        library.add_classes([*map(NewClass, MIDS)])
        parts[arguments.part](library, photos(arguments.dataset)[: arguments.photos])


if __name__ == "__main__":
    main()
