"""Box refinement: ridge regression from the parts' moves to the object's edges."""

from dataclasses import replace

import numpy as np

from sightdb.detect.dpm.model import Component
from sightdb.detect.dpm.training.latent import ComponentAlignment
from sightdb.detect.dpm.training.layout import Outline

_PULL_RIDGE, _EDGE_RIDGE = 100.0, 2.0
"""The ridge penalties, for each view of an example."""


def fit_box_regression(
    component: Component, aligned: ComponentAlignment, views_per_example: int
) -> Component:
    """Return the component with its edges and pulls fitted. `aligned` was found with its present edges."""
    count, parts = len(aligned.moves), len(component.parts)
    inputs = np.column_stack([np.ones(count), aligned.moves.reshape(count, 2 * parts)])
    ridge = np.diag([_EDGE_RIDGE] + [_PULL_RIDGE] * 2 * parts) * views_per_example
    fitted = np.empty((1 + 2 * parts, 4))
    for edge, errors in enumerate(aligned.errors.T):
        rows = inputs[np.isfinite(errors)]
        fitted[:, edge] = np.linalg.solve(rows.T @ rows + ridge, rows.T @ errors[np.isfinite(errors)])
    limit = np.tile(Outline(component.shape_cells, component.edges_cells).object_cells, 2) / 3
    edges = component.edges_cells + fitted[0].clip(-limit, limit)
    return replace(component, edges_cells=edges, pulls=fitted[1:].reshape(parts, 2, 4))
