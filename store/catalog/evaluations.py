"""Stores and reads the results of evaluating model versions on labelled datasets."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.postgresql import insert

from sightdb.detect.arrays import Ints
from sightdb.results import ClassScore
from sightdb.store.catalog.runs import settings_id
from sightdb.store.postgres.expressions import is_in
from sightdb.store.postgres.schema import class_ap, model_version, settings

_MIN_OBJECTS = 10


class EvalResult(NamedTuple):
    """One model version's score on one split of a dataset, with the settings that it was measured with."""

    dataset: str
    split: str
    pictures: int
    level: str
    settings: dict[str, Any]
    score: ClassScore


def record_evaluations(connection: Connection, results: Sequence[tuple[int, EvalResult]]) -> None:
    """Store (version id, result) pairs. Each replaces an earlier one with the same split and settings."""
    distinct = {json.dumps(result.settings): result.settings for _, result in results}
    ids = {key: settings_id(connection, choices) for key, choices in distinct.items()}
    rows = [
        {
            "model_version_id": version,
            "settings_id": ids[json.dumps(result.settings)],
            **dict(zip(EvalResult._fields[:-2], result, strict=False)),
            **vars(result.score),
        }
        for version, result in results
    ]
    # By the clock, so that two results of one transaction have an order.
    row = insert(class_ap).values(evaluated_at=func.clock_timestamp())
    latest = {column.name: column for column in row.excluded if not class_ap.c[column.name].primary_key}
    if rows:
        connection.execute(row.on_conflict_do_update(constraint=class_ap.primary_key, set_=latest), rows)


def evaluations_of(connection: Connection, versions: Sequence[int] | Ints) -> dict[int, list[EvalResult]]:
    """Return each version's results, oldest first, by version id."""
    score = class_ap.c[tuple(field.name for field in fields(ClassScore))]
    columns = *class_ap.c["model_version_id", *EvalResult._fields[:-2]], settings.c.choices, *score
    query = select(*columns).join(settings).where(is_in(class_ap.c.model_version_id, versions))
    found = defaultdict(list)
    for version, *row in connection.execute(query.order_by(class_ap.c.evaluated_at)):
        found[version].append(EvalResult._make([*row[: -len(score)], ClassScore(*row[-len(score) :])]))
    return found


def latest_curve(connection: Connection, class_id: int) -> tuple[list[float], int | None]:
    """Return the precisions of a class's latest evaluation, and its version. The active one comes first."""
    query = (
        select(class_ap.c.precisions, model_version.c.number).join(model_version).filter_by(class_id=class_id)
    )
    latest = query.order_by(model_version.c.active.desc(), class_ap.c.evaluated_at.desc()).limit(1)
    precisions, number = connection.execute(latest).first() or ([], None)
    return precisions, number


def confidences_for(
    connection: Connection, versions: Sequence[int] | Ints, precision: float
) -> list[float | None]:
    """Return the confidence at which each version last reached a precision, or None if it did not.

    With too few objects to tell, it is the precision itself, which calibration says is enough.
    """
    by_version, thresholds = evaluations_of(connection, versions), list[float | None]()
    for version in versions:
        scores = [result.score for result in by_version[version] if result.score.objects >= _MIN_OBJECTS]
        reached = scores[-1].at_precision(precision) if scores else (precision, 0)
        thresholds.append(reached[0] if reached else None)
    return thresholds
