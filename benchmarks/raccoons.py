"""`class add` beside dlib's HOG trainer, on the raccoon dataset's own train and test split."""

import argparse
import time
from pathlib import Path
from tempfile import NamedTemporaryFile

import dlib
import numpy as np

from benchmarks.inputs import Spent, photos, scratch_home, spent_on_command, timed_command
from sightdb import Library, Settings
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.evaluation.matching import PictureDetections, rank
from sightdb.indexer.media.pictures import read_picture


def train_dlib(pictures: list[Labelled], c: float, max_pixels: int) -> dlib.simple_object_detector:
    """dlib refuses boxes that are not of its window's shape, so each gets the median aspect."""
    read = [read_picture(entry.path, max_pixels) for entry in pictures]
    boxes = [
        entry.boxes(picture.size) / picture.to_original for entry, picture in zip(pictures, read, strict=True)
    ]
    aspect = np.median([(x1 - x0) / (y1 - y0) for corners in boxes for x0, y0, x1, y1 in corners])
    images, rectangles = [], []
    for picture, corners in zip(read, boxes, strict=True):
        centres = (corners[:, :2] + corners[:, 2:]) / 2
        halves = (
            np.sqrt((corners[:, 2:] - corners[:, :2]).prod(axis=1, keepdims=True) * [aspect, 1 / aspect]) / 2
        )
        if halves.min() > 36:  # It also refuses objects smaller than its window.
            images.append(picture.pixels)
            rectangles.append(
                [dlib.rectangle(*map(int, box)) for box in np.hstack([centres - halves, centres + halves])]
            )
    options = dlib.simple_object_detector_training_options()
    options.C, options.add_left_right_image_flips, options.num_threads = c, True, 2
    return dlib.train_simple_object_detector(images, rectangles, options)


def ap_of_dlib(detector: dlib.simple_object_detector, pictures: list[Labelled], max_pixels: int) -> float:
    with NamedTemporaryFile() as file:  # Only a loaded detector gives its scores.
        detector.save(file.name)
        loaded, found = dlib.fhog_object_detector(file.name), []
    for entry in pictures:
        picture = read_picture(entry.path, max_pixels)
        rectangles, scores, _ = loaded.run(picture.pixels, 0, -2)
        boxes = np.reshape(
            [(box.left(), box.top(), box.right() + 1, box.bottom() + 1) for box in rectangles], (-1, 4)
        )
        boxes = (boxes * picture.to_original).clip(0, picture.size * 2)
        found.append(PictureDetections(picture.size, np.zeros(len(scores), int), np.array(scores), boxes))
    ranking = rank(pictures, found, {0: "raccoon"}, boxed=True)[0]
    return ranking.score(ranking.matches["score"]).ap


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("dataset", type=Path, help="with images/ and data/train_labels.csv")
    options.add_argument(
        "--c", type=float, nargs="+", default=[1, 5], help="dlib's default, and its tutorial's"
    )
    arguments = options.parse_args()
    table = arguments.dataset / "data" / "train_labels.csv"
    with scratch_home() as home:
        (home / "100.csv").write_text("\n".join(table.read_text().splitlines()[:101]))
        hundred = "--annotations", home / "100.csv", "--images", arguments.dataset / "images"
        timed_command("class", "add", "raccoon", *hundred)  # Compiles, and creates the store.
        print(f"class add, 100 boxes: {spent_on_command('class', 'add', 'raccoon', *hundred, '--replace')}")
        for effort in ("quick", "full"):
            spent = spent_on_command(
                "class", "add", "raccoon", "--annotations", table, "--effort", effort, "--replace"
            )
            with Library() as library:
                print(f"sightdb, {effort}: {spent}, AP {library.evaluate(arguments.dataset).map:.3f}")
    for c in arguments.c:
        start, cpu_start = time.perf_counter(), time.process_time()
        detector = train_dlib(photos(arguments.dataset, "train"), c, Settings().max_pixels)
        spent = Spent(time.perf_counter() - start, time.process_time() - cpu_start)
        ap = ap_of_dlib(detector, photos(arguments.dataset), Settings().max_pixels)
        print(f"dlib {dlib.__version__}, C={c:g}: {spent}, AP {ap:.3f}")


if __name__ == "__main__":
    main()
