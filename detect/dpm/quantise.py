"""Turns float models into the integer arrays that kernels read."""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.dpm.cells import PART_CELLS
from sightdb.detect.dpm.model import (
    COMPONENT,
    FEATURE_GAINS,
    MAX_PARTS,
    MAX_ROOT_CELLS,
    PART,
    Component,
    Models,
)
from sightdb.detect.kernels.channels import CHANNELS, WEIGHT_MAX
from sightdb.detect.kernels.rounding import SUM_LIMIT, heaviest_sums, round_filters


def quantise(models: Sequence[Sequence[Component]]) -> Models:
    """Round float models to integers. Raise ValueError for one that the kernels could not search safely."""
    components = [component for model in models for component in model]
    table = np.zeros(len(components), COMPONENT)
    parts, part_weights, root_weights = [], [], []
    for row, component in zip(table, components, strict=True):
        check_component(component)
        row["rows"], row["cols"] = component.shape_cells
        row["sides"] = 1 + component.mirrored
        row["parts"] = len(component.parts)
        row["bias"] = component.bias
        row["edges"] = component.edges_cells
        if component.root is not None:
            weights, scales = round_filters(component.root[None] / FEATURE_GAINS)
            row["root_cells"], row["root_scale"] = row["rows"] * row["cols"], scales[0]
            root_weights.append(weights.tobytes())
        records = np.zeros(len(component.parts), PART)
        weights, records["scale"] = round_filters(component.parts / FEATURE_GAINS)
        records["anchor"] = component.anchors_cells
        records["deformation"] = component.deformations
        records["pull"] = component.pulls
        parts.append(records.tobytes())
        part_weights.append(weights.tobytes())
    counts = np.array([len(model) for model in models])
    return Models.join(counts, table.tobytes(), *map(b"".join, (parts, part_weights, root_weights)))


def as_floats(models: Models) -> list[Component]:
    """Return the float components that quantised models stand for."""
    components = []
    for row in models.components:
        shape = int(row["rows"]), int(row["cols"])
        parts, weights, root = models.arrays_of(row)
        weights = weights.reshape(-1, PART_CELLS, PART_CELLS, CHANNELS)
        components.append(
            Component(
                shape,
                root.reshape(*shape, CHANNELS) * FEATURE_GAINS * row["root_scale"] if len(root) else None,
                weights * FEATURE_GAINS * parts["scale"][:, None, None, None],
                parts["anchor"],
                parts["deformation"],
                tuple(row["bias"].tolist()),
                bool(row["sides"] == 2),
                row["edges"],
                parts["pull"],
            )
        )
    return components


def check_integers(models: Models) -> None:
    """Raise ValueError unless models from elsewhere are as safe to search as those that `quantise` makes."""
    table = models.components
    counts = np.stack([table[name].astype(np.int64) for name in ("parts", "parts", "root_cells")])
    if (counts < 0).any() or counts.sum(axis=1).tolist() != [len(array) for array in models[1:]]:
        raise ValueError("its arrays differ in length")
    if not len(table) or not np.isin(table["sides"], (1, 2)).all():
        raise ValueError("a component is missing or has no side")
    for component, row in zip(as_floats(models), table, strict=True):
        check_component(component)
        _, parts, root = models.arrays_of(row)
        for weights in (root.reshape(1, -1, row["cols"], CHANNELS), parts.reshape(component.parts.shape)):
            wide = weights.astype(np.int32)
            if wide.size and (np.abs(wide).max() > WEIGHT_MAX or heaviest_sums(wide).max() > SUM_LIMIT):
                raise ValueError("some weights are out of range")


def check_component(component: Component) -> None:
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
    if not all(np.isfinite(values).all() for values in vars(component).values() if values is not None):
        raise ValueError("some weights are not finite numbers")
    if (shape[::-1] + component.edges_cells[2:] <= component.edges_cells[:2]).any():
        raise ValueError("a component's box has no area")
