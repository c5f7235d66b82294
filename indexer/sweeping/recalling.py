"""Scores new neural classes on the windows that earlier sweeps kept, without opening a file."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

from sightdb.detect.geometry import Array
from sightdb.store import contents, kept
from sightdb.store.contents import Content
from sightdb.store.coverage import Scope, as_ranges, within
from sightdb.store.database import Database
from sightdb.store.expressions import by_index
from sightdb.store.writing import Frame, Scored

if TYPE_CHECKING:
    from sightdb.indexer.scorer import Scorer

_PHOTOS_AT_ONCE, _CHUNKS_AT_ONCE = 512, 8


def lacking(scorer: "Scorer", scope: Scope) -> Callable[[str, bool], tuple[Array, Scope]]:
    """A function of the versions that have seen a chunk, and whether it is a video's: what it still needs."""
    ids = scorer.job.versions["id"]

    @functools.cache
    def needs(seen: str, is_video: bool) -> tuple[Array, Scope]:
        wanted = ~within(ids, seen)
        return wanted, Scope(scope.settings_id, as_ranges(ids[wanted]), scope.sampling if is_video else None)

    return needs


def recall(
    database: Database,
    scorer: "Scorer",
    digests: list[bytes],
    scope: Scope,
    store: Callable[[list[Scored]], None],
) -> set[bytes]:
    """Pass what can be scored so to `store`, and return the contents that need nothing more."""
    from sightdb.indexer.engines.interface import Sight

    with database.transaction() as connection:
        by_index(connection)
        known = contents.known(connection, digests, scope)
    groups = defaultdict[tuple[str, bool], list[tuple[Content, int]]](list)
    needs = lacking(scorer, scope)
    for content, covered in known.values():
        for chunk in range(len(content.chunk_starts or [0])):
            groups[covered.get(chunk, "{}"), bool(content.chunk_starts)].append((content, chunk))
    unfinished = set[bytes]()
    for (seen, is_video), chunks in groups.items():
        wanted, own_scope = needs(seen, is_video)
        step = _CHUNKS_AT_ONCE if is_video else _PHOTOS_AT_ONCE
        if not wanted.any():
            continue
        left = {(own.sha256, chunk) for own, chunk in chunks}
        checkpoint_ids = scorer.can_recall(wanted)
        # With no coverage under this scope, the stored frames may have been sampled in another way.
        for first in range(0, len(chunks) if checkpoint_ids and not (is_video and seen == "{}") else 0, step):
            keys = [(own.sha256, chunk) for own, chunk in chunks[first : first + step]]
            with database.transaction() as connection:
                by_index(connection)
                stored = [
                    *kept.recall(connection, keys, checkpoint_ids or [], scorer.job.settings.max_pixels)
                ]
            sights = [Sight(own.size, None, own.windows) for _, frames in stored for own in frames]
            found = iter(scorer.score_all(sights, wanted) if sights else [])
            scored = []
            for index, frames in stored:
                rescored = [Frame(own.time_s, None, own.size, next(found)) for own in frames]
                scored.append(Scored(*chunks[first + index], own_scope, rescored))
            store(scored)
            left -= {keys[index] for index, _ in stored}
        unfinished |= {sha256 for sha256, _ in left}
    return known.keys() - unfinished
