"""Gives engines their models from the filter bank, and first builds what the bank lacks.

The bank holds immutable segments. The group `<segment>` has the arrays of its engine's model type, and
`members`, the id and fingerprint of each version. `<segment>/<name>` has the tables of one `DerivedTables`.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import lmdb
import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.interface import ModelType
from sightdb.errors import SightdbError
from sightdb.store.bank.environment import Environment, Transaction, environment
from sightdb.store.bank.segments import add_segments, holds_all, models_of, segments_for
from sightdb.store.postgres.database import Database

log = logging.getLogger(__name__)

FORMAT = 3
"""Part of the folder's name. Raise it when an array's layout, the hash or the shipped statistics change."""

_ANNOUNCED_SEGMENTS = 3


class DerivedTables(NamedTuple):
    """Tables that a proposer computes from a segment's models, and that the bank keeps beside them."""

    name: str
    fields: Sequence[str]
    build: Callable[[Any], Mapping[str, Array]]


class Segment(NamedTuple):
    """Its arrays are mapped from the bank, and later changes to the bank do not affect them."""

    models: Any
    version_indices: Array
    """For each model, its index among the versions that were asked for, or -1."""
    tables: list[list[Array]]
    """The bytes of the fields of each `DerivedTables`."""


def folder_of(database: Database) -> Path:
    """Two stores with one bank would keep dropping each other's segments."""
    return database.home / f"bank-{FORMAT}-{database.identity()[:8]}"


def load_segments(
    database: Database, versions: Array, model_type: ModelType, derived: Sequence[DerivedTables] = ()
) -> list[Segment]:
    """Return the segments that hold `versions`, which are sorted by id and of one engine and checkpoint.

    What the bank lacks is built from Postgres first. Finished segments stay if that is interrupted.
    """
    folder, obtainable = folder_of(database), versions
    try:
        bank = environment(folder)
        # It can take more rounds: another writer may merge segments, or drop a retired version, meanwhile.
        while not holds_all(reader := bank.read(), obtainable) or _lacking(reader, versions, derived):
            del reader  # It would keep the pages that are freed now from being used again.
            lost = add_segments(bank, database, obtainable, model_type)
            obtainable = obtainable[~np.isin(obtainable["id"], lost)]
            _add_tables(bank, _lacking(bank.read(), versions, derived), model_type)
        return [
            Segment(
                models_of(reader, segment, model_type),
                indices,
                [reader.get(f"{segment}/{tables.name}", tables.fields) for tables in derived],
            )
            for segment, indices in segments_for(reader, versions).items()
        ]
    except lmdb.Error as error:
        remedy = "see that its disk has room, and `sightdb check` will rebuild it"
        raise SightdbError(f"the filter bank in {folder} failed: {error}; {remedy}") from error


def _lacking(
    bank: Transaction, versions: Array, derived: Sequence[DerivedTables]
) -> list[tuple[str, DerivedTables]]:
    pairs = ((segment, tables) for segment in segments_for(bank, versions) for tables in derived)
    return [pair for pair in pairs if _lacks(bank, *pair)]


def _lacks(bank: Transaction, segment: str, tables: DerivedTables) -> bool:
    return bank.has(segment) and not bank.has(f"{segment}/{tables.name}")


def _add_tables(bank: Environment, lacking: list[tuple[str, DerivedTables]], model_type: ModelType) -> None:
    """They are computed outside the writer's lock, so that adding one class never waits for a rebuild."""
    if len(lacking) >= _ANNOUNCED_SEGMENTS:
        log.info("Building the filter bank, at about a second for 1,000 components; later runs reuse it.")
    for segment, tables in lacking:
        if _lacks(reader := bank.read(), segment, tables):  # Unless another process was quicker.
            arrays = tables.build(models_of(reader, segment, model_type))
            with bank.write() as writer:
                if _lacks(writer, segment, tables):
                    writer.put(f"{segment}/{tables.name}", arrays)
