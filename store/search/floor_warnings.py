"""Warns when a search asks for lower confidences than sweeps stored of a class."""

import shlex
from collections.abc import Sequence

from sqlalchemy import Connection

from sightdb.results import SHOWN_CONFIDENCE
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.schema import SCHEMA
from sightdb.text import as_csv

_MAX_NAMES_SHOWN = 5

# `false_alarms` is in the settings of rows that an upgrade found to have been stored too shallowly.
_SHALLOW_SETTINGS = f"""
    SELECT id, choices ? 'false_alarms' FROM {SCHEMA}.settings s
    WHERE (choices ? 'false_alarms' OR (choices -> 'min_confidence')::float8 > %s)
      AND EXISTS (SELECT FROM {SCHEMA}.coverage WHERE settings_id = s.id OFFSET 0)
"""
_SETS_IN_USE = f"""
    SELECT range_agg(m.versions) AS versions FROM {SCHEMA}.model_set m WHERE EXISTS (
        SELECT FROM {SCHEMA}.coverage g JOIN {SCHEMA}.file f USING (content_id)
        WHERE (g.settings_id, g.model_set_id) = (s.id, m.id) AND NOT f.missing OFFSET 0)
"""
_SWEPT_WITH = f"""
    SELECT c.name, max(coalesce((s.choices -> 'min_confidence')::float8, CASE
        WHEN s.choices ? 'false_alarms' THEN
            1 / (1 + exp(least(v.slope * ln((s.choices -> 'false_alarms')::float8) - v.log_odds, 80)))
        ELSE v.floor END))
    FROM {SCHEMA}.settings s CROSS JOIN LATERAL ({_SETS_IN_USE}) used
    JOIN {SCHEMA}.model_version v ON v.active AND v.id <@ used.versions AND v.class_id = ANY(%b::int[])
    JOIN {SCHEMA}.class c ON c.id = v.class_id WHERE s.id = ANY(%b::int[]) GROUP BY 1 ORDER BY 1
"""
_USUAL_SETTINGS = f"SELECT id FROM {SCHEMA}.settings WHERE NOT choices ?| '{{min_confidence,false_alarms}}'"


def floor_warnings(connection: Connection, class_ids: Sequence[int], wanted: float) -> list[str]:
    """Return messages that name the classes not stored down to `wanted`, with the commands that fix it."""
    execute, notices = raw(connection).execute, []

    def note(settings_ids: list[int], command: str) -> None:
        rows = execute(_SWEPT_WITH, [[*class_ids], settings_ids]).fetchall() if settings_ids else []
        if rows := [row for row in rows if row[1] > wanted * 1.0001]:
            names = [name for name, _ in rows[:_MAX_NAMES_SHOWN]]
            more = f" and {len(rows) - len(names):,} more" if len(rows) > len(names) else ""
            listed = as_csv([names]).removesuffix("\n")  # --classes is read as a line of CSV.
            remedy = command.format(names=shlex.join(names), listed=shlex.quote(listed))
            notices.append(
                f"Sweeps stored only detections of confidence {max(row[1] for row in rows):.3g} or more "
                f"of {', '.join(map(repr, names))}{more}. To go deeper for good, run: {remedy}"
            )

    unusual = execute(_SHALLOW_SETTINGS, [wanted]).fetchall()
    note([key for key, is_old in unusual if is_old], "sightdb index")
    again = f"sightdb index --classes {{listed}} --min-confidence {wanted:g}"
    note([key for key, is_old in unusual if not is_old], again)
    if wanted < SHOWN_CONFIDENCE:
        deepen = f"sightdb class set --thorough --floor {wanted:g} -- {{names}} && sightdb index"
        note([key for (key,) in execute(_USUAL_SETTINGS)], deepen)
    return notices
