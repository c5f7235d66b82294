"""The filter bank: models, sketches and hash buckets in LMDB, read in place and shared by processes.

It is a cache of Postgres, in immutable segments. The group `<segment>` holds the arrays of `Models` and
`members`, the id and fingerprint of each model version. `<segment>/sketch` holds those of `Templates` and
`terms`, and `<segment>/wta-K-W-M-E` those of `Buckets`.
"""

import logging
from pathlib import Path
from typing import NamedTuple

import lmdb
import numpy as np

from sightdb.detect import wta
from sightdb.detect.buckets import Buckets
from sightdb.detect.exact import ExactProposer
from sightdb.detect.geometry import Array
from sightdb.detect.peaks import Funnel
from sightdb.detect.proposer import Proposer
from sightdb.detect.settings import Settings
from sightdb.detect.sketch import SketchProposer, sketch_models
from sightdb.detect.templates import Templates
from sightdb.errors import SightdbError
from sightdb.store.database import Database
from sightdb.store.mapped import Environment, Transaction, environment
from sightdb.store.segments import add_segments, holds, models_of, needed

log = logging.getLogger(__name__)

FORMAT = 3
"""Part of the folder's name. Raise it when an array's layout, the hash or the shipped statistics change."""

_SKETCH = "sketch"
_ANNOUNCED_SEGMENTS = 3


class Snapshot(NamedTuple):
    """Later changes to the bank do not affect it."""

    proposers: list[Proposer]
    pinned: Array
    """For each of their models in turn, its index among the versions asked for, or -1.

    A segment has a proposer for each budget among its models, in which those of other budgets are -1.
    """
    budgets: list[float]
    """Of each proposer."""


def folder_of(database: Database) -> Path:
    """Two stores with one bank would keep dropping each other's segments."""
    return database.home / f"bank-{FORMAT}-{database.identity()[:8]}"


def snapshot(database: Database, versions: Array, settings: Settings) -> Snapshot:
    """Proposers for `versions`, which are sorted by id, and are all of one checkpoint or of none.

    What the bank lacks is built from Postgres first. Finished segments stay if that is interrupted.
    """
    folder, obtainable = folder_of(database), versions
    try:
        bank = environment(folder)
        # It can take more rounds: another writer may merge segments, or drop a retired version, meanwhile.
        while not holds(reader := bank.read(), obtainable) or _lacking(reader, versions, settings):
            del reader  # It would keep the pages that are freed now from being used again.
            obtainable = obtainable[~np.isin(obtainable["id"], add_segments(bank, database, obtainable))]
            _add_tables(bank, versions, settings)
        budgets = np.full(len(versions), settings.budget) if settings.budget else versions["budget"]
        shares = [
            (segment, budget, np.where(budgets[index] == budget, index, -1))
            for segment, index in needed(reader, versions).items()
            for budget in np.unique(budgets[index[index >= 0]]).tolist()
        ]
        proposers = [_proposer(reader, segment, settings, budget) for segment, budget, _ in shares]
    except lmdb.Error as error:
        remedy = "see that its disk has room, and `sightdb check` will rebuild it"
        raise SightdbError(f"the filter bank in {folder} failed: {error}; {remedy}") from error
    pinned = np.concatenate([np.empty(0, np.int64), *(index for _, _, index in shares)])
    return Snapshot(proposers, pinned, [budget for _, budget, _ in shares])


def _kinds(settings: Settings) -> list[str]:
    """The groups of tables that a segment needs."""
    hashed = "-".join(map(str, ["wta", *vars(settings.wta).values()]))
    return {"exact": [], "sketch": [_SKETCH], "wta": [_SKETCH, hashed]}[settings.proposer]


def _proposer(bank: Transaction, segment: str, settings: Settings, budget: float) -> Proposer:
    models = models_of(bank, segment)
    groups = [f"{segment}/{kind}" for kind in _kinds(settings)]
    if settings.proposer == "exact":
        return ExactProposer(models)
    *buffers, terms = bank.get(groups[0], [*Templates._fields, "terms"])
    templates = Templates.from_buffers(*buffers)
    if settings.proposer == "sketch":
        return SketchProposer(
            models, templates, terms.reshape(len(models.components), 3, -1), Funnel.of(budget)
        )
    buckets = Buckets.from_buffers(*bank.get(groups[1], Buckets._fields))
    return wta.WtaProposer(models, templates, buckets, settings.wta, Funnel.of(budget, wta.PLACES))


def _lacking(bank: Transaction, versions: Array, settings: Settings) -> list[tuple[str, str]]:
    """Each segment and kind of table that is yet to be built."""
    return [
        (own, kind) for own in needed(bank, versions) for kind in _kinds(settings) if _lacks(bank, own, kind)
    ]


def _lacks(bank: Transaction, segment: str, kind: str) -> bool:
    return bank.has(segment) and not bank.has(f"{segment}/{kind}")


def _add_tables(bank: Environment, versions: Array, settings: Settings) -> None:
    """They are computed outside the writer's lock, so that adding one class never waits for a rebuild."""
    lacking = _lacking(bank.read(), versions, settings)
    if len(lacking) >= _ANNOUNCED_SEGMENTS:
        log.info("Building the filter bank, at about a second for 1,000 components; later runs reuse it.")
    for segment, kind in lacking:
        if not _lacks(reader := bank.read(), segment, kind):  # Another process was quicker.
            continue
        if kind == _SKETCH:
            templates, terms = sketch_models(models_of(reader, segment))
            tables = {**templates._asdict(), "terms": terms}
        else:
            tables = wta.hash_parts(models_of(reader, segment), settings.wta)._asdict()
        with bank.write() as writer:
            if _lacks(writer, segment, kind):
                writer.put(f"{segment}/{kind}", tables)
