"""The command `tags`."""

from typing import Any

import click

import sightdb
from sightdb.cli import options
from sightdb.cli.output import print_rows
from sightdb.text import as_text


@click.command()
@click.argument("under", metavar="[PATH]", required=False)
@options.file_filters
@click.option("--block", metavar="NAME", multiple=True, help="From now on, never publish this name.")
@click.option("--unblock", metavar="NAME", multiple=True, help="Publish it again.")
@click.option("--blocked", is_flag=True, help="List the blocked names.")
@options.output_format
def tags(
    under: str | None,
    block: tuple[str, ...],
    unblock: tuple[str, ...],
    blocked: bool,
    form: str,
    **filters: Any,
) -> None:
    """List what a site could publish about each file: every object's kind, and finer names that are sure.

    \b
      sightdb tags ~/Pictures/2024 --format csv
      sightdb tags --block "wine glass"
    """
    with sightdb.Library() as library:
        if block or unblock or blocked:
            library.unblock_tags(unblock)
            library.block_tags(block)
            return print_rows(form, ["blocked"], [[name] for name in library.blocked_tags()])
        found = library.tags(**filters | {"path": under or filters["path"]})
    rows = [
        (
            as_text(tag.path),
            tag.name,
            round(tag.confidence, 6),
            tag.seconds,
            tag.role,
            tag.class_name,
            tag.mid,
        )
        for tag in found
    ]
    print_rows(form, ["path", "tag", "confidence", "seconds", "role", "class", "mid"], rows)
    if not found:
        click.echo("No tags. Run `sightdb class add --vocabulary everyday`, then `sightdb index`.", err=True)
    return None
