"""Files know when they were taken, and each filter of a search has an index."""

from sightdb.migrations.steps import run_steps

revision = "4"
down_revision = "3"

# Rows that exist read as undated, without being rewritten.
_COLUMNS = """
ALTER TABLE file
    ADD listed_at timestamp, ADD recorded_at timestamp, ADD undated boolean NOT NULL DEFAULT true;
ALTER TABLE file ALTER undated SET DEFAULT false;
"""

_INDEXES = """
CREATE INDEX undated_files ON file (id) WHERE undated;
CREATE INDEX files_by_date ON file (coalesce(listed_at, recorded_at))
    WHERE coalesce(listed_at, recorded_at) IS NOT NULL;
CREATE INDEX files_by_column ON file USING gin (metadata) WHERE metadata IS NOT NULL;
CREATE INDEX videos ON content (id) WHERE chunk_starts IS NOT NULL;
"""

_VIEWS = """
CREATE OR REPLACE VIEW public.files AS
SELECT f.path, k.name AS collection,
       CASE WHEN f.missing THEN 'missing' WHEN f.error IS NULL THEN 'indexed' ELSE 'failed' END AS status,
       coalesce(f.error, c.shortfall) AS error, encode(substr(c.sha256, 1, 32), 'hex') AS sha256,
       f.indexed_at, f.metadata,
       c.shortfall IS NULL
           AND (SELECT count(DISTINCT g.chunk) FROM coverage g WHERE g.content_id = f.content_id)
               = coalesce(cardinality(c.chunk_starts), 1) AS complete,
       p.choices - 'exceptions' AS settings, coalesce(f.listed_at, f.recorded_at) AS taken_at
FROM file f JOIN collection k ON k.id = f.collection_id LEFT JOIN content c ON c.id = f.content_id
LEFT JOIN plan p ON p.id = coalesce(c.plan_id, f.plan_id);
COMMENT ON COLUMN public.files.taken_at IS 'From a manifest, EXIF or the container, as the clock showed it';
"""


def upgrade() -> None:
    run_steps({"adding dates": _COLUMNS, "indexing the files": _INDEXES, "renewing the views": _VIEWS})
