"""Common classes' posting lists are packed, and triggers take the place of the detections' foreign keys."""

from sightdb.migrations.steps import run_steps

revision = "8"
down_revision = "7"

_PACKED = """
ALTER TABLE class_tally ADD packed_frames bytea, ADD packed_confidences bytea;
ALTER TABLE class_tally
    ALTER packed_frames SET STORAGE EXTERNAL, ALTER packed_confidences SET STORAGE EXTERNAL;
"""

_TRIGGERS = """
ALTER TABLE detection
    DROP CONSTRAINT detection_frame_id_fkey, DROP CONSTRAINT detection_class_id_version_fkey;

CREATE FUNCTION delete_detections_of_frames() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    DELETE FROM sightdb_store.detection WHERE frame_id = ANY(ARRAY(SELECT id FROM gone));
    RETURN NULL;
END $$ SET enable_seqscan = off;
CREATE TRIGGER detections_go_too AFTER DELETE ON frame REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION delete_detections_of_frames();

CREATE FUNCTION delete_detections_of_version() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    DELETE FROM sightdb_store.detection WHERE class_id = OLD.class_id AND version = OLD.number;
    RETURN NULL;
END $$;
CREATE TRIGGER detections_go_too AFTER DELETE ON model_version
    FOR EACH ROW EXECUTE FUNCTION delete_detections_of_version();
"""


def upgrade() -> None:
    run_steps({"adding columns": _PACKED, "replacing the detections' foreign keys": _TRIGGERS})
