"""Registers classes from packs and model files."""

import logging
from collections.abc import Sequence
from pathlib import Path

from sightdb.errors import SightdbError
from sightdb.indexer.formats import packs
from sightdb.indexer.formats.voc5 import read_class
from sightdb.indexer.training_runs.links import link_by_name
from sightdb.result_lists import Results
from sightdb.results import ClassInfo
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import registry
from sightdb.store.postgres.database import Database

log = logging.getLogger(__name__)

_MAX_WARNINGS = 10


def read_models(paths: Sequence[Path]) -> list[registry.NewModel]:
    """Return the classes of some packs and model files."""
    models = []
    for path in paths:
        models += packs.read_pack(path) if packs.is_pack(path) else [read_class(path)]
    return models


def import_models(
    database: Database, paths: Sequence[Path], name: str | None, replace: bool
) -> Results[ClassInfo]:
    """Register the classes of all the files, or none if one fails, and return them."""
    models = read_models(paths)
    if not models or (name is not None and len(models) > 1):
        raise SightdbError("give one or more classes to import, and exactly one if you name it")
    models = models if name is None else [models[0]._replace(name=name, tag=None)]
    with database.transaction() as connection:
        mids = link_by_name(connection, [new.name for new in models if not new.mid])
        models = [new._replace(mid=new.mid or mids.get(new.name)) for new in models]
        registry.register(connection, models, replace)
        registered = catalog.describe(connection, catalog.class_ids(connection, [new.name for new in models]))
    warn_of_flags(registered)
    return registered


def warn_of_flags(classes: Sequence[ClassInfo]) -> None:
    """Log the problems that calibration found with the first few of these classes."""
    flagged = [info for info in classes if info.flag]
    for info in flagged[:_MAX_WARNINGS]:
        log.warning("The class %r %s", info.name, info.flag)
    if flagged[_MAX_WARNINGS:]:
        log.warning("%d more are flagged; `sightdb class list` shows them.", len(flagged[_MAX_WARNINGS:]))
