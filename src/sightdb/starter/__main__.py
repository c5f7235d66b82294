"""Rebuilds what the package ships, from the trainval split of PASCAL VOC2007."""

import os
from pathlib import Path

import click
import numpy as np

from sightdb import STARTER_PACK, Library, Recipe, Settings
from sightdb.cli.progress import progress_bar
from sightdb.detect.dpm import statistics
from sightdb.detect.dpm.training.fit_statistics import fit_statistics
from sightdb.indexer.datasets import read_dataset
from sightdb.indexer.media.pictures import read_picture

MIDS = {
    "aeroplane": "/m/0cmf2", "bicycle": "/m/0199g", "bird": "/m/015p6", "boat": "/m/019jd",
    "bottle": "/m/04dr76w", "bus": "/m/01bjv", "car": "/m/0k4j", "cat": "/m/01yrx", "chair": "/m/01mzpv",
    "cow": "/m/01xq0k1", "diningtable": "/m/0h8n5zk", "dog": "/m/0bt9lr", "horse": "/m/03k3r",
    "motorbike": "/m/04_sv", "person": "/m/01g317", "pottedplant": "/m/03fp41", "sheep": "/m/07bgp",
    "sofa": "/m/02crq1", "train": "/m/07jdr", "tvmonitor": "/m/07c52",
}  # fmt: skip
"""The nearest of Open Images' boxable classes."""

_SAMPLE_STEP = 10


@click.command()
@click.argument("voc", type=Path)
@click.option("--statistics", "only_statistics", is_flag=True, help="Fit the background statistics instead.")
def rebuild(voc: Path, only_statistics: bool) -> None:
    """Train the starter pack on VOC's trainval, in the store SIGHTDB_HOME. Run it again to resume."""
    if only_statistics:
        sample = read_dataset(voc, "trainval", ()).pictures[::_SAMPLE_STEP]
        fitted = fit_statistics(read_picture(entry.path, Settings().max_pixels).pixels for entry in sample)
        arrays = {name: array.astype(np.float32) for name, array in fitted._asdict().items()}
        np.savez_compressed(statistics.PATH, **arrays)
        return
    if not os.environ.get("SIGHTDB_HOME") or os.environ.get("SIGHTDB_DATABASE_URL"):
        raise click.UsageError(
            "this replaces classes, so set SIGHTDB_HOME to a scratch folder, and no database URL"
        )
    with Library() as library, progress_bar("Training", "steps") as progress:
        recipe = Recipe("full", prior="dataset")  # These are everyday photos.
        library.train(voc, split="trainval", classes=[*MIDS], recipe=recipe, replace=True, progress=progress)
        for name, mid in MIDS.items():
            library.link_class(name, mid)
        library.export_classes(STARTER_PACK, [*MIDS], replace=True)


if __name__ == "__main__":
    rebuild()
