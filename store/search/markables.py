"""Finds what makes each hit match, as objects that can be marked: boxes in photos, and tracks in videos."""

from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.results import Hits, Markable
from sightdb.store.postgres.boxes import same_box
from sightdb.store.postgres.expressions import raw, transposed
from sightdb.store.postgres.schema import SCHEMA

# Of each track, one detection is kept: that in the hit's frame if there is one. Where there is none, the
# track's best box stands for it.
_OBJECTS = f"""
    WITH found AS (
        SELECT DISTINCT ON (h.n, k.track_id, CASE WHEN k.track_id IS NULL THEN (r.id, d.class_id, d.rank) END)
               h.n, hit.file_id, r.id = hit.frame_id AS is_shown, k.track_id, d.*
        FROM unnest(%b::int8[], %b::float8[], %b::float8[]) WITH ORDINALITY h(frame_id, start_s, end_s, n)
        JOIN {SCHEMA}.file_frame hit ON hit.id = h.frame_id
        JOIN {SCHEMA}.frame shown ON shown.id = hit.frame_id, LATERAL (
            SELECT shown.id UNION ALL SELECT id FROM {SCHEMA}.frame WHERE content_id = shown.content_id
            AND time_s >= h.start_s AND time_s < h.end_s AND id <> shown.id
        ) r, LATERAL (SELECT DISTINCT * FROM ({{}}) matched) e(class_id, rank), LATERAL (
            SELECT * FROM {SCHEMA}.detection
            WHERE (frame_id, class_id, rank) = (r.id, e.class_id, e.rank) OFFSET 0
        ) d LEFT JOIN {SCHEMA}.track_box k ON {same_box("k", "d")}
        ORDER BY h.n, k.track_id, CASE WHEN k.track_id IS NULL THEN (r.id, d.class_id, d.rank) END,
                 r.id <> hit.frame_id, d.rank
    )
    SELECT found.n, ff.id, c.name, o.x0, o.y0, o.x1, o.y1, ft.id, max(o.confidence)
    FROM found JOIN {SCHEMA}.class c ON c.id = found.class_id
    LEFT JOIN {SCHEMA}.file_track ft USING (file_id, track_id), LATERAL (
        SELECT found.frame_id, found.x0, found.y0, found.x1, found.y1, found.confidence
        WHERE found.is_shown OR found.track_id IS NULL
        UNION ALL
        SELECT frame_id, x0, y0, x1, y1, confidence FROM {SCHEMA}.track
        WHERE id = found.track_id AND NOT found.is_shown
    ) o, {SCHEMA}.file_frame ff
    WHERE (ff.file_id, ff.frame_id) = (found.file_id, o.frame_id)
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8 ORDER BY 1, 9 DESC, 3, 2, 4, 5
"""


def markables(connection: Connection, hits: Hits) -> list[list[Markable]]:
    """Return for each hit the objects that its query asks for, in all of its frames, most confident first."""
    if not hits:
        return []
    if not hits.objects_sql:
        raise SightdbError("these hits do not know their query; give the whole page that `search` returned")
    spans = transposed((hit.frame_id, hit.start_s or 0.0, hit.end_s or 0.0) for hit in hits)
    statement = _OBJECTS.format(hits.objects_sql)
    found = [list[Markable]() for _ in hits]
    for row in raw(connection).execute(statement, spans, binary=True, prepare=False):
        number, frame_id, name, *box, track_id, confidence = row
        found[number - 1].append(Markable(frame_id, name, (*box,), track_id, confidence))
    return found
