"""A frame's views: the image-text model's embeddings of the whole frame and of its main objects."""

import functools
from typing import Any

import numpy as np

from sightdb.detect.arrays import Float32s, Floats, Int8s, Records
from sightdb.detect.neural.windows import rotation

_USUAL, _NAMED_SHARE, _CROP_PENALTY = 13, 0.3, 2
"""A usual view's log-sum-exp, and two weights that were chosen on the captions of COCO train2017."""


@functools.cache
def view_type(dimensions: int) -> np.dtype[Any]:
    """Return the record of a view. A frame's first view is the whole of it.

    `gain * cells` is the embedding, turned by `rotation` and multiplied by the model's logit scale. So its
    product with a text's turned embedding is their logit, less the model's bias. `reference` is the
    log-sum-exp of such logits over a fixed vocabulary, and `everyday` that over the everyday names alone.
    `box` is in 1 / BOX_UNITS of a side, and `window` is the kept window that has it.
    """
    scalars = [(name, "<f4") for name in ("gain", "reference", "everyday")]
    return np.dtype([("cells", "i1", dimensions), *scalars, ("box", "<u2", 4), ("window", "<i4")])


def round_embeddings(embeddings: Floats) -> tuple[Int8s, Float32s]:
    """Turn (n, dimensions) embeddings of pictures or texts, and return their int8 cells and their gains."""
    turned = embeddings @ rotation(embeddings.shape[1])
    gains = (np.abs(turned).max(axis=1).clip(1e-9) / 127).astype(np.float32)
    return np.rint(turned / gains[:, None]).astype(np.int8), gains


def baselines(views: Records) -> Float32s:
    """Return the logit against which a phrase's is judged in each view. Their difference is its evidence.

    It is higher where the reference has good names for the view, but only by part of their log-sum-exps: "red
    car" would lose to the car's model, though both are true. A crop must do better than the whole frame.
    """
    named = (views["reference"] + views["everyday"]) / 2
    is_crop = views["window"] >= 0
    return np.asarray(_USUAL + _NAMED_SHARE * (named - _USUAL) + _CROP_PENALTY * is_crop, np.float32)
