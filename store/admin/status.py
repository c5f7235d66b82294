"""A summary of what the database holds."""

from dataclasses import fields

from sqlalchemy import Connection, text

from sightdb.results import CollectionStatus, Failure, Status, SweepStatus
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import kept_windows

_MOST_COUNTED = 1_000_000
_ESTIMATES = text(f"""
    SELECT (SELECT reltuples::bigint FROM pg_class WHERE oid = '{SCHEMA}.file_frame'::regclass),
           (SELECT reltuples::bigint FROM pg_class WHERE oid = '{SCHEMA}.detection'::regclass)
""")
_TOTALS = text("SELECT (SELECT count(*) FROM public.frames), (SELECT count(*) FROM public.detections)")
_COLLECTIONS = text(f"""
    SELECT k.name, own.indexed, own.failed, own.missing FROM {SCHEMA}.collection k JOIN (
        SELECT collection_id AS id, count(*) FILTER (WHERE NOT missing AND error IS NULL) AS indexed,
               count(error) FILTER (WHERE NOT missing) AS failed, count(*) FILTER (WHERE missing) AS missing
        FROM {SCHEMA}.file GROUP BY 1
    ) own USING (id) ORDER BY 1
""")
_SWEEPS = text(f"""
    SELECT {", ".join(field.name for field in fields(SweepStatus))}
    FROM public.sweeps ORDER BY 1 DESC LIMIT :most
""")
_FAILURES = text(f"""
    SELECT path, error FROM {SCHEMA}.file WHERE error IS NOT NULL AND NOT missing
    ORDER BY indexed_at DESC LIMIT :most
""")


def summarise(connection: Connection, home: str, database: str, latest: int) -> Status:
    frames, detections = connection.execute(_ESTIMATES).one()
    if not (is_estimate := max(frames, detections) > _MOST_COUNTED):
        frames, detections = connection.execute(_TOTALS).one()
    return Status(
        home,
        database,
        connection.execute(text(f"SELECT count(*) FROM {SCHEMA}.class")).scalar_one(),
        frames,
        detections,
        is_estimate,
        kept_windows.usage(connection),
        [CollectionStatus(*row) for row in connection.execute(_COLLECTIONS)],
        [SweepStatus(*row) for row in connection.execute(_SWEEPS, {"most": latest})],
        [Failure(*row) for row in connection.execute(_FAILURES, {"most": latest})],
    )
