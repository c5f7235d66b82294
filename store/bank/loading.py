"""Loads models from the filter bank, first building from Postgres whatever it lacks.

The bank holds immutable segments. The group `<segment>` has the arrays of its engine's model type, and
`members`, the id and fingerprint of each version. `<segment>/<name>` has one set of `DerivedTables`.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import lmdb
import numpy as np
from numpy.typing import NDArray

from sightdb.detect.arrays import Records, UInt8s
from sightdb.detect.interface import ModelType
from sightdb.errors import SightdbError
from sightdb.store.bank.environment import Environment, Transaction, environment
from sightdb.store.bank.segments import add_segments, holds_all, models_of, segments_for
from sightdb.store.postgres.database import Database

log = logging.getLogger(__name__)

FORMAT = 5
"""Part of the folder's name. Raise it when an array's layout, the hash or the shipped statistics change."""

_ANNOUNCED_SEGMENTS = 3


class DerivedTables(NamedTuple):
    """Tables that a proposer computes from a segment's models, and that the bank keeps beside them."""

    name: str
    fields: Sequence[str]
    build: Callable[[Any], Mapping[str, NDArray[Any]]]


class Segment(NamedTuple):
    """A batch of models that is mapped from the bank. Later changes to the bank do not affect it."""

    models: Any
    version_indices: NDArray[np.int64]
    """For each model, its index among the versions that were asked for, or -1."""
    tables: list[list[UInt8s]]
    """The bytes of the fields of each `DerivedTables`."""


def folder_of(database: Database) -> Path:
    """Return a store's own bank folder. Two stores with one bank would drop each other's segments."""
    return database.home / f"bank-{FORMAT}-{database.identity()[:8]}"


def load_segments(
    database: Database, versions: Records, model_type: ModelType, derived: Sequence[DerivedTables] = ()
) -> list[Segment]:
    """Return the segments that hold `versions`: VERSION records of one engine and checkpoint, sorted by id.

    What the bank lacks is built from Postgres first. Finished segments stay if that is interrupted.
    """
    folder, available = folder_of(database), versions
    try:
        bank = environment(folder)
        # It can take more rounds: another writer may merge segments, or drop a retired version, meanwhile.
        while True:
            reader = bank.read()
            if holds_all(reader, available) and not _missing_tables(reader, versions, derived):
                break
            del reader  # It would keep the pages that are freed now from being used again.
            deleted_ids = add_segments(bank, database, available, model_type)
            available = available[~np.isin(available["id"], deleted_ids)]
            _add_tables(bank, _missing_tables(bank.read(), versions, derived), model_type)
        segments = []
        for segment, indices in segments_for(reader, versions).items():
            tables = [reader.get(f"{segment}/{kind.name}", kind.fields) for kind in derived]
            segments.append(Segment(models_of(reader, segment, model_type), indices, tables))
        return segments
    except lmdb.Error as error:
        remedy = "see that its disk has room, and `sightdb check` will rebuild it"
        raise SightdbError(f"the filter bank in {folder} failed: {error}; {remedy}") from error


def _missing_tables(
    bank: Transaction, versions: Records, derived: Sequence[DerivedTables]
) -> list[tuple[str, DerivedTables]]:
    pairs = ((segment, tables) for segment in segments_for(bank, versions) for tables in derived)
    return [pair for pair in pairs if _is_missing(bank, *pair)]


def _is_missing(bank: Transaction, segment: str, tables: DerivedTables) -> bool:
    return bank.has(segment) and not bank.has(f"{segment}/{tables.name}")


def _add_tables(bank: Environment, missing: list[tuple[str, DerivedTables]], model_type: ModelType) -> None:
    """Build derived tables outside the writer's lock, so that adding a class never waits for a rebuild."""
    if len(missing) >= _ANNOUNCED_SEGMENTS:
        log.info("Building the filter bank, at about a second for 1,000 components; later runs reuse it.")
    for segment, tables in missing:
        if _is_missing(reader := bank.read(), segment, tables):  # Unless another process was quicker.
            arrays = tables.build(models_of(reader, segment, model_type))
            with bank.write() as writer:
                if _is_missing(writer, segment, tables):
                    writer.put(f"{segment}/{tables.name}", arrays)
