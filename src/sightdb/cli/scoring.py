"""The commands that look at pictures: `detect`, `index` and `eval`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import sightdb
from sightdb.cli import options
from sightdb.cli.output import print_detections, print_json, print_rows, printable, progress_bar


@click.command()
@click.argument("images", nargs=-1, required=True)
@options.classes
@options.min_confidence("Show detections this sure or more.  [default: 0.3]")
@click.option("--min-score", type=float, metavar="S", help="Go by the model's raw score instead.")
@click.option(
    "--draw",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Save the pictures with boxes here.",
)
@options.settings
@options.output_format
def detect(images: tuple[str, ...], draw: Path | None, form: str, **choices: Any) -> None:
    """Find objects in pictures, and store nothing.

    \b
      sightdb detect street.jpg --classes car,person --draw boxes/
    """
    errors: list[sightdb.UnreadableFileError] = []
    with sightdb.Library() as library:
        detections = library.detect(images, on_error=errors.append, **choices)
    unreadable = {error.path for error in errors}
    if readable := [image for image in images if image not in unreadable]:
        if draw:
            sightdb.save_drawings(readable, detections, draw)
        print_detections(form, detections)
    if errors:
        sys.exit("\n".join(f"Error: {printable(str(error))}" for error in errors))


@click.command()
@click.argument("paths", nargs=-1, required=True)
@click.option(
    "--collection", metavar="NAME", help="Label the files.  [default: their label so far, or default]"
)
@options.classes
@options.min_confidence("Store detections this sure or more.  [default: set by the number of classes]")
@options.workers
@options.settings
@options.output_format
def index(paths: tuple[str, ...], form: str, **choices: Any) -> None:
    """Sweep folders of pictures, and store the objects in them.

    Run it again after adding files or classes: only what is new is scored.

    \b
      sightdb index ~/Pictures --collection family
    """
    with sightdb.Library() as library, progress_bar("Indexing") as progress:
        report = asdict(library.index(paths, progress=progress, **choices))
    if form == "json":
        print_json(report)
    else:
        print_rows(form, [*report], [[*report.values()]])


@click.command("eval")
@click.argument("dataset")
@click.option(
    "--split", metavar="NAME", help="A list in ImageSets/Main, or all.  [default: test, val or all]"
)
@options.classes
@options.workers
@options.settings
@options.output_format
def evaluate(dataset: str, form: str, **choices: Any) -> None:
    """Measure and store each class's AP on a VOC dataset.

    \b
      sightdb eval VOCdevkit/VOC2007 --split test
    """
    with sightdb.Library() as library, progress_bar("Evaluating") as progress:
        result = library.evaluate(dataset, progress=progress, **choices)
    if form == "json":
        return print_json(
            {"map": result.map, "classes": {name: score.ap for name, score in result.classes.items()}}
        )
    rows: list[list[Any]] = [[name, *asdict(score).values()] for name, score in result.classes.items()]
    if form == "table":
        rows.append(["(mean)", result.map, result.map_all_points, None])
    return print_rows(form, ["class", "ap", "ap_all_points", "objects"], rows)
