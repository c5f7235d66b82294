"""A model version names its engine, and holds whichever arrays that engine has."""

from sightdb.migrations.steps import run_steps

revision = "3"
down_revision = "2"

# A neural class was a part model with one component. Bytes 33 to 44 of that are its scale and its two biases.
# Weights that were damaged keep a fingerprint that does not fit them. One statement rewrites the table once.
_ARRAYS = """
ALTER TABLE model_version ADD engine text,
    ALTER parts DROP NOT NULL, ALTER part_weights DROP NOT NULL, ALTER root_weights DROP NOT NULL;
ALTER TABLE model_version
    ALTER engine TYPE text USING CASE WHEN checkpoint_id IS NULL THEN 'dpm' ELSE 'neural' END,
    ALTER fingerprint TYPE bigint USING CASE
        WHEN checkpoint_id IS NULL
            OR int8send(fingerprint) <> substr(sha256(components || root_weights), 1, 8)
        THEN fingerprint
        ELSE ('x' || encode(
            substr(sha256(substr(components, 33, 12) || root_weights), 1, 8), 'hex'))::bit(64)::int8
    END,
    ALTER components TYPE bytea[] USING CASE
        WHEN checkpoint_id IS NULL THEN ARRAY[components, parts, part_weights, root_weights]
        ELSE ARRAY[substr(components, 33, 12), root_weights]
    END,
    ALTER components SET STORAGE EXTERNAL,
    ALTER parts TYPE bytea USING NULL,
    ALTER part_weights TYPE bytea USING NULL,
    ALTER root_weights TYPE bytea USING NULL;
ALTER TABLE model_version DROP parts, DROP part_weights, DROP root_weights, ALTER engine SET NOT NULL,
    ADD CONSTRAINT engine_has_a_short_name CHECK (octet_length(engine) <= 8);
ALTER TABLE model_version RENAME components TO arrays;
"""

_VIEWS = """
CREATE OR REPLACE VIEW public.classes AS
SELECT c.name, c.mid, v.engine, v.number AS version, v.component_count AS components, v.part_count AS parts,
       a.ap, v.recall,
       CASE WHEN a.false_alarms > 1 THEN 'fires on everything: over one confident false alarm a picture'
            ELSE v.flag END AS flag,
       v.calibration, v.prior, v.source, v.training_run_id AS run_id, v.created_at, k.name AS checkpoint,
       v.budget, v.floor
FROM class c JOIN model_version v ON v.class_id = c.id AND v.active
LEFT JOIN checkpoint k ON k.id = v.checkpoint_id
LEFT JOIN LATERAL (
    SELECT * FROM class_ap WHERE model_version_id = v.id ORDER BY evaluated_at DESC LIMIT 1
) a ON true;
"""


def upgrade() -> None:
    run_steps({"rewriting the models": _ARRAYS, "renewing the views": _VIEWS})
