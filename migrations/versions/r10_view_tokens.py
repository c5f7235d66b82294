"""Triggers record which blocks of frames have changed views, so that each machine's index can follow."""

from sightdb.migrations.steps import run_steps

revision = "10"
down_revision = "9"

# A writer replaces the tokens that no other writer holds, and so never waits for one.
_TOKENS = """
CREATE TABLE view_token (
    token uuid PRIMARY KEY DEFAULT gen_random_uuid(), checkpoint_id integer NOT NULL, block integer NOT NULL
);
INSERT INTO view_token (checkpoint_id, block) SELECT DISTINCT checkpoint_id, frame_id >> 13 FROM frame_views;

CREATE FUNCTION renew_view_tokens() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    WITH touched AS (
        SELECT DISTINCT checkpoint_id, frame_id >> 13 AS block FROM changed
    ), replaced AS (
        DELETE FROM sightdb_store.view_token WHERE token = ANY(ARRAY(
            SELECT token FROM sightdb_store.view_token t JOIN touched USING (checkpoint_id, block)
            FOR UPDATE OF t SKIP LOCKED))
    )
    INSERT INTO sightdb_store.view_token (checkpoint_id, block) TABLE touched;
    RETURN NULL;
END $$ SET jit = off;
CREATE TRIGGER views_added AFTER INSERT ON frame_views REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION renew_view_tokens();
CREATE TRIGGER views_replaced AFTER UPDATE ON frame_views REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION renew_view_tokens();
CREATE TRIGGER views_deleted AFTER DELETE ON frame_views REFERENCING OLD TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION renew_view_tokens();
"""


def upgrade() -> None:
    run_steps({"tracking changes to embeddings": _TOKENS})
