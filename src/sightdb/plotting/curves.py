"""Plots the precision-recall curves of an evaluation."""

import numpy as np
from matplotlib.figure import Figure

from sightdb.results import Evaluation

MAX_CURVES = 100


def _grid(count: int) -> tuple[int, int]:
    columns = int(np.ceil(np.sqrt(count)))
    return -(-count // columns), columns


def figure_inches(count: int) -> tuple[float, float]:
    """Return the figure's (width, height) for this many classes."""
    rows, columns = _grid(count)
    side = max(2.4, 5 / columns)
    return side * columns + 0.4, side * rows + 0.6


def plot_curves(evaluation: Evaluation) -> Figure:
    """Return a figure with a panel for each class, or for the MAX_CURVES that have the most objects."""
    by_objects = sorted(evaluation.classes, key=lambda name: -evaluation.classes[name].objects)
    shown = sorted(by_objects[:MAX_CURVES])
    rows, columns = _grid(len(shown))
    figure = Figure(figure_inches(len(shown)), layout="constrained")
    for number, name in enumerate(shown, 1):
        score = evaluation.classes[name]
        panel = figure.add_subplot(rows, columns, number, xlim=(0, 1), ylim=(0, 1.02))
        recalls = np.arange(len(score.precisions) + 1) / 100
        precisions = [*(score.precisions[:1] or [0]), *score.precisions]
        panel.step(recalls, precisions)
        panel.fill_between(recalls, precisions, step="pre", alpha=0.15)
        heading = f"{name[:24]}\nAP {score.ap:.3f} on {score.objects:,} objects"
        panel.set_title(heading, fontsize=10, parse_math=False)
        panel.set(xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
        panel.grid(alpha=0.3)
    measured_on = f"{evaluation.objects:,} objects in {evaluation.pictures:,} pictures"
    title = f"{evaluation.split}: mAP {evaluation.map:.3f}\non {measured_on}"
    figure.suptitle(title, parse_math=False)
    figure.supxlabel("recall")
    figure.supylabel("precision")
    return figure
