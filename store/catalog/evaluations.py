"""How well model versions did on labelled pictures."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.postgresql import insert

from sightdb.detect.arrays import Array
from sightdb.results import ClassScore
from sightdb.store.catalog.runs import settings_id
from sightdb.store.postgres.expressions import is_in
from sightdb.store.postgres.schema import class_ap, settings

_FEWEST_OBJECTS = 10


class EvalResult(NamedTuple):
    dataset: str
    split: str
    pictures: int
    level: str
    settings: dict[str, Any]
    score: ClassScore


def record_evaluations(connection: Connection, grades: Sequence[tuple[int, EvalResult]]) -> None:
    """Store each version's grade, in place of an earlier one on the same split with the same settings."""
    distinct = {json.dumps(grade.settings): grade.settings for _, grade in grades}
    ids = {key: settings_id(connection, choices) for key, choices in distinct.items()}
    rows = [
        {
            "model_version_id": version,
            "settings_id": ids[json.dumps(grade.settings)],
            **dict(zip(EvalResult._fields[:-2], grade, strict=False)),
            **vars(grade.score),
        }
        for version, grade in grades
    ]
    # By the clock, so that two grades of one transaction have an order.
    row = insert(class_ap).values(evaluated_at=func.clock_timestamp())
    latest = {column.name: column for column in row.excluded if not class_ap.c[column.name].primary_key}
    if rows:
        connection.execute(row.on_conflict_do_update(constraint=class_ap.primary_key, set_=latest), rows)


def evaluations_of(connection: Connection, versions: Sequence[int] | Array) -> dict[int, list[EvalResult]]:
    """Each version's, oldest first."""
    score = class_ap.c[tuple(field.name for field in fields(ClassScore))]
    query = select(
        *class_ap.c["model_version_id", *EvalResult._fields[:-2]], settings.c.choices, *score
    ).join(settings)
    found = defaultdict(list)
    for version, *row in connection.execute(
        query.where(is_in(class_ap.c.model_version_id, versions)).order_by(class_ap.c.evaluated_at)
    ):
        found[version].append(EvalResult._make([*row[: -len(score)], ClassScore(*row[-len(score) :])]))
    return found


def confidences_for(
    connection: Connection, versions: Sequence[int] | Array, precision: float
) -> list[float | None]:
    """The confidence from which each version met a precision when last evaluated, or None if it never did.

    With too few objects to tell, it is the precision itself, which calibration says is enough.
    """
    graded, wanted = evaluations_of(connection, versions), list[float | None]()
    for version in versions:
        scores = [grade.score for grade in graded[version] if grade.score.objects >= _FEWEST_OBJECTS]
        reached = scores[-1].at_precision(precision) if scores else (precision, 0)
        wanted.append(reached[0] if reached else None)
    return wanted
