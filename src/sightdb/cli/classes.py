"""`sightdb class ...`"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

import sightdb
from sightdb.cli import options
from sightdb.cli.output import print_json, print_rows, printable

_LISTED = ("name", "mid", "engine", "version", "components", "parts", "ap")


@click.group("class")
def group() -> None:
    """Import, list, show and remove classes."""


def _print_classes(form: str, classes: Sequence[sightdb.ClassInfo]) -> None:
    print_rows(form, _LISTED, [[getattr(info, column) for column in _LISTED] for info in classes])


@group.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option("--name", help="The class's name, if not the one in the file.")
@click.option("--replace", is_flag=True, help="Make a new version of a class that exists.")
@options.output_format
def import_(files: tuple[Path, ...], name: str | None, replace: bool, form: str) -> None:
    """Register voc-release5 star models (.mat), all or none.

    \b
      sightdb class import VOC2007/*_final.mat
      sightdb class import car_final.mat --name automobile
    """
    with sightdb.Library() as library:
        _print_classes(form, library.import_classes(files, name=name, replace=replace))


@group.command("list")
@options.output_format
def list_(form: str) -> None:
    """List the classes, each with its latest AP."""
    with sightdb.Library() as library:
        _print_classes(form, library.classes())


@group.command()
@click.argument("name")
@options.output_format
def show(name: str, form: str) -> None:
    """Show one class."""
    with sightdb.Library() as library:
        facts = asdict(library.classes(name)[0]) | {"detections": library.count_detections(name)}
    if form == "json":
        print_json(facts)
    elif form == "csv":
        print_rows(form, [*facts], [[*facts.values()]])
    else:
        print_rows(form, ["fact", "value"], [*facts.items()])


@group.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def remove(names: tuple[str, ...], yes: bool) -> None:
    """Delete classes, with their models and detections."""
    with sightdb.Library() as library:
        listed = ", ".join(info.name for info in library.classes(names))
        what = printable(f"{listed} and {library.count_detections(names):,} detections")
        if not yes:
            click.confirm(f"Remove {what}?", abort=True, err=True)
        library.remove_classes(names)
    click.echo(f"Removed {what}.", err=True)
