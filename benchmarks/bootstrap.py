"""Bootstrapping with the boxes hidden: how well its first guess and its result overlap an object."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.inputs import photos
from sightdb.detect.dpm.training.bootstrap import bootstrap, first_guess
from sightdb.detect.geometry import iou
from sightdb.indexer.engines.dpm.examples import UNBOXED_PIXELS
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.training_runs.training_set import labels_in


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("dataset", type=Path)
    options.add_argument("--split", default="test")
    options.add_argument("--pictures", type=int, default=60, help="for each class")
    arguments, rows = options.parse_args(), []
    pictures = photos(arguments.dataset, arguments.split)
    print(f"{'':14}mean IoU        share with IoU >= 0.5")
    for name in labels_in(pictures).values():
        entries = [entry for entry in pictures if name in entry.names][: arguments.pictures]
        read = [read_picture(entry.path, UNBOXED_PIXELS) for entry in entries]
        truths = [
            entry.boxes(picture.size)[np.array(entry.names) == name] / picture.to_original
            for entry, picture in zip(entries, read, strict=True)
        ]
        pixels = [picture.pixels for picture in read]
        stages = [*map(first_guess, pixels)], bootstrap(pixels, len(pixels), np.random.default_rng(0))
        best = np.array(
            [
                [iou(box[None], true).max() for box, true in zip(boxes, truths, strict=True)]
                for boxes in stages
            ]
        )
        rows.append([*best.mean(axis=1), *(best >= 0.5).mean(axis=1)])
        print("{:14}{:.3f} -> {:.3f}  {:.2f} -> {:.2f}".format(name, *rows[-1]))
    print("{:14}{:.3f} -> {:.3f}  {:.2f} -> {:.2f}".format("(mean)", *np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
