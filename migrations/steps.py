"""Runs the steps of one migration, and reports each to a user who is waiting for it."""

import logging
from collections.abc import Callable, Mapping

from alembic import context, op

from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.schema import SCHEMA

log = logging.getLogger(__name__)


def run_steps(steps: Mapping[str, str | Callable[[], None]]) -> None:
    """Run SQL scripts and functions in order. Each is named by what it does, and finds tables unqualified."""
    execute = raw(op.get_bind()).execute
    execute(
        f"SET LOCAL search_path = {SCHEMA}; SET LOCAL maintenance_work_mem = '512MB'; SET LOCAL jit = off"
    )
    for number, (description, step) in enumerate(steps.items(), 1):
        if context.config.attributes["has_rows"]:
            message = "Upgrading the store from revision %s, step %d of %d: %s."
            log.info(message, op.get_context().get_current_revision(), number, len(steps), description)
        if isinstance(step, str):
            execute(step)
        else:
            step()
