"""The `sightdb entities` commands, which load and look up entities."""

from dataclasses import asdict
from textwrap import shorten

import click

import sightdb
from sightdb.cli import options
from sightdb.cli.output import print_facts, print_json, print_rows
from sightdb.cli.progress import progress_bar
from sightdb.text import as_text


@click.group("entities")
def group() -> None:
    """Load and look up the entities of Freebase and WordNet."""


@group.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--language", default="en", metavar="CODE", help="The language to read from an RDF dump.")
@options.output_format
def load(files: tuple[str, ...], language: str, form: str) -> None:
    """Read WordNet, the Freebase RDF dump, Open Images' lists and hierarchy, or FB15k's names and types.

    \b
      sightdb entities load class-descriptions-boxable.csv bbox_labels_600_hierarchy.json
      sightdb entities load /usr/share/wordnet
    """
    with sightdb.Library() as library, progress_bar("Loading", "MB") as progress:
        rows = [
            (as_text(file), library.load_entities(file, language=language, progress=progress))
            for file in files
        ]
    print_rows(form, ["file", "facts"], rows)


@group.command()
@click.argument("words", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, 10**6), default=20, metavar="N", help="List at most N.")
@options.output_format
def find(words: tuple[str, ...], limit: int, form: str) -> None:
    """Find entities by the words of a name or an alias.

    \b
      sightdb entities find rubber duck
    """
    with sightdb.Library() as library:
        found = library.find_entities(" ".join(words), limit=limit)
    if form == "json":
        return print_json([*map(asdict, found)])
    rows = [
        (entity.mid, entity.name, entity.notable_type, entity.classes, shorten(entity.description or "", 60))
        for entity in found
    ]
    return print_rows(form, ["mid", "name", "notable_type", "classes", "description"], rows)


@group.command()
@click.argument("entity")
@options.output_format
def show(entity: str, form: str) -> None:
    """Show the entity with this MID or name."""
    with sightdb.Library() as library:
        print_facts(form, asdict(library.entity(entity)))
