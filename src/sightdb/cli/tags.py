"""The command `tags`."""

from typing import Any

import click

import sightdb
from sightdb.cli import options
from sightdb.cli.output import print_rows
from sightdb.text import as_text

_Table = tuple[list[str], list[tuple[Any, ...]]]


@click.command()
@click.argument("under", metavar="[PATH]", required=False)
@options.file_filters
@click.option("--common", is_flag=True, help="List the whole library's commonest tags.")
@click.option("--block", metavar="NAME", multiple=True, help="From now on, never publish this name.")
@click.option("--unblock", metavar="NAME", multiple=True, help="Publish it again.")
@click.option("--blocked", is_flag=True, help="List the blocked names.")
@options.output_format
def tags(
    under: str | None,
    common: bool,
    block: tuple[str, ...],
    unblock: tuple[str, ...],
    blocked: bool,
    form: str,
    **filters: Any,
) -> None:
    """List what a site could publish about each file: every object's kind, and finer names that are sure.

    \b
      sightdb tags ~/Pictures/2024 --format csv
      sightdb tags --common
      sightdb tags --block "wine glass"
    """
    if common and (under or any(filters.values())):
        raise click.UsageError("--common describes the whole library, and takes no PATH or filter")
    with sightdb.Library() as library:
        if block or unblock or blocked:
            library.unblock_tags(unblock)
            library.block_tags(block)
            return print_rows(form, ["blocked"], [[name] for name in library.blocked_tags()])
        if common:
            columns, rows = _common_table(library.common_tags())
        else:
            columns, rows = _file_table(library.tags(**filters | {"path": under or filters["path"]}))
    print_rows(form, columns, rows)
    if not rows:
        click.echo("No tags. Run `sightdb class add --vocabulary everyday`, then `sightdb index`.", err=True)
    return None


def _file_table(found: list[sightdb.Tag]) -> _Table:
    return ["path", "tag", "confidence", "seconds", "role", "class", "mid"], [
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


def _common_table(found: list[sightdb.TagCount]) -> _Table:
    return ["tag", "files", "is_estimate", "class", "path", "time_s"], [
        (tag.name, tag.files, tag.is_estimate, tag.class_name, as_text(tag.path), tag.time_s) for tag in found
    ]
