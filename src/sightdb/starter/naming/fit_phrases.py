"""Fits the log odds that a phrase is true of a frame, on model-labelled phrases and on COCO's captions."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sightdb.detect.arrays import Floats
from sightdb.detect.neural.views import baselines, round_embeddings
from sightdb.detect.neural.weights import PhraseWeights
from sightdb.detect.neural.words import prompted
from sightdb.indexer.engines.neural import checkpoints
from sightdb.starter.naming.tuning import Photo, label_rows, logistic_regression

_CAPTIONS_A_PHOTO = 2
_CAPTION_WEIGHT = 0.5
"""A caption counts as right for its own photo alone, though it may suit others too."""


def fit_phrases(photos: Sequence[Photo], captions: Path) -> PhraseWeights:
    """`captions` is COCO's file for some of the photos."""
    stems = [photo.truth.path.stem for photo in photos]
    labelled = label_rows("phrases.csv")
    phrases = sorted({row["phrase"] for row in labelled})
    inputs = _inputs(photos, phrases)
    rows = [
        [*inputs[phrases.index(row["phrase"]), stems.index(row["photo"])], int(row["is_right"]), 1]
        for row in labelled
    ]
    by_stem = dict[str, list[str]]()
    for entry in json.loads(captions.read_bytes())["annotations"]:
        by_stem.setdefault(f"{entry['image_id']:012}", []).append(entry["caption"])
    pairs = [(stem, text) for stem, texts in by_stem.items() for text in texts[:_CAPTIONS_A_PHOTO]]
    for (stem, _), by_photo in zip(pairs, _inputs(photos, [text for _, text in pairs]), strict=True):
        rows += [[*row, stem == other, _CAPTION_WEIGHT] for row, other in zip(by_photo, stems, strict=True)]
    return PhraseWeights(*logistic_regression(np.array(rows)))


def _inputs(photos: Sequence[Photo], phrases: Sequence[str]) -> Floats:
    """Return what the weights multiply, shaped (phrases, photos, 3)."""
    cells, gains = round_embeddings(checkpoints.load_image_text().embed_texts([*map(prompted, phrases)]))
    all_views = (photo.seen.views for photo in photos)
    texts = cells * gains[:, None]
    evidence = np.transpose(
        [(texts @ views["cells"].T * views["gain"] - baselines(views)).max(axis=1) for views in all_views]
    )
    lengths = np.log([[len(phrase.split())] for phrase in phrases])
    return np.stack(np.broadcast_arrays(1, lengths, evidence), axis=-1)
