"""Views give a class's case-folded name too, so that one query works however a store spells it."""

from sightdb.migrations.steps import run_steps

revision = "6"
down_revision = "5"

_VIEWS = """
CREATE OR REPLACE VIEW public.detections AS
SELECT ff.id AS frame_id, f.path, k.name AS collection, r.time_s, c.name AS class, c.mid, d.score,
       d.confidence, d.x0, d.y0, d.x1, d.y1, d.version, c.folded_name AS class_key
FROM detection d
JOIN class c ON c.id = d.class_id
JOIN frame r ON r.id = d.frame_id
JOIN file_frame ff ON ff.frame_id = d.frame_id
JOIN file f ON f.id = ff.file_id AND NOT f.missing
JOIN collection k ON k.id = f.collection_id;
COMMENT ON COLUMN public.detections.class_key IS 'The name of the class, in lower case';

CREATE OR REPLACE VIEW public.frame_classes AS
SELECT ff.id AS frame_id, c.name AS class, c.folded_name AS class_key
FROM file_frame ff
JOIN file f ON f.id = ff.file_id AND NOT f.missing
JOIN frame r ON r.id = ff.frame_id
JOIN class c ON EXISTS (
    SELECT FROM coverage g
    JOIN model_set s ON s.id = g.model_set_id
    JOIN model_version v ON v.id <@ s.versions
    WHERE g.content_id = r.content_id AND g.chunk = r.chunk AND v.class_id = c.id
);
COMMENT ON COLUMN public.frame_classes.class_key IS 'The name of the class, in lower case';
"""


def upgrade() -> None:
    run_steps({"renewing the views": _VIEWS})
