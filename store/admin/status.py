"""Summarises what the database holds, for `sightdb status`."""

from dataclasses import fields
from itertools import starmap

from sqlalchemy import Connection, text

from sightdb.result_lists import Results
from sightdb.results import CollectionStatus, Failure, Status, SweepStatus
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import kept_windows

_MAX_EXACT_COUNT = 1_000_000
_ESTIMATES = text(f"""
    SELECT (SELECT reltuples::bigint FROM pg_class WHERE oid = '{SCHEMA}.file_frame'::regclass),
           (SELECT reltuples::bigint FROM pg_class WHERE oid = '{SCHEMA}.detection'::regclass)
""")
_TOTALS = text("SELECT (SELECT count(*) FROM public.frames), (SELECT count(*) FROM public.detections)")
_COLLECTIONS = text(f"""
    SELECT k.name, counts.indexed, counts.failed, counts.missing FROM {SCHEMA}.collection k JOIN (
        SELECT collection_id AS id, count(*) FILTER (WHERE NOT missing AND error IS NULL) AS indexed,
               count(error) FILTER (WHERE NOT missing) AS failed, count(*) FILTER (WHERE missing) AS missing
        FROM {SCHEMA}.file GROUP BY 1
    ) counts USING (id) ORDER BY 1
""")
_SWEEPS = text(f"""
    SELECT {", ".join(field.name for field in fields(SweepStatus))}
    FROM public.sweeps ORDER BY 1 DESC LIMIT :limit
""")
_FAILED = f"FROM {SCHEMA}.file WHERE error IS NOT NULL AND NOT missing"
_FAILURES = text(f"SELECT path, error {_FAILED} ORDER BY indexed_at DESC LIMIT :limit")
# `OFFSET 0` keeps Postgres from going through all files by their paths.
_FAILURES_BY_PATH = text(f"""
    SELECT path, error FROM (SELECT path, error, raw_path {_FAILED} OFFSET 0) f
    ORDER BY raw_path LIMIT :limit OFFSET :offset
""")


def sweeps(connection: Connection, limit: int) -> Results[SweepStatus]:
    """Return the latest sweeps, latest first."""
    return Results(starmap(SweepStatus, connection.execute(_SWEEPS, {"limit": limit})), SweepStatus)


def failures(connection: Connection, limit: int, offset: int) -> Results[Failure]:
    """Return a page of the files that could not be indexed, in order of their paths."""
    rows = connection.execute(_FAILURES_BY_PATH, {"limit": limit, "offset": offset})
    return Results(starmap(Failure, rows), Failure)


def summarise(connection: Connection, home: str, database: str, latest: int) -> Status:
    """Return the store's totals, with its `latest` most recent sweeps and failures."""
    frames, detections = connection.execute(_ESTIMATES).one()
    if not (is_estimate := max(frames, detections) > _MAX_EXACT_COUNT):
        frames, detections = connection.execute(_TOTALS).one()
    return Status(
        home,
        database,
        connection.execute(text(f"SELECT count(*) FROM {SCHEMA}.class")).scalar_one(),
        frames,
        detections,
        is_estimate,
        kept_windows.usage(connection),
        Results(starmap(CollectionStatus, connection.execute(_COLLECTIONS)), CollectionStatus),
        sweeps(connection, latest),
        Results(starmap(Failure, connection.execute(_FAILURES, {"limit": latest})), Failure),
    )
