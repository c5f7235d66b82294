"""Works out how one sweep scores a file, from the file's plan and the options that were given."""

import functools
import itertools
from typing import NamedTuple

from sqlalchemy import select

from sightdb.detect.arrays import Bools, Records
from sightdb.detect.settings import Settings
from sightdb.indexer.scoring.job import identity_of, with_current_forest
from sightdb.requests import Sampling
from sightdb.store.catalog import runs
from sightdb.store.postgres import schema
from sightdb.store.postgres.database import Database
from sightdb.store.results import plans
from sightdb.store.results.contents import StoredContent
from sightdb.store.results.coverage import Scope, as_ranges, within
from sightdb.store.results.plans import Plan, PlanChange


class VersionGroup(NamedTuple):
    """Those of a sweep's versions that score a file with the same settings."""

    wanted: Bools
    """A boolean mask of the sweep's versions."""
    settings: Settings
    min_confidence: float | None
    scope: Scope


class Planner:
    """Plans each file's work, and caches the answers. Methods take the id of the file's earlier plan."""

    def __init__(self, database: Database, versions: Records, change: PlanChange) -> None:
        self._database, self._versions, self._change = database, versions, change
        self.groups = functools.cache(self._groups)
        self.lacking = functools.cache(self._lacking)
        self.new_plan_id = functools.cache(self._new_plan_id)
        self._plans = functools.cache(self._old_and_new)

    def sampling(self, plan_id: int | None) -> Sampling:
        """Return how a video's frames are chosen, once the sweep's options are applied."""
        return Sampling(**self._plans(plan_id, True)[1].sampling)

    def unchanged_work(self) -> dict[tuple[int, bool], list[Scope]]:
        """Return the scopes of a photo and of a video, for each plan that the sweep leaves as it is."""
        with self._database.transaction() as connection:
            plan_ids = [None, *connection.scalars(select(schema.plan.c.id))]
        scopes = {}
        for plan_id, is_video in itertools.product(plan_ids, (False, True)):
            old, new = self._plans(plan_id, is_video)
            if old == new:
                scopes[plan_id or 0, is_video] = [group.scope for group in self.groups(plan_id, is_video)]
        return scopes

    def _old_and_new(self, plan_id: int | None, is_video: bool) -> tuple[Plan, Plan]:
        with self._database.transaction() as connection:
            old = plans.load(connection, plan_id)
        new = old.changed(self._change)
        return old, new if is_video else new._replace(sampling={})

    def _new_plan_id(self, plan_id: int | None, is_video: bool) -> int | None:
        old, new = self._plans(plan_id, is_video)
        if old == new:
            return plan_id
        with self._database.transaction() as connection:
            return plans.save(connection, new)

    def _groups(self, plan_id: int | None, is_video: bool) -> list[VersionGroup]:
        ids, groups = self._versions["id"], []
        sampling = str(self.sampling(plan_id)) if is_video else None
        with self._database.transaction() as connection:
            for wanted, options in self._plans(plan_id, is_video)[1].groups(self._versions["class_id"]):
                fields = dict(options)
                min_confidence, settings = fields.pop("min_confidence", None), Settings.from_fields(fields)
                settings = with_current_forest(connection, settings)
                settings_id = runs.settings_id(connection, identity_of(settings, min_confidence))
                scope = Scope(settings_id, as_ranges(ids[wanted]), sampling, as_ranges(ids))
                groups.append(VersionGroup(wanted, settings, min_confidence, scope))
        return groups

    def _lacking(
        self, plan_id: int | None, is_video: bool, number: int, scored_by: str
    ) -> VersionGroup | None:
        """Return what is left of one group for a chunk that some versions have scored, if anything is."""
        group, ids = self.groups(plan_id, is_video)[number], self._versions["id"]
        wanted = group.wanted & ~within(ids, scored_by)
        if not wanted.any():
            return None
        return group._replace(wanted=wanted, scope=group.scope._replace(versions=as_ranges(ids[wanted])))

    def due(self, plan_id: int | None, known: StoredContent, chunk: int) -> list[VersionGroup]:
        """Return the work that a chunk still needs."""
        is_video = bool(known.content.chunk_starts)
        scored = (known.scored_by(chunk, group.scope) for group in self.groups(plan_id, is_video))
        left = (self.lacking(plan_id, is_video, number, versions) for number, versions in enumerate(scored))
        return [group for group in left if group]
