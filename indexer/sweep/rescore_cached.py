"""Scores new neural classes on the windows that earlier sweeps kept, without opening a file."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from sightdb.indexer.sweep.planning import Planner, Share
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.expressions import force_index_scans
from sightdb.store.results import contents, kept_windows
from sightdb.store.results.contents import Content
from sightdb.store.results.coverage import Scope
from sightdb.store.results.writing import ScoredChunk, ScoredFrame

if TYPE_CHECKING:
    from sightdb.indexer.scoring.scorer import Scorer

_PHOTOS_AT_ONCE, _CHUNKS_AT_ONCE = 512, 8


def recall(
    database: Database,
    scorer: "Scorer",
    planner: Planner,
    digests: list[bytes],
    store: Callable[[list[ScoredChunk]], None],
) -> set[bytes]:
    """Score chunks from their kept windows, for `store`. Return the digests of contents that need no more."""
    with database.transaction() as connection:
        force_index_scans(connection)
        stored = contents.find(connection, digests)
    groups = defaultdict[Scope, list[tuple[Content, int]]](list)
    shares, unfinished = dict[Scope, Share](), set[bytes]()
    for sha256, known in stored.items():
        content = known.content
        if planner.new_plan_id(content.plan_id, bool(content.chunk_starts)) != content.plan_id:
            unfinished.add(sha256)  # The new plan is stored when the file is.
        for chunk in range(len(content.chunk_starts or [0])):
            for share in planner.due(content.plan_id, known, chunk):
                if known.has_frames(chunk, share.scope):
                    shares[share.scope] = share
                    groups[share.scope].append((content, chunk))
                else:
                    unfinished.add(sha256)

    for scope, chunks in groups.items():
        left = {(content.sha256, chunk) for content, chunk in chunks}
        for scored in _rescored(database, scorer, shares[scope], chunks):
            store(scored)
            left -= {(one.content.sha256, one.chunk) for one in scored}
        unfinished |= {sha256 for sha256, _ in left}
    return stored.keys() - unfinished


def _rescored(
    database: Database, scorer: "Scorer", share: Share, chunks: Sequence[tuple[Content, int]]
) -> Iterator[list[ScoredChunk]]:
    from sightdb.indexer.scoring.scorer import FrameInput

    if not (checkpoint_ids := scorer.checkpoints_to_recall(share.wanted)):
        return
    scorer = scorer.with_settings(database, share.settings, share.min_confidence)
    step = _CHUNKS_AT_ONCE if share.scope.sampling else _PHOTOS_AT_ONCE
    for first in range(0, len(chunks), step):
        keys = [(content.sha256, chunk) for content, chunk in chunks[first : first + step]]
        with database.transaction() as connection:
            force_index_scans(connection)
            stored = [*kept_windows.load(connection, keys, checkpoint_ids, share.settings.max_pixels)]
        sights = [FrameInput(frame.size, None, frame.windows) for _, frames in stored for frame in frames]
        found = iter(scorer.score_all(sights, share.wanted) if sights else [])
        yield [
            ScoredChunk(
                *chunks[first + index],
                share.scope,
                [ScoredFrame(f.time_s, None, f.size, next(found)) for f in frames],
            )
            for index, frames in stored
        ]
