"""Plots a Hough forest's taxonomy beside its sharing matrices."""

import numpy as np
from matplotlib.figure import Figure

from sightdb.results import ForestInfo


def figure_inches(count: int) -> tuple[float, float]:
    """Return the figure's (width, height) for this many classes."""
    side = max(4, count / 4.5)
    return 2.6 * side + 2, side + 1


def plot_forest(forest: ForestInfo) -> Figure:
    """Return a figure with the taxonomy as a dendrogram, and both sharing matrices in its order."""
    count = len(forest.classes)
    order = [node for node, _ in forest.walk() if node < len(forest.classes)]
    figure = Figure(figure_inches(count), layout="constrained")
    tree, *matrices = figure.subplots(1, 3, width_ratios=[0.6, 1, 1])
    heights = {node: float(row) for row, node in enumerate(order)}
    lowest = min(forest.linkages[count:], default=1) - 0.02
    for node in range(count, len(forest.parents)):
        left, right = (child for child, parent in enumerate(forest.parents) if parent == node)
        xs = [max(forest.linkages[corner], lowest) for corner in (left, node, node, right)]
        tree.plot(xs, [heights[left], heights[left], heights[right], heights[right]], "#33507a")
        heights[node] = (heights[left] + heights[right]) / 2
    tree.set(title="Taxonomy", xlabel="linkage", yticks=[], ylim=(count - 0.5, -0.5))
    tree.invert_xaxis()
    names = [forest.classes[node] for node in order]
    titled = {"Sharing of appearance": forest.appearance, "Of appearance and location": forest.location}
    for axes, (title, matrix) in zip(matrices, titled.items(), strict=True):
        heatmap = axes.imshow(np.array(matrix)[np.ix_(order, order)], aspect="auto", norm="log")
        figure.colorbar(heatmap, shrink=0.7)
        axes.set_xticks(range(count), names, rotation=90, parse_math=False)
        axes.set_yticks(range(count), names, parse_math=False)
        axes.set_title(title)
    return figure
