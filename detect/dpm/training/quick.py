"""Closed-form training, with no negatives: warp the examples, then align and average them in turn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sightdb.detect.arrays import Floats, Ints
from sightdb.detect.dpm.cells import PART_CELLS, mirror
from sightdb.detect.dpm.model import Component
from sightdb.detect.dpm.training import layout, lda
from sightdb.detect.dpm.training.examples import View
from sightdb.detect.dpm.training.latent import Alignment, ComponentAlignment, align
from sightdb.detect.dpm.training.layout import Outline
from sightdb.detect.dpm.training.patches import PatchLayout, as_filters, mean_sample
from sightdb.detect.kernels.channels import CHANNELS, FEATURE_MAX

_PART_WEIGHT = 0.5  # Parts overlap, and so say much the same.
_DEFORMATION_COST = 0.02
"""The cost of moving a part one cell, in standard deviations of the component's background scores."""
TAIL_SCALE = 0.6
"""In the same unit, about what makes a score e times as rare."""
_PART_ROUNDS, _VIEWS_PER_ROUND = 4, 8
_MAX_WARPED = 400


def initial_model(
    outlines: Sequence[Outline], views: Sequence[View], parts: int, root: bool
) -> tuple[list[Component], Alignment]:
    """Return a component for each outline, in the score units of `fit_to_mean`, and the last alignment."""
    model = roots(outlines, views)
    if len(views) >= _VIEWS_PER_ROUND:
        model = [*map(fit_to_mean, model, align(model, views, free=False).components)]
    model = [_with_parts(component, parts, root) for component in model]
    for _ in range(min(_PART_ROUNDS, 1 + len(views) // _VIEWS_PER_ROUND)):
        alignment = align(model, views, free=False)
        pairs = zip(model, alignment.components, strict=True)
        model = [fit_to_mean(component, aligned, root) for component, aligned in pairs]
    return model, alignment


def roots(outlines: Sequence[Outline], views: Sequence[View]) -> list[Component]:
    """Return a component with no parts for each outline, from warped examples."""
    return [
        _warped(outline, [view for view in views if view.outline == index][:_MAX_WARPED] or views[:1])
        for index, outline in enumerate(outlines)
    ]


def fit_to_mean(component: Component, aligned: ComponentAlignment, root: bool = True) -> Component:
    """Refit a component to its samples' mean, by LDA. Background then scores 0, give or take 1."""
    if not len(aligned.patches.cells):
        return component if root else replace(component, root=None)
    mean = mean_sample(aligned.patches, PatchLayout.of(component))
    root_mean, parts = as_filters(lda.centred(mean.reshape(-1, CHANNELS)).ravel(), component)
    fitted = from_means(component, root_mean if root else None, parts)
    finest = aligned.patches.finest
    # The finest octave has three quarters of the places, but seldom as many of the objects.
    odds = (finest.sum() + 1) / ((~finest).sum() + 1) / 3
    finest_bias = fitted.bias[0] + TAIL_SCALE * np.log(np.clip(odds, 0.03, 1))
    return replace(fitted, bias=(finest_bias, fitted.bias[1]))


def from_means(component: Component, root: Floats | None, parts: Floats) -> Component:
    """Return the component with the LDA filters of centred mean windows, at unit background variance."""
    roots, root_means, root_variances = lda.discriminants(np.empty(0) if root is None else root[None])
    parts, part_means, part_variances = lda.discriminants(parts)
    unit = np.sqrt(root_variances.sum() + _PART_WEIGHT**2 * part_variances.sum()) + 1e-6
    bias = -float(root_means.sum() + _PART_WEIGHT * part_means.sum()) / unit
    root_filter = None if root is None else roots[0] / unit
    return replace(component, root=root_filter, parts=parts * (_PART_WEIGHT / unit), bias=(bias, bias))


def _with_parts(component: Component, count: int, root: bool) -> Component:
    """Add blank parts, which stay at their anchors until they have been fitted."""
    assert component.root is not None
    anchors = layout.anchors(component.root, count) if root else layout.tiles(component.shape_cells)
    return replace(component, **_blank_parts(anchors))


def _blank_parts(anchors: Ints) -> dict[str, Any]:
    return {
        "parts": np.zeros((len(anchors), PART_CELLS, PART_CELLS, CHANNELS)),
        "anchors_cells": anchors,
        "deformations": np.tile([_DEFORMATION_COST, 0], (len(anchors), 2, 1)),
    }


def _warped(outline: Outline, views: Sequence[View]) -> Component:
    """Fit a root to examples stretched to its shape, each flipped or not so that they face one way."""
    windows = lda.centred(np.array([_stretch(outline, view) for view in views]))
    flipped = mirror(windows)
    if len(views) > 1:
        differences = lda.whiten(windows - flipped)
        agreement = differences @ differences.T
        np.fill_diagonal(agreement, 0)
        windows = np.where(np.linalg.eigh(agreement)[1][:, -1, None, None, None] < 0, flipped, windows)
    blank = _blank_parts(np.empty((0, 2), np.int64))
    bare = Component(
        outline.shape_cells, None, bias=(0, 0), mirrored=True, edges_cells=outline.edges_cells, **blank
    )
    return from_means(bare, windows.mean(axis=0), bare.parts)


def _stretch(outline: Outline, view: View) -> Floats:
    """Interpolate the cells of the level that is nearest in scale."""
    ideal_px = outline.cell_px(view.box)
    _, cell_px, features = min(view.levels, key=lambda level: abs(np.log(level[1] / ideal_px)))
    shares = []
    for axis, count in enumerate(outline.shape_cells):
        low, high = view.box[1 - axis :: 2] / cell_px
        along = (np.arange(count) + 0.5 - outline.edges_cells[1 - axis]) / outline.object_cells[1 - axis]
        centres = np.arange(features.shape[1 + axis]) + 1.5
        shares.append((1 - np.abs((low + along * (high - low))[:, None] - centres)).clip(0))
    window: Floats = (shares[0] @ features @ shares[1].T).transpose(1, 2, 0)
    window[..., -1] = FEATURE_MAX * (1 - np.outer(shares[0].sum(axis=1), shares[1].sum(axis=1)))
    return window
