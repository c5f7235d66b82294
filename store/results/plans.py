"""Stores each file's plan: the options of `index` that it remembers, so that later sweeps reuse them.

A plan is stored as JSON: `{"sampling": {...}, "options": {...}, "exceptions": [[classes, {...}], ...]}`. Each
inner object holds only the fields that differ from their defaults, and `classes` is an int4multirange of ids.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from sightdb.detect.arrays import Bools, Ints
from sightdb.detect.settings import Settings
from sightdb.requests import Sampling
from sightdb.store.postgres.expressions import intern
from sightdb.store.postgres.schema import plan
from sightdb.store.results.coverage import as_ranges, within

Options = Mapping[str, Any]
"""Some fields of `Settings`, with dictionaries in place of dataclasses, and perhaps `min_confidence`."""

_NONE: Options = {}
_DEFAULTS = asdict(Settings()) | asdict(Sampling()) | {"min_confidence": None}


class PlanChange(NamedTuple):
    """The options that one sweep was given."""

    sampling: Options = _NONE
    options: Options = _NONE
    class_ids: Sequence[int] | None = None
    """The classes that `options` are for, if not all."""
    reset: bool = False
    """Whether what is not given returns to its default."""


class Plan(NamedTuple):
    """How the bytes of one file are swept."""

    sampling: Options = _NONE
    options: Options = _NONE
    exceptions: Sequence[tuple[str, Options]] = ()
    """Disjoint sets of classes, each with the options that it has in place of `options`."""

    def changed(self, change: PlanChange) -> Plan:
        """Return the plan that a file has after a sweep with these options."""

        def updated(old: Options, new: Options = change.options, reset: bool = change.reset) -> Options:
            merged = dict(new) if reset else {**old, **new}
            if merged.get("search") != "wta":  # Equal work must have equal options.
                merged.pop("wta", None)
            if merged.get("search") != "hough":
                merged.pop("hough", None)
            return {name: value for name, value in merged.items() if value != _DEFAULTS[name]}

        is_for_all = change.class_ids is None
        sampling = updated(self.sampling, change.sampling, change.reset and is_for_all)
        options = updated(self.options) if is_for_all else self.options
        named = np.array(change.class_ids or [], np.int64)
        known = np.unique(np.concatenate([named, *(_ids(ranges) for ranges, _ in self.exceptions)]))
        groups = dict[str, Bools]()
        for members, old in self.groups(known):
            is_changed = np.isin(known, named) | is_for_all
            for chosen, new in ((members & is_changed, updated(old)), (members & ~is_changed, old)):
                if chosen.any() and new != options:
                    key = json.dumps(new, sort_keys=True)
                    groups[key] = groups.get(key, chosen) | chosen
        exceptions = [(as_ranges(known[members]), json.loads(key)) for key, members in sorted(groups.items())]
        return Plan(sampling, options, (*exceptions,))

    def groups(self, class_ids: Ints) -> Iterator[tuple[Bools, Options]]:
        """Yield (a mask over `class_ids`, their options) for each set of options that any of them has."""
        masks = [within(class_ids, ranges) for ranges, _ in self.exceptions]
        rest = ~np.any([np.zeros(len(class_ids), bool), *masks], axis=0)
        pairs = zip([rest, *masks], [self.options, *(options for _, options in self.exceptions)], strict=True)
        return ((mask, options) for mask, options in pairs if mask.any())


def _ids(ranges: str) -> Ints:
    end = int(ranges.rstrip(")}").rpartition(",")[2])
    return np.flatnonzero(within(np.arange(end), ranges))


def save(connection: Connection, new_plan: Plan) -> int | None:
    """Return the id of a plan, which is added if need be. The default plan has none."""
    if not any(new_plan):
        return None
    text = json.dumps(new_plan._asdict(), sort_keys=True)
    return intern(connection, plan, digest=hashlib.sha256(text.encode()).digest(), choices=json.loads(text))


def load(connection: Connection, plan_id: int | None) -> Plan:
    """Return the plan with this id, or the default plan for None."""
    if plan_id is None:
        return Plan()
    stored = connection.execute(select(plan.c.choices).where(plan.c.id == plan_id)).scalar_one()
    return Plan(stored["sampling"], stored["options"], (*map(tuple, stored["exceptions"]),))
