"""Fits the shipped background of the default neural checkpoint: python -m sightdb.starter.neural VOC2007"""

import sys
from pathlib import Path

import numpy as np

from sightdb import Recipe
from sightdb.detect.neural import learning
from sightdb.indexer.datasets import read_dataset
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.media.pictures import read_picture

_PHOTOS = 150


def main(dataset: Path) -> None:
    """Fit the mean and covariance of window embeddings on VOC's trainval, and save them in the package."""
    checkpoint = checkpoints.identify(Recipe().checkpoint)
    backbone = checkpoints.load(checkpoint)
    entries = read_dataset(dataset, "trainval", ()).pictures[:_PHOTOS]
    windows = (
        backbone.windows([read_picture(entry.path, Recipe().max_pixels).pixels])[0] for entry in entries
    )
    mean, covariance = learning.Background.of(np.concatenate([*map(learning.vectors, windows)]))
    np.savez_compressed(
        learning.SHIPPED, digest=checkpoint.digest, mean=mean, covariance=covariance.astype("f2")
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
