"""The metadata that holds all tables, and the kinds of column that several of them have."""

from typing import Any

from sqlalchemy import CheckConstraint, Column, DateTime, ForeignKey, Identity, Integer, MetaData, Text, func

SCHEMA = "sightdb_store"

metadata = MetaData(SCHEMA)


def serial_key(kind: type[Integer] = Integer) -> Column[int]:
    """Return the primary key `id`, which counts up."""
    return Column("id", kind, Identity(), primary_key=True)


def required(name: str, *details: Any, **options: Any) -> Column[Any]:
    """Return a column that is never null."""
    return Column(name, *details, nullable=False, **options)


def owned_by(table: str, **options: Any) -> Column[Any]:
    """Return a foreign key to a table, whose rows take this table's with them when they go."""
    return required(f"{table}_id", ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)


def timestamp(name: str) -> Column[Any]:
    """Return a column whose default is the present time."""
    return required(name, DateTime(timezone=True), server_default=func.now())


def run_state_columns() -> list[Any]:
    """Return the columns that `catalog/runs.py` keeps for any run."""
    return [
        timestamp("started_at"),
        timestamp("seen_at"),
        Column("outcome", Text),
        Column("error", Text),
        CheckConstraint("outcome IN ('done', 'failed', 'interrupted')", "outcome_is_known"),
    ]


def mid_column(name: str, **options: Any) -> Column[Any]:
    """Return a column of entities' ids, which sort by their bytes."""
    return required(name, Text(collation="C"), **options)
