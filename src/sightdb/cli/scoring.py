"""The commands that run the detectors: `detect`, `index` and `eval`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import sightdb
from sightdb.cli import options
from sightdb.cli.output import print_detections, print_json, print_rows, printable
from sightdb.cli.progress import progress_bar


@click.command()
@click.argument("images", nargs=-1, required=True)
@options.classes
@options.min_confidence("Show detections with at least this confidence.  [default: 0.3]")
@click.option("--min-score", type=float, metavar="S", help="Threshold the model's raw score instead.")
@options.precision("Use the threshold at which each class last reached this precision.")
@click.option(
    "--labels", type=click.IntRange(0), default=3, metavar="N", help="Labels per object, or 0 for all."
)
@click.option(
    "--draw",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Save the pictures with boxes here.",
)
@options.replace_file
@options.settings
@options.output_format
def detect(images: tuple[str, ...], draw: Path | None, replace: bool, form: str, **choices: Any) -> None:
    """Find objects in pictures, and store nothing.

    \b
      sightdb detect street.jpg --classes car,person --draw boxes/
    """
    if draw:
        from sightdb.plotting.drawing import drawing_paths

        drawing_paths(images, draw, replace)  # A refusal comes before the work.
    errors: list[sightdb.UnreadableFileError] = []
    with sightdb.Library() as library:
        detections = library.detect(images, on_error=errors.append, **choices)
    unreadable = {error.path for error in errors}
    if readable := [image for image in images if image not in unreadable]:
        if draw:
            sightdb.save_drawings(readable, detections, draw, replace=replace)
        print_detections(form, detections)
    if errors:
        sys.exit("\n".join(f"Error: {printable(str(error))}" for error in errors))


@click.command()
@click.argument("paths", nargs=-1)
@click.option("--collection", metavar="NAME", help="Put the files in it.  [default: as before, or default]")
@click.option(
    "--exclude",
    multiple=True,
    metavar="GLOB",
    help="Leave out files and folders with such a name or path. PATHS remember it; '' clears it.",
)
@options.classes
@options.min_confidence("Store detections with at least this confidence.  [default: each class's floor]")
@options.sampling
@options.workers
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(0.1),
    default=60,
    metavar="SECONDS",
    help="Give up on a file that makes no progress for this long.",
)
@click.option("--retry-failed", is_flag=True, help="Try unchanged files that failed before.")
@click.option("--reset", is_flag=True, help="Forget the settings that the files remember.")
@click.option("--reread", is_flag=True, help="Decode and score the files afresh, though they are unchanged.")
@options.settings
@options.output_format
def index(paths: tuple[str, ...], exclude: tuple[str, ...], form: str, **choices: Any) -> None:
    """Sweep photos and videos, and store the objects in them.

    PATHS are folders, files, URLs, and lists or CSV manifests of those. Run it again after adding
    files or classes: only what is new is scored. With no PATHS, it takes all the files that it knows.
    Each file remembers the settings that it was swept with, until you give others.

    \b
      sightdb index ~/Pictures --collection family
      sightdb index s3://bucket/clips videos.csv --frames 2
    """
    with sightdb.Library() as library, progress_bar("Indexing") as progress:
        if not (paths or library.status(latest=0).collections):
            raise click.UsageError("no file is known yet; give some PATHS")
        report = asdict(library.index(paths, exclude=exclude or None, progress=progress, **choices))
    if form == "json":
        print_json(report)
    else:
        print_rows(form, [*report], [[*report.values()]])


@click.command("eval")
@click.argument("dataset")
@click.option("--split", metavar="NAME", help="A split of the dataset, or all.  [default: test, val or all]")
@options.images
@options.classes
@click.option("--version", type=int, metavar="N", help="Measure this version of the one class in --classes.")
@click.option("--coco", is_flag=True, help="Also give AP by COCO's rules.")
@options.precision("Also give the confidence and the recall at this precision.")
@options.picture_file("--curves", "Draw the precision-recall curves.")
@options.workers
@options.settings
@options.output_format
def evaluate(
    dataset: str, precision: float | None, save_picture: options.SavePicture, form: str, **choices: Any
) -> None:
    """Measure and store each class's AP on a dataset.

    \b
      sightdb eval VOCdevkit/VOC2007 --split test --curves curves.png
    """
    with sightdb.Library() as library, progress_bar("Evaluating") as progress:
        result = library.evaluate(dataset, progress=progress, **choices)
    if save_picture:
        save_picture(sightdb.plot_curves(result))
    scores = result.classes
    extra: dict[str, dict[str, Any]] = {}
    if result.coco_map is not None:
        extra["coco_ap"] = {name: score.coco_ap for name, score in scores.items()}
    if precision is not None:
        points = {name: score.at_precision(precision) or (None, 0.0) for name, score in scores.items()}
        extra["min_confidence"] = {name: confidence for name, (confidence, _) in points.items()}
        extra["recall"] = {name: recall for name, (_, recall) in points.items()}
    if form == "json":
        means = {"map": result.map} | ({} if result.coco_map is None else {"coco_map": result.coco_map})
        aps = {name: score.ap for name, score in scores.items()}
        objects = {name: score.objects for name, score in scores.items()}
        return print_json(means | {"classes": aps, "objects": objects} | extra)
    columns = ["class", "ap", "ap_all_points", "objects", *extra]
    rows: list[list[Any]] = [
        [name, score.ap, score.ap_all_points, score.objects, *(column[name] for column in extra.values())]
        for name, score in scores.items()
    ]
    if form == "table":
        mean = {"ap": result.map, "ap_all_points": result.map_all_points, "coco_ap": result.coco_map}
        rows.append(["(mean)", *map((mean | {"objects": result.objects}).get, columns[1:])])
    return print_rows(form, columns, rows)
