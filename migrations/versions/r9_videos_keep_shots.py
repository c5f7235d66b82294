"""The default sampling becomes `motion`. Videos that were swept by shots, the old default, now say so."""

import hashlib
import json

from alembic import op
from sqlalchemy import text

from sightdb.migrations.steps import run_steps

revision = "9"
down_revision = "8"

_BY_SHOTS = """
SELECT DISTINCT c.plan_id, p.choices FROM content c LEFT JOIN plan p ON p.id = c.plan_id
WHERE c.chunk_starts IS NOT NULL AND p.choices #> '{sampling,frames}' IS NULL
"""
_REPLAN = """
WITH new AS (
    INSERT INTO plan (digest, choices) VALUES (:digest, CAST(:choices AS jsonb))
    ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest RETURNING id
)
UPDATE content SET plan_id = (TABLE new)
WHERE chunk_starts IS NOT NULL AND plan_id IS NOT DISTINCT FROM CAST(:old_id AS int)
"""


def _name_shots() -> None:
    execute = op.get_bind().execute
    for old_id, old in execute(text(_BY_SHOTS)).all():
        plan = old or {"sampling": {}, "options": {}, "exceptions": []}
        choices = json.dumps(plan | {"sampling": plan["sampling"] | {"frames": "shots"}}, sort_keys=True)
        digest = hashlib.sha256(choices.encode()).digest()
        execute(text(_REPLAN), {"digest": digest, "choices": choices, "old_id": old_id})


def upgrade() -> None:
    run_steps({"noting which videos were sampled by shots": _name_shots})
