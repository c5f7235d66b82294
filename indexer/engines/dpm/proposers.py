"""Builds the proposers that the settings name, from the filter bank. A new proposer is added here."""

import logging
from collections.abc import Callable
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightdb.detect.arrays import Ints, Records
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.proposers.exact import ExactProposer
from sightdb.detect.dpm.proposers.interface import Proposer
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget
from sightdb.detect.dpm.proposers.sketch.proposer import SketchProposer, sketch_models
from sightdb.detect.dpm.proposers.sketch.templates import Templates
from sightdb.detect.dpm.proposers.wta.buckets import Buckets
from sightdb.detect.dpm.proposers.wta.proposer import PLACES, WtaProposer, hash_parts
from sightdb.detect.settings import Settings
from sightdb.store.bank import forests
from sightdb.store.bank.loading import DerivedTables, Segment, load_segments
from sightdb.store.catalog.classes import class_names
from sightdb.store.catalog.names import folded
from sightdb.store.postgres.database import Database

log = logging.getLogger(__name__)

Build = Callable[[Segment, float, Records], Proposer]
"""Takes a segment, a budget, and a CALIBRATION record for each of the segment's models."""


class LoadedModels(NamedTuple):
    """Part models, ready to be searched for."""

    proposers: list[Proposer]
    version_indices: Ints
    """For each of their models in turn, its index in `versions`, or -1.

    A segment has a proposer for each budget among its models, in which those of other budgets are -1.
    """
    versions: Records


def load_proposers(database: Database, versions: Records, settings: Settings) -> LoadedModels:
    """Load the models of VERSION records from the bank, with the proposer that the settings name."""
    derived, build = _KINDS[settings.proposer](database, versions, settings)
    budgets = np.full(len(versions), settings.budget) if settings.budget else versions["budget"]
    proposers, every_index = [], [np.empty(0, np.int64)]
    for segment in load_segments(database, versions, Models, derived):
        indices = segment.version_indices
        for budget in np.unique(budgets[indices[indices >= 0]]).tolist():
            proposers.append(build(segment, budget, versions[indices]))
            every_index.append(np.where(budgets[indices] == budget, indices, -1))
    return LoadedModels(proposers, np.concatenate(every_index), versions)


def _sketch_tables(models: Models) -> dict[str, NDArray[Any]]:
    templates, codes = sketch_models(models)
    return {**templates._asdict(), "terms": codes}


_SKETCH = DerivedTables("sketch", [*Templates._fields, "terms"], _sketch_tables)


def _sketch_proposer(segment: Segment, budget: float, calibration: Records) -> SketchProposer:
    *templates, codes = segment.tables[0]
    codes = codes.reshape(len(segment.models.components), 3, -1)
    return SketchProposer(
        segment.models, Templates.from_buffers(*templates), codes, CascadeBudget.of(budget), calibration
    )


def _wta(database: Database, versions: Records, settings: Settings) -> tuple[list[DerivedTables], Build]:
    def build(segment: Segment, budget: float, calibration: Records) -> Proposer:
        templates = _sketch_proposer(segment, budget, calibration).templates
        buckets = Buckets.from_buffers(*segment.tables[1])
        return WtaProposer(
            segment.models, templates, buckets, settings.wta, CascadeBudget.of(budget, PLACES), calibration
        )

    name = "-".join(map(str, ["wta", *vars(settings.wta).values()]))
    hashes = DerivedTables(name, Buckets._fields, lambda models: hash_parts(models, settings.wta)._asdict())
    return [_SKETCH, hashes], build


def _hough(database: Database, versions: Records, settings: Settings) -> tuple[list[DerivedTables], Build]:
    from sightdb.detect.dpm.proposers.hough.proposer import ForestVoter, HoughProposer

    known, forest = forests.load(database, settings.hough.forest)
    with database.transaction() as connection:
        names = class_names(connection, versions["class_id"])
    label_of = {folded(name): label for label, name in enumerate(known)}
    labels = [label_of.get(folded(names.get(class_id, "")), -1) for class_id in versions["class_id"].tolist()]
    if unknown := sorted({*map(folded, names.values())} - label_of.keys()):
        listed = shorten(", ".join(unknown[:99]), 200)
        log.warning("The forest does not know these classes, so `sketch` searches for them: %s", listed)
    voters = dict[float, ForestVoter]()

    def build(segment: Segment, budget: float, calibration: Records) -> Proposer:
        voter = voters.setdefault(budget, ForestVoter(forest, settings.hough.prune, budget))
        segment_labels = np.array([*labels, -1])[segment.version_indices]
        return HoughProposer(voter, segment_labels, _sketch_proposer(segment, budget, calibration))

    return [_SKETCH], build


_KINDS: dict[str, Callable[[Database, Records, Settings], tuple[list[DerivedTables], Build]]] = {
    "exact": lambda *_: ([], lambda segment, *_: ExactProposer(segment.models)),
    "sketch": lambda *_: ([_SKETCH], _sketch_proposer),
    "wta": _wta,
    "hough": _hough,
}
