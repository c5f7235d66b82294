"""Refines a model: moves it toward examples that were marked right, and away from those marked wrong."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sightdb.detect.dpm.model import Component
from sightdb.detect.dpm.training import lda
from sightdb.detect.dpm.training.examples import View
from sightdb.detect.dpm.training.latent import align
from sightdb.detect.dpm.training.patches import PatchLayout, as_filters, mean_sample
from sightdb.detect.dpm.training.quick import TAIL_SCALE, from_means
from sightdb.detect.kernels.channels import CHANNELS

_WRONG_WEIGHT, _FEW_WRONG = 0.3, 5


def refine_model(
    model: Sequence[Component],
    tail_scale: float,
    examples: float,
    right: Sequence[View],
    wrong: Sequence[View],
) -> list[Component]:
    """Blend the model with marked views. As in a running mean, it counts as `examples` right views."""
    components, unit = [], tail_scale / TAIL_SCALE
    positives, negatives = (align(model, views, free=True).components for views in (right, wrong))
    for old, toward, away in zip(model, positives, negatives, strict=True):
        right_count, wrong_count = len(toward.patches.cells), len(away.patches.cells)
        shape = PatchLayout.of(old)
        if not right_count:
            components.append(old)
            continue
        mean = lda.centred(mean_sample(toward.patches, shape).reshape(-1, CHANNELS))
        if wrong_count:
            weight = _WRONG_WEIGHT * wrong_count / (wrong_count + _FEW_WRONG)
            mean -= weight * lda.centred(mean_sample(away.patches, shape).reshape(-1, CHANNELS))
        root, parts = as_filters(mean.ravel(), old)
        new = from_means(old, root, parts)
        share = right_count / (right_count + examples / len(model))
        mixed: dict[str, Any] = {
            name: (1 - share) * np.asarray(getattr(old, name)) + share * unit * np.asarray(getattr(new, name))
            for name in ("root", "parts", "bias")
            if getattr(old, name) is not None
        }
        # The new filters know nothing of the finest octave's lower bias, so that stays as it was.
        bias = float(mixed.pop("bias")[1])
        components.append(replace(old, **mixed, bias=(bias + old.bias[0] - old.bias[1], bias)))
    return components
