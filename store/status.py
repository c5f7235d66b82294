"""A summary of what the database holds."""

from sqlalchemy import Connection, text

from sightdb.results import CollectionStatus, Failure, Status

_TOTALS = text("""
    SELECT (SELECT count(*) FROM public.classes), (SELECT count(*) FROM public.frames),
           (SELECT count(*) FROM public.detections)
""")
_COLLECTIONS = text("""
    SELECT collection, count(*) FILTER (WHERE status = 'indexed'), count(*) FILTER (WHERE status = 'failed'),
           count(*) FILTER (WHERE status = 'missing')
    FROM public.files GROUP BY 1 ORDER BY 1
""")
_FAILURES = text(
    "SELECT path, error FROM public.files WHERE status = 'failed' ORDER BY indexed_at DESC LIMIT 10"
)


def summarise(connection: Connection, home: str, database: str) -> Status:
    classes, frames, detections = connection.execute(_TOTALS).one()
    collections = [CollectionStatus(*row) for row in connection.execute(_COLLECTIONS)]
    failures = [Failure(*row) for row in connection.execute(_FAILURES)]
    return Status(home, database, classes, frames, detections, collections, failures)
