"""The commands that query the store: `search`, `export`, `sql`, `psql` and `listen`."""

import os
import shlex
import signal
import sys
from contextlib import nullcontext, suppress
from typing import Any

import click
from click.core import ParameterSource

import sightdb
from sightdb.cli import options
from sightdb.cli.output import detection_json, print_json, print_rows, printable
from sightdb.cli.progress import progress_bar
from sightdb.text import as_text


@click.command()
@click.argument("query", nargs=-1)
@click.option("--like", metavar="FILE", help="Find what looks like this picture or video.")
@click.option("--box", metavar="X0,Y0,X1,Y1", type=options.box, help="Only this part of it, in pixels.")
@click.option(
    "--at", "at_s", type=click.FloatRange(0), default=0, metavar="SECONDS", help="The time in that video."
)
@options.file_filters
@options.min_confidence("Only detections with at least this confidence.  [default: 0.3; free text 0.01]")
@options.precision("Use the threshold at which the class last reached this precision.")
@options.min_seconds
@click.option(
    "--limit", type=click.IntRange(0, 10**9), default=20, metavar="N", help="Show at most N hits; 0 for all."
)
@click.option("--after", metavar="TOKEN", help="The next page, by the token that the last one gave.")
@click.option("--count", is_flag=True, help="Only count the hits: all, or up to a --limit that is given.")
@options.picture_file("--sheet", "Draw the hits.")
@options.format_option(
    ["table", "json", "csv", "paths", "paths0", "sql"],
    "The output format. paths0 is for xargs -0, and sql gives the statement behind the query.",
)
def search(
    query: tuple[str, ...], count: bool, save_picture: options.SavePicture, form: str, **choices: Any
) -> None:
    """Find the photos and the moments of videos that show something, best first.

    Words that name no class are free text, in a store with embeddings.

    \b
      sightdb search bicycle --sheet bicycles.png
      sightdb search "sunset at the beach"
      sightdb search '"birthday cake" and person >= 3'
      sightdb search "(cat or dog) and not car"
      sightdb search "person >= 3 and car[size > 10%]"
      sightdb search "person above horse" --format paths
      sightdb search dog --since 2021-06 --until 2021 --where city=Paris --limit 0
      sightdb search dog --min-seconds 3
      sightdb search dog --count
      sightdb search --like beach.jpg --box 40,60,300,280
    """
    if not (query or choices["like"]):
        raise click.UsageError("give a QUERY, or --like")
    if count:
        if save_picture or choices.pop("after") or form not in ("table", "json", "csv"):
            raise click.UsageError("--count takes no --sheet or --after, and prints a table, JSON or CSV")
        return _print_count(" ".join(query), form, **choices)
    with sightdb.starting_server(), sightdb.Library() as library:
        hits = library.search(" ".join(query), **choices)
    for phrase in hits.phrases:
        keep = f"sightdb class add -- {shlex.quote(phrase)}"
        click.echo(
            printable(f"Searched for {phrase!r} as free text. To keep it as a class: {keep}"), err=True
        )
    if form == "sql" and not hits.sql:
        raise sightdb.SightdbError("embeddings are compared outside Postgres, so this search has no SQL")
    if save_picture:  # First, since printing ends the process if a pipe has closed.
        save_picture(sightdb.contact_sheet(hits))
    if form == "sql":
        return click.echo(hits.sql)
    if form == "json":
        print_json([*map(_hit_json, hits)])
    elif form in ("paths", "paths0"):
        _print_paths([*dict.fromkeys(hit.path for hit in hits)], b"\n" if form == "paths" else b"\0")
    else:
        table = hits.to_rows()
        print_rows(form, table.columns, table.rows)
    if not hits:
        click.echo("No matches. Lower --min-confidence, or run `sightdb index` for a new class.", err=True)
    return click.echo(f"For more, add --after {hits.next}", err=True) if hits.next else None


def _print_count(query: str, form: str, limit: int, **choices: Any) -> None:
    has_limit = click.get_current_context().get_parameter_source("limit") != ParameterSource.DEFAULT
    with sightdb.starting_server(), sightdb.Library() as library:
        counted = library.count_hits(query, up_to=limit if has_limit else 0, **choices)
    if form == "table":
        return click.echo(f"{counted.hits}{'' if counted.is_exact else '+'}")
    return print_rows(form, ["hits", "is_exact"], [(counted.hits, counted.is_exact)])


def _hit_json(hit: sightdb.Hit) -> dict[str, Any]:
    return vars(hit) | {
        "path": as_text(hit.path),
        "score": round(hit.score, 6),
        "detections": [*map(detection_json, hit.detections)],
    }


def _print_paths(paths: list[str], end: bytes) -> None:
    """Print paths, each followed by `end`. A pipe gets each name's exact bytes, and a terminal safe text."""
    if end == b"\n" and any("\n" in path for path in paths):
        raise sightdb.SightdbError("a path holds a line break, and would read as two; use --format paths0")
    shown = [printable(as_text(path)) for path in paths] if sys.stdout.isatty() else paths
    click.echo(b"".join(os.fsencode(path) + end for path in shown), nl=False)


@click.command()
@click.argument("target", metavar="[FILE|DIR]", default="-")
@options.format_option(
    ["coco", "csv", "parquet", "yolo", "files", "clips", "tracks", "xmp"],
    "[default: as FILE ends, or csv]",
    default=None,
)
@click.option("--query", metavar="QUERY", help="Only the frames that match this search.")
@options.classes
@options.file_filters
@options.min_confidence("Only detections with at least this confidence.", default=0.3)
@options.min_seconds
@click.option(
    "--track", "tracks", type=int, metavar="ID", multiple=True, help="Only this track. Repeat it for more."
)
@click.option(
    "--complete", is_flag=True, help="Every label of an object; in COCO JSON, all classes and full paths."
)
@click.option("--link", is_flag=True, help="Make symbolic links in place of copies.")
@click.option(
    "--short-names", is_flag=True, help="Name sidecars a.xmp, as Lightroom does, and not a.jpg.xmp."
)
@options.replace_file
def export(target: str, form: str | None, tracks: tuple[int, ...], **choices: Any) -> None:
    """Write detections, a dataset, the matching files, video clips or keyword sidecars.

    COCO JSON, CSV and Parquet go to FILE or to standard output. The other formats fill the folder DIR, and
    so does coco if DIR ends in a slash.

    \b
      sightdb export riders.json --query "person above horse" --classes person,horse
      sightdb export dataset --format yolo --query dog --classes dog,person
      sightdb export dogs --format files --query dog --link
      sightdb export clips --format clips --query "person and bicycle"
      sightdb export cars --format tracks --classes car --min-seconds 2
      sightdb export ~/Pictures --format xmp
    """
    units = {"files": "Files", "clips": "Clips", "tracks": "Clips", "xmp": "Sidecars"}
    output = sys.stdout.buffer if target == "-" else target
    bar = nullcontext(lambda *_: None) if target == "-" else progress_bar("Exporting")
    with sightdb.Library() as library, bar as progress:
        count = library.export(output, form=form, tracks=tracks or None, progress=progress, **choices)
    click.echo(f"{units.get(form or '', 'Detections')} written: {count:,}.", err=True)


@click.command()
@click.argument("statement")
@click.option("--param", "values", multiple=True, metavar="VALUE", help="The value of the next %s.")
@options.output_format
def sql(statement: str, values: tuple[str, ...], form: str) -> None:
    """Run a read-only query.

    The views are detections, tracks, tags, frames, frame_classes, files, sweeps, classes, class_ap,
    entities, training_runs, marks, taxonomy and sharing.

    \b
      sightdb sql "select class, count(*) from detections group by 1 order by 2 desc"
      sightdb sql "select path from detections where class = %s" --param "jack-o'-lantern"
    """
    with sightdb.starting_server(), sightdb.Library() as library:
        answer = library.sql(statement, values or None)
    print_rows(form, answer.columns, answer.rows)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def psql(arguments: tuple[str, ...]) -> None:
    """Open psql on the embedded database, to read it. ARGUMENTS go to psql."""
    with sightdb.Library() as library:
        signal.signal(signal.SIGINT, lambda *_: None)  # There it cancels a query.
        sys.exit(library.psql(arguments))


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=5433, metavar="N", help="The loopback port.")
def listen(port: int) -> None:
    """Let a BI tool or a notebook read the embedded database, until Ctrl-C. It prints the URL."""
    with sightdb.Library() as library, suppress(KeyboardInterrupt):
        library.listen(port, click.echo)
