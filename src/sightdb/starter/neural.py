"""Fits the shipped backgrounds of the default neural models: python -m sightdb.starter.neural VOC2007"""

import sys
from pathlib import Path

import numpy as np

from sightdb import Recipe
from sightdb.detect.arrays import Floats
from sightdb.detect.neural import learning
from sightdb.detect.neural.example_learning import view_embeddings
from sightdb.indexer.datasets import read_dataset
from sightdb.indexer.engines.neural.engine import NeuralEngine
from sightdb.indexer.media.pictures import read_picture

_PHOTOS, _VIEWED_PHOTOS = 150, 420


def main(dataset: Path) -> None:
    """Fit the means and covariances of windows and of views on VOC's trainval, into the package."""
    engine = NeuralEngine.for_recipe(Recipe())
    assert engine.checkpoint.naming
    entries = read_dataset(dataset, "trainval", ()).pictures[:_VIEWED_PHOTOS]
    frames = [engine.frame_windows(read_picture(entry.path, Recipe().max_pixels)) for entry in entries]
    _save(learning.SHIPPED, engine.checkpoint.digest, [frame.vectors for frame in frames[:_PHOTOS]])
    _save(
        learning.SHIPPED_VIEWS,
        engine.checkpoint.naming.digest,
        [view_embeddings(frame.views) for frame in frames],
    )


def _save(path: Path, digest: str, vectors: list[Floats]) -> None:
    mean, covariance = learning.Background.of(np.concatenate(vectors))
    np.savez_compressed(path, digest=digest, mean=mean, upper_covariance=np.triu(covariance).astype("f2"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
