"""The view `classes` says how many objects each AP was measured on."""

from sightdb.migrations.steps import run_steps

revision = "5"
down_revision = "4"

_VIEWS = """
CREATE OR REPLACE VIEW public.classes AS
SELECT c.name, c.mid, v.engine, v.number AS version, v.component_count AS components, v.part_count AS parts,
       a.ap, v.recall,
       CASE WHEN a.false_alarms > 1 THEN 'fires on everything: over one confident false alarm a picture'
            ELSE v.flag END AS flag,
       v.calibration, v.prior, v.source, v.training_run_id AS run_id, v.created_at, k.name AS checkpoint,
       v.budget, v.floor, a.objects AS ap_objects
FROM class c JOIN model_version v ON v.class_id = c.id AND v.active
LEFT JOIN checkpoint k ON k.id = v.checkpoint_id
LEFT JOIN LATERAL (
    SELECT * FROM class_ap WHERE model_version_id = v.id ORDER BY evaluated_at DESC LIMIT 1
) a ON true;
"""


def upgrade() -> None:
    run_steps({"renewing the views": _VIEWS})
