"""The settings that sweeps and evaluations ran with, and what sweeps left out."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, case, func, select, true

from sightdb.detect.calibration import HIGHEST_NEURAL_FLOOR
from sightdb.store.expressions import intern, is_in
from sightdb.store.schema import coverage, model_set, model_version, settings, sweep


def settings_id(connection: Connection, choices: Mapping[str, Any]) -> int:
    return intern(connection, settings, choices=choices)


def floor_above(connection: Connection, class_ids: Sequence[int], wanted: float) -> float:
    """The highest confidence above `wanted` below which some of the classes' rows were left out, or 0."""
    v = model_version.c
    in_use = select(coverage).join(model_set).where(coverage.c.settings_id == sweep.c.settings_id)
    is_neural = v.checkpoint_id.is_not(None)
    rate = case((is_neural, sweep.c.neural_false_alarms), else_=sweep.c.false_alarms)
    odds_against = func.exp(func.least(v.slope * func.ln(rate) - v.log_odds, 80))
    highest_default = case((is_neural, HIGHEST_NEURAL_FLOOR), else_=1)
    floor = func.coalesce(sweep.c.floor, func.least(1 / (1 + odds_against), highest_default))
    query = select(func.max(floor)).select_from(sweep.join(model_version, true()))
    query = query.where(is_in(v.class_id, class_ids), v.active, floor > func.float4(wanted))
    highest: float | None = connection.scalar(
        query.where(in_use.where(model_set.c.versions.contains(v.id)).exists())
    )
    return highest or 0
