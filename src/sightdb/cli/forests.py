"""The `sightdb forest` commands, which train and show the Hough forest."""

from dataclasses import asdict
from typing import Any

import click

import sightdb
from sightdb.cli import options
from sightdb.cli.output import print_json, print_rows, printable
from sightdb.cli.progress import progress_bar

_DEFAULT = sightdb.ForestRecipe()


@click.group("forest")
def group() -> None:
    """Grow and show the Hough forest that --search hough uses."""


@group.command()
@click.argument("dataset")
@options.training_split
@options.images
@options.classes
@click.option("--trees", default=_DEFAULT.trees, metavar="N", help="Search time grows with them.")
@click.option(
    "--class-measure",
    type=click.Choice([4, 7, 9]),
    default=_DEFAULT.class_measure,
    help="The class impurity measure, by its equation number in Razavi et al. 2011.",
)
@click.option(
    "--location-measure",
    type=click.Choice([5, 6]),
    default=_DEFAULT.location_measure,
    help="The location impurity measure, by its equation number there.",
)
@click.option("--seed", default=_DEFAULT.seed, metavar="N", help="The random seed.")
@options.workers
@options.output_format
def train(dataset: str, form: str, **choices: Any) -> None:
    """Grow one forest for all labels of a dataset with boxes, in place of any earlier one.

    \b
      sightdb forest train VOCdevkit/VOC2007
    """
    recipe = options.gather(sightdb.ForestRecipe, choices)
    with sightdb.Library() as library, progress_bar("Growing", "trees") as progress:
        _print_taxonomy(form, library.train_forest(dataset, recipe=recipe, progress=progress, **choices))


@group.command()
@options.picture_file("--draw", "Draw the dendrogram and the sharing matrices.")
@options.output_format
def show(save_picture: options.SavePicture, form: str) -> None:
    """Print the taxonomy: which classes share their patches' appearance."""
    with sightdb.Library() as library:
        forest = library.forest()
    if save_picture:
        save_picture(sightdb.plot_forest(forest))
    _print_taxonomy(form, forest)


def _print_taxonomy(form: str, forest: sightdb.ForestInfo) -> None:
    names = dict(enumerate(forest.classes))
    if form == "json":
        print_json(asdict(forest))
    elif form == "csv":
        rows = [
            (node, forest.parents[node], names.get(node), forest.linkages[node]) for node, _ in forest.walk()
        ]
        print_rows(form, ["node", "parent", "class", "linkage"], rows)
    else:
        for node, depth in forest.walk():
            click.echo("  " * depth + printable(names.get(node) or f"+ {forest.linkages[node]:.3f}"))
