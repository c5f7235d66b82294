"""Draws what `benchmarks.scale` and `benchmarks.tradeoffs` recorded in a large store."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

_COUNTS = np.geomspace(20, 100_000, 60).round()
_COLOURS = {"exact": "grey", "sketch": "tab:blue", "wta": "tab:orange"}


def seconds(row: dict[str, float], classes: Any) -> Any:
    return row["photo_seconds"] + row["class_seconds"] * classes


def by_class_count(results: dict[str, Any]) -> Figure:
    figure = Figure((9, 3.9), layout="constrained")
    time, fixed = figure.subplots(1, 2)
    for mode, colour in _COLOURS.items():
        row = next(row for row in results[mode] if row["budget"] in (1, None))
        time.plot(_COUNTS, seconds(row, _COUNTS), color=colour, label=mode)
        if whole := results.get(f"scale-{mode}"):
            time.plot(whole["classes"], whole["seconds"], ".", color=colour, markersize=4)
    for limit, style in ((1, ":"), (5, "--"), (20, "-")):
        for mode in ("sketch", "wta"):
            best = [
                max((row["map"] for row in results[mode] if seconds(row, count) <= limit), default=np.nan)
                for count in _COUNTS
            ]
            fixed.step(_COUNTS, best, style, color=_COLOURS[mode], label=f"{mode}, {limit} CPU s")
    time.set(title="Time: lines are scaled, dots are whole runs", ylabel="CPU seconds a photo", yscale="log")
    fixed.set(title="The best budget within a time", ylabel="mAP", ylim=0)
    for panel in figure.axes:
        panel.set(xlabel="classes", xscale="log", xlim=(20, 100_000))
        panel.legend(fontsize=8)
        panel.grid(alpha=0.3)
    return figure


def by_hash(results: dict[str, Any]) -> Figure:
    figure = Figure((13, 3.6), layout="constrained")
    rows = [*results["hashes"], *(row for row in results["wta"] if row["budget"] == 1)]
    axes = {
        "K": lambda row: row["k"],
        "hashes, M x W": lambda row: row["m"] * row["w"],
        "buckets of 100,000 classes, GB": lambda row: row["class_bytes"] * 1e5 / 1e9,
        "CPU seconds for 100,000 classes": lambda row: seconds(row, 100_000),
    }
    for panel, (label, value) in zip(figure.subplots(1, 4, sharey=True), axes.items(), strict=True):
        for row in sorted(rows, key=lambda row: (row["k"], row["w"], row["m"])):
            panel.plot(
                value(row), row["map"], "o", label="K={k} W={w} M={m}, {entries} entries".format(**row)
            )
        panel.axhline(results["exact"][0]["map"], color="grey", label="exact")
        panel.set(xlabel=label)
        panel.grid(alpha=0.3)
    figure.axes[0].set(ylabel="mAP")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", fontsize=8)
    return figure


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("home", type=Path)
    options.add_argument("folder", type=Path, help="where the pictures go")
    arguments = options.parse_args()
    results = {path.stem: json.loads(path.read_text()) for path in arguments.home.glob("*.json")}
    by_class_count(results).savefig(arguments.folder / "class-count.png", dpi=90)
    by_hash(results).savefig(arguments.folder / "hashes.png", dpi=90)


if __name__ == "__main__":
    main()
