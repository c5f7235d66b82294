"""A checkpoint may have a naming model, whose embeddings are stored. The view `tags` is new."""

from sightdb.migrations.steps import run_steps

revision = "7"
down_revision = "6"

# The labels that neural classes from words have stored so far are not fit to publish.
_TABLES = """
ALTER TABLE checkpoint ADD naming jsonb, ADD key text;
UPDATE checkpoint SET key = digest;
ALTER TABLE checkpoint ALTER key SET NOT NULL, ADD UNIQUE (key), DROP CONSTRAINT checkpoint_digest_key;

ALTER TABLE model_version ADD tag_role text DEFAULT 'kind', ADD tag text,
    ADD CONSTRAINT tag_role_is_known CHECK (tag_role IN ('general', 'kind', 'finer', 'scene'));
UPDATE model_version SET tag_role = NULL WHERE engine = 'neural' AND source = 'words';

CREATE TABLE frame_views (
    frame_id bigint NOT NULL REFERENCES frame ON DELETE CASCADE,
    checkpoint_id integer NOT NULL REFERENCES checkpoint ON DELETE CASCADE,
    views bytea NOT NULL,
    PRIMARY KEY (frame_id, checkpoint_id)
);
ALTER TABLE frame_views ALTER views SET STORAGE MAIN;

CREATE TABLE blocked_tag (folded_name text PRIMARY KEY);
"""

# Within a frame, a label gives way to a more confident one of its role on the same object, and a general one
# to any other. Blocked names take part in that, so that blocking one does not publish its runner-up.
_VIEWS = """
CREATE VIEW public.tags AS
SELECT f.path, t.class, t.mid, t.confidence, t.seconds, t.tag, t.role, k.name AS collection
FROM file f JOIN collection k ON k.id = f.collection_id, LATERAL (
    WITH label AS MATERIALIZED (
        SELECT d.*, r.end_s - r.time_s AS seconds, v.tag_role AS role, c.name AS class, c.mid,
               c.folded_name, coalesce(v.tag, c.name) AS tag, (d.x1 - d.x0) * (d.y1 - d.y0) AS area
        FROM frame r
        JOIN LATERAL (SELECT * FROM detection WHERE frame_id = r.id AND confidence >= 0.5 OFFSET 0) d ON true
        JOIN model_version v ON (v.class_id, v.number) = (d.class_id, d.version)
        JOIN class c ON c.id = d.class_id
        WHERE r.content_id = f.content_id AND v.tag_role IS NOT NULL
          AND (v.tag_role <> 'finer' OR d.confidence >= 0.75)
    ), winner AS (
        SELECT *, row_number() OVER (PARTITION BY frame_id, lower(tag)) = 1 AS is_counted
        FROM label a WHERE NOT EXISTS (
            SELECT FROM label b
            WHERE b.frame_id = a.frame_id AND a.role <> 'scene' AND lower(b.tag) <> lower(a.tag)
              AND CASE WHEN b.role = a.role THEN (b.confidence, b.tag) > (a.confidence, a.tag)
                       ELSE a.role = 'general' END
              AND greatest(0, least(a.x1, b.x1) - greatest(a.x0, b.x0))
                * greatest(0, least(a.y1, b.y1) - greatest(a.y0, b.y0)) > 0.8 * (a.area + b.area) / 2
        )
    )
    SELECT DISTINCT ON (lower(tag)) class, mid, max(confidence) OVER same AS confidence, tag, role,
           sum(seconds) FILTER (WHERE is_counted) OVER same AS seconds,
           bool_or(EXISTS (SELECT FROM blocked_tag b WHERE b.folded_name IN (w.folded_name, lower(w.tag))))
               OVER same AS is_blocked
    FROM winner w WINDOW same AS (PARTITION BY lower(tag))
    ORDER BY lower(tag), length(class), class
) t WHERE NOT f.missing AND NOT t.is_blocked;
COMMENT ON VIEW public.tags IS 'One row for each file and label that is fit to publish';
"""


def upgrade() -> None:
    run_steps({"adding the naming model's tables": _TABLES, "adding the view tags": _VIEWS})
