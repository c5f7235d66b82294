"""The command `tracks`."""

from typing import Any

import click

import sightdb
from sightdb.cli import options
from sightdb.cli.output import print_rows
from sightdb.text import as_text

_COLUMNS = [
    "track_id", "path", "class", "start_s", "end_s", "seconds", "confidence", "frames", "time_s", "frame_id"
]  # fmt: skip


@click.command()
@click.argument("under", metavar="[PATH]", required=False)
@options.classes
@options.video_filters
@options.min_confidence("Only tracks with at least this confidence.", default=0.3)
@options.min_seconds
@click.option("--wrong", type=int, metavar="ID", help="Mark this track wrong, which hides all of its boxes.")
@click.option("--unmark", type=click.IntRange(1, 2**63 - 1), metavar="MARK", help="Take that mark back.")
@options.output_format
def tracks(under: str | None, wrong: int | None, unmark: int | None, form: str, **choices: Any) -> None:
    """List the objects that come and go in videos, each with its times and its best frame.

    \b
      sightdb tracks street.mp4 --classes car
      sightdb tracks --classes dog --min-seconds 3
      sightdb tracks --wrong 17
    """
    with sightdb.Library() as library:
        if unmark is not None:
            library.unmark(unmark)
        if wrong is not None:
            mark_id = library.mark_track(wrong, right=False)
            print_rows(form, ["mark_id"], [[mark_id]])
            click.echo(f"To take it back, run: sightdb tracks --unmark {mark_id}", err=True)
        if wrong is not None or unmark is not None:
            return
        choices["path"] = under or choices["path"]
        found = library.tracks(**choices)
    print_rows(form, _COLUMNS, [*map(_row, found)])
    if not found:
        click.echo("No tracks. Lower --min-confidence, or run `sightdb index` on a video.", err=True)


def _row(track: sightdb.Track) -> list[Any]:
    named = {"path": as_text(track.path), "class": track.class_name, "confidence": round(track.confidence, 6)}
    return [(vars(track) | named)[column] for column in _COLUMNS]
