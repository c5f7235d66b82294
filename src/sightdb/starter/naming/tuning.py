"""The photos and labels that the naming stage is fitted on."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from sightdb.detect.arrays import Floats, Ints
from sightdb.detect.metrics import match_voc
from sightdb.detect.neural.naming import Observation
from sightdb.detect.neural.vocabulary import WORDNET_PREFIX
from sightdb.detect.nms import BY_IOU, nms
from sightdb.detect.settings import Settings
from sightdb.indexer.datasets import read_dataset
from sightdb.indexer.datasets.labelled import Labelled, labelled
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.formats.wordnet import read_synsets
from sightdb.indexer.media.pictures import read_picture

MAX_PIXELS = Settings().max_pixels
DEFAULT = checkpoints.OWL_VIT._replace(naming=checkpoints.SIGLIP)

_MAX_PHOTOS = 250


class Photo(NamedTuple):
    truth: Labelled
    size: tuple[int, int]
    seen: Observation

    def matches(self, name: str, scores: Floats, lowest: float) -> tuple[Ints, Ints]:
        """Return the windows that suppression leaves of a class's scores, and the outcome of each."""
        order = np.argsort(-scores)[: (scores >= lowest).sum()]
        boxes = (self.seen.windows.boxes[order] * (self.size * 2)).astype(np.float32)
        kept = nms(np.zeros(len(order), np.int32), boxes, BY_IOU)
        is_class = np.array(self.truth.names, str) == name
        return order[kept], match_voc(
            boxes[kept], self.truth.boxes(self.size)[is_class], self.truth.kinds[is_class]
        )


def boxed_photos(dataset: Path, split: str) -> list[Labelled]:
    return read_dataset(dataset, split, ()).pictures[:_MAX_PHOTOS]


def imagenet_photos(folder: Path, wordnet: Path) -> list[Labelled]:
    """Return the 2nd, 4th, ... photos. Their names are the class's, then its synset's and ancestors' ids."""
    synsets = read_synsets(wordnet / "data.noun")

    def lineage(offset: str) -> set[str]:
        return {f"{WORDNET_PREFIX}n{offset}"}.union(*map(lineage, synsets[offset].parents))

    def sample(path: Path) -> Labelled:
        names = [path.stem[10:].replace("_", " ").lower(), *sorted(lineage(path.stem[1:9]))]
        return labelled(path, path, [(name, (0, 0, 1, 1), 0) for name in names])

    return [*map(sample, sorted(folder.glob("n*.JPEG"))[1::2])]


def observed(photos: Sequence[Labelled]) -> list[Photo]:
    """Run both models on each photo."""
    namer, backbone = checkpoints.load_namer(DEFAULT), checkpoints.load(DEFAULT)
    pictures = (read_picture(truth.path, MAX_PIXELS) for truth in photos)
    return [
        Photo(truth, picture.size, namer.observe(picture.pixels, *backbone.windows([picture.pixels])))
        for truth, picture in zip(photos, pictures, strict=True)
    ]


def model_labels(photos: Sequence[Photo]) -> Iterator[tuple[Photo, int, str, bool]]:
    """Yield a photo, one of its views, a name, and whether a model that looked at the view found it true.

    A view is listed by its window, or as -1 for the frame. One that is no longer cropped is left out.
    """
    by_name = {photo.truth.path.stem: photo for photo in photos}
    for row in label_rows("labels.csv"):
        photo = by_name[row["photo"]]
        for view in np.flatnonzero(photo.seen.views["window"] == int(row["window"])).tolist():
            yield photo, view, row["name"], row["is_right"] == "1"


def label_rows(name: str) -> list[dict[str, str]]:
    with Path(__file__).with_name(name).open(newline="", encoding="utf-8") as file:
        return [*csv.DictReader(file)]


def logistic_regression(rows: Floats) -> Floats:
    """Return the weights. Each row has its inputs, whether it is right, and how much it counts."""
    inputs, is_right, weights = rows[:, :-2], rows[:, -2], rows[:, -1]
    found = minimize(
        lambda values: log_loss(expit(inputs @ values), is_right, weights), np.zeros(inputs.shape[1])
    )
    return np.asarray(found.x)


def log_loss(probabilities: Floats, is_right: Floats, weights: Floats | float = 1) -> float:
    likelihoods = np.where(is_right, probabilities, 1 - probabilities)
    return float(-(weights * np.log(likelihoods + 1e-6)).sum())
