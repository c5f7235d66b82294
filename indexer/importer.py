"""Registers classes from model files."""

from collections.abc import Sequence
from pathlib import Path

from sightdb.detect import background
from sightdb.detect.quantise import quantise
from sightdb.errors import SightdbError
from sightdb.indexer.voc5 import read_model
from sightdb.results import ClassInfo
from sightdb.store import catalog
from sightdb.store.database import Database
from sightdb.text import as_text


def import_models(
    database: Database, paths: Sequence[Path], name: str | None, replace: bool
) -> list[ClassInfo]:
    """Register all of the files or none."""
    if not paths or (name is not None and len(paths) > 1):
        raise SightdbError("give one or more model files, and exactly one if you name the class")
    names, models = zip(*map(read_model, paths), strict=True)
    names = names if name is None else (name,)
    with database.transaction() as connection:
        catalog.check_names(connection, names, replace)  # Before the seconds that calibration takes.
    calibrations = background.calibrate(quantise(models))
    new = [
        catalog.NewModel(own_name, quantise([model]), calibration, background.METHOD, as_text(path.resolve()))
        for own_name, model, calibration, path in zip(names, models, calibrations, paths, strict=True)
    ]
    with database.transaction() as connection:
        catalog.register(connection, new, replace)
        return catalog.describe(connection, catalog.class_ids(connection, names))
