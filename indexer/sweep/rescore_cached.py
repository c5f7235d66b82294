"""Scores new classes on the frame descriptions that earlier sweeps stored, without opening a file."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from sightdb.indexer.sweep.planning import Planner, VersionGroup
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.expressions import force_index_scans
from sightdb.store.results import contents, kept_windows
from sightdb.store.results.contents import Content
from sightdb.store.results.coverage import Scope
from sightdb.store.results.writing import ScoredChunk, ScoredFrame

if TYPE_CHECKING:
    from sightdb.indexer.scoring.scorer import Scorer

_PHOTOS_AT_ONCE, _CHUNKS_AT_ONCE = 512, 8


def rescore_cached(
    database: Database,
    scorer: Scorer,
    planner: Planner,
    digests: list[bytes],
    store: Callable[[list[ScoredChunk]], None],
) -> set[bytes]:
    """Score chunks from stored descriptions, for `store`. Return the hashes that need no decoding."""
    with database.transaction() as connection:
        force_index_scans(connection)
        stored = contents.find(connection, digests)
    chunks_by_scope = defaultdict[Scope, list[tuple[Content, int]]](list)
    groups, unfinished = dict[Scope, VersionGroup](), set[bytes]()
    for sha256, known in stored.items():
        content = known.content
        if planner.new_plan_id(content.plan_id, bool(content.chunk_starts)) != content.plan_id:
            unfinished.add(sha256)  # The new plan is stored when the file is.
        for chunk in range(len(content.chunk_starts or [0])):
            for group in planner.due(content.plan_id, known, chunk):
                if known.has_frames(chunk, group.scope):
                    groups[group.scope] = group
                    chunks_by_scope[group.scope].append((content, chunk))
                else:
                    unfinished.add(sha256)

    for scope, chunks in chunks_by_scope.items():
        left = {(content.sha256, chunk) for content, chunk in chunks}
        for scored in _rescored(database, scorer, groups[scope], chunks):
            store(scored)
            left -= {(result.content.sha256, result.chunk) for result in scored}
        unfinished |= {sha256 for sha256, _ in left}
    return stored.keys() - unfinished


def _rescored(
    database: Database, scorer: Scorer, group: VersionGroup, chunks: Sequence[tuple[Content, int]]
) -> Iterator[list[ScoredChunk]]:
    from sightdb.indexer.scoring.scorer import FrameInput

    if not (checkpoint_ids := scorer.cached_checkpoints(group.wanted)):
        return
    scorer = scorer.with_settings(database, group.settings, group.min_confidence)
    step = _CHUNKS_AT_ONCE if group.scope.sampling else _PHOTOS_AT_ONCE
    for first in range(0, len(chunks), step):
        keys = [(content.sha256, chunk) for content, chunk in chunks[first : first + step]]
        with database.transaction() as connection:
            force_index_scans(connection)
            stored = [*kept_windows.load(connection, keys, checkpoint_ids, group.settings.max_pixels)]
        inputs = [
            FrameInput(frame.size, None, frame.descriptions) for _, frames in stored for frame in frames
        ]
        found = iter(scorer.score_all(inputs, group.wanted) if inputs else [])
        scored = []
        for index, frames in stored:
            results = [ScoredFrame(frame.time_s, None, frame.size, next(found)) for frame in frames]
            scored.append(ScoredChunk(*chunks[first + index], group.scope, results))
        yield scored
