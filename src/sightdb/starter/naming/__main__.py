"""Writes the reference vocabulary and the weights: python -m sightdb.starter.naming --help"""

import csv
from pathlib import Path

import click
import numpy as np

from sightdb.detect.neural.reference import Reference
from sightdb.detect.neural.vocabulary import entries
from sightdb.detect.neural.weights import Weights, fitted
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.media.pictures import read_picture
from sightdb.starter.naming.fit_kinds import fit_kinds, fit_scenes
from sightdb.starter.naming.fit_names import fit_names
from sightdb.starter.naming.fit_phrases import fit_phrases
from sightdb.starter.naming.tuning import MAX_PIXELS, boxed_photos, imagenet_photos, observed
from sightdb.store.catalog.names import folded


@click.command()
@click.argument("voc", type=Path)
@click.argument("coco", type=Path)
@click.argument("imagenet", type=Path)
@click.argument("wordnet", type=Path)
@click.option("--names", type=Path, help="Open Images' list of all classes, to write the reference anew.")
def fit(voc: Path, coco: Path, imagenet: Path, wordnet: Path, names: Path | None) -> None:
    """Fit on VOC2007 trainval, COCO train2017 and every second of one photo for each ImageNet class.

    Stored frames depend on the result, so a release that changes it must have them described again.
    """
    boxed = [boxed_photos(voc, "trainval"), boxed_photos(coco, "train2017")]
    samples = imagenet_photos(imagenet, wordnet)
    if names:
        model, everyday = checkpoints.load_image_text(), [entry.name for entry in entries()]
        with names.open(newline="", encoding="utf-8") as file:
            fine = sorted({folded(name) for _, name in csv.reader(file)} - {*everyday})
        paths = [photo.path for photos in (*boxed, samples) for photo in photos]
        frames = np.vstack([model.embed_pictures([read_picture(path, MAX_PIXELS).pixels]) for path in paths])
        Reference.of(model.embed_names(everyday), model.embed_names(fine), frames).ship(
            checkpoints.SIGLIP.digest
        )
    datasets, samples_seen = [observed(photos) for photos in boxed], observed(samples)
    cluttered = [photo for dataset in datasets for photo in dataset]
    kinds = fit_kinds(datasets, samples_seen, fitted().kinds)
    phrases = fit_phrases(cluttered, coco / "annotations" / "captions_train2017.json")
    Weights(kinds, fit_scenes(cluttered, fitted().scenes), fit_names(datasets, samples_seen), phrases).save()


if __name__ == "__main__":
    fit()
