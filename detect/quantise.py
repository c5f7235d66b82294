"""Turns float models into the integer arrays that kernels read."""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.geometry import CHANNELS, PART_CELLS, Array, mirror
from sightdb.detect.model import (
    COMPONENT,
    FEATURE_GAINS,
    FEATURE_MAX,
    MAX_PARTS,
    MAX_ROOT_CELLS,
    PART,
    WEIGHT_MAX,
    Component,
    Models,
)


def quantise(models: Sequence[Sequence[Component]]) -> Models:
    """Raises ValueError for a model that the kernels could not search safely."""
    components = [component for model in models for component in model]
    table = np.zeros(len(components), COMPONENT)
    parts, part_weights, root_weights = [], [], []
    for row, component in zip(table, components, strict=True):
        check(component)
        row["rows"], row["cols"] = component.shape_cells
        row["sides"], row["parts"], row["bias"] = 1 + component.mirrored, len(component.parts), component.bias
        if component.root is not None:
            weights, scales = _round(component.root[None])
            row["root_cells"], row["root_scale"] = row["rows"] * row["cols"], scales[0]
            root_weights.append(weights.tobytes())
        own = np.zeros(len(component.parts), PART)
        weights, own["scale"] = _round(component.parts)
        own["anchor"], own["deformation"] = component.anchors_cells, component.deformations
        parts.append(own.tobytes())
        part_weights.append(weights.tobytes())
    counts = np.array([len(model) for model in models])
    return Models.join(counts, table.tobytes(), *map(b"".join, (parts, part_weights, root_weights)))


def check(component: Component) -> None:
    """Raise ValueError unless every filter and anchor stays inside the pyramid's padding."""
    shape = np.array(component.shape_cells)
    if shape.min() < 1 or shape.max() > MAX_ROOT_CELLS:
        raise ValueError(f"a root must have 1 to {MAX_ROOT_CELLS} cells a side")
    if component.root is not None and component.root.shape != (*shape, CHANNELS):
        raise ValueError("a root filter differs in size from its detection window")
    if component.parts.shape[1:] != (PART_CELLS, PART_CELLS, CHANNELS) or len(component.parts) > MAX_PARTS:
        raise ValueError(f"a component may have up to {MAX_PARTS} parts of {PART_CELLS}x{PART_CELLS} cells")
    if ((component.anchors_cells < 0) | (component.anchors_cells > 2 * shape - PART_CELLS)).any():
        raise ValueError("a part is anchored outside its root")
    numbers = (component.root, component.parts, component.deformations, component.bias)
    if not all(np.isfinite(values).all() for values in numbers if values is not None):
        raise ValueError("some weights are not finite numbers")


def _round(filters: Array) -> tuple[Array, Array]:
    """Round (n, rows, cols, CHANNELS) filters, each on its own scale.

    The scale keeps the promise that `vector.py` needs, for each filter as it is, mirrored, and added to or
    taken from its mirror image; `fold.py` meets them with features of twice the range. Rounding can add one
    to each of a sum's 16 weights.
    """
    weights = filters / FEATURE_GAINS
    flipped = mirror(weights)
    forms = np.stack([weights, flipped, weights + flipped, weights - flipped], axis=1)
    lanes = (
        np.stack([forms, -forms], axis=1).clip(0).reshape(len(filters), -1 if len(filters) else 0, 8, 2, 2)
    )
    heaviest = lanes.sum(axis=(2, 4)).max(axis=(1, 2), initial=1e-30)
    allowed = np.iinfo(np.int16).max // (2 * FEATURE_MAX) - 16
    scales = np.maximum(np.abs(weights).max(axis=(1, 2, 3)) / WEIGHT_MAX, heaviest / allowed)
    return np.rint(weights / scales[:, None, None, None]).astype(np.int8), scales
