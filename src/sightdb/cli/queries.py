"""The commands that ask the store: `search` and `sql`."""

from pathlib import Path
from typing import Any

import click

import sightdb
from sightdb.cli import options
from sightdb.cli.output import detection_json, print_json, print_rows


@click.command()
@click.argument("query")
@click.option("--collection", metavar="NAME", help="Only files with this label.")
@options.min_confidence("Only detections this sure or more.  [default: 0.3]")
@options.precision("Go as far down as this share was right when the class was last measured.")
@click.option(
    "--limit", type=click.IntRange(1, 10**9), default=20, metavar="N", show_default=True, help="Most frames."
)
@options.picture_file("--sheet", "Draw the hits.")
@options.output_format
def search(query: str, sheet: Path | None, form: str, **choices: Any) -> None:
    """Find the pictures that show a class, best first.

    \b
      sightdb search bicycle --sheet bicycles.png
    """
    with sightdb.Library() as library:
        hits = library.search(query, **choices)
    if sheet:  # First, since printing ends the process if a pipe has closed.
        sightdb.contact_sheet(hits).save(sheet, compress_level=1, quality=90)
    if form == "json":
        print_json([*map(_hit_json, hits)])
    else:
        rows = [(hit.path, hit.time_s, hit.score, len(hit.detections)) for hit in hits]
        print_rows(form, ["path", "time_s", "score", "detections"], rows)
    if not hits:
        click.echo("No matches. Lower --min-confidence, or run `sightdb index` for a new class.", err=True)


def _hit_json(hit: sightdb.Hit) -> dict[str, Any]:
    return vars(hit) | {"score": round(hit.score, 6), "detections": [*map(detection_json, hit.detections)]}


@click.command()
@click.argument("statement")
@options.output_format
def sql(statement: str, form: str) -> None:
    """Run a read-only query.

    The views are detections, frames, frame_classes, files, classes, class_ap, entities and training_runs.

    \b
      sightdb sql "select class, count(*) from detections group by 1 order by 2 desc"
    """
    with sightdb.Library() as library:
        answer = library.sql(statement)
    print_rows(form, answer.columns, answer.rows)
