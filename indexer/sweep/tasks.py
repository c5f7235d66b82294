"""A worker's part of a sweep: read some files, score what is new in them, and store it."""

import itertools
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from sightdb.errors import UnreadableFileError
from sightdb.indexer.media.files import Media
from sightdb.indexer.media.isolated import DiedError, Isolated
from sightdb.indexer.media.sampling import Sample
from sightdb.indexer.sweep.planning import Planner, Share
from sightdb.indexer.sweep.rescore_cached import recall
from sightdb.requests import Sampling
from sightdb.store.postgres.database import Database
from sightdb.store.results import contents
from sightdb.store.results.contents import Content, PrunedError, StoredContent
from sightdb.store.results.files import WalkedFile
from sightdb.store.results.kept_windows import CachedWindows
from sightdb.store.results.plans import PlanChange
from sightdb.store.results.writing import ScoredChunk, ScoredFrame, write

if TYPE_CHECKING:
    from sightdb.indexer.scoring.scorer import Scorer

_COMMIT_SECONDS = 2
_CHANGED = "it changed while it was being read"
_threads = threading.local()


class SweepOptions(NamedTuple):
    """What holds for a whole sweep."""

    change: PlanChange
    label: int | None
    timeout_s: float


class Piece(NamedTuple):
    """A whole file, or one chunk of a long video that has been read before."""

    seen: WalkedFile
    chunk: int | None = None


class Failure(NamedTuple):
    cause: str
    lasting: bool
    """Whether it lies in the file's bytes. Any other may pass, so the next sweep tries again."""


@dataclass
class Done:
    outcomes: list[Failure | list[Piece]] = field(default_factory=list)
    """For each piece, why it failed or the further pieces that it needs."""
    frames: int = 0
    detections: int = 0
    seconds: float = 0
    shortfalls: dict[str, str] = field(default_factory=dict)
    """By path, for the videos that are cut short."""


def index_pieces(database: Database, scorer: "Scorer", pieces: list[Piece], orders: SweepOptions) -> Done:
    while True:
        with suppress(PrunedError):
            return _index_pieces(database, scorer, pieces, orders)


def _index_pieces(database: Database, scorer: "Scorer", pieces: list[Piece], orders: SweepOptions) -> Done:
    planner, start = Planner(database, scorer.job.versions, orders.change), time.monotonic()
    batch = _Batch(database, scorer, planner, orders)
    digests = [seen.sha256 for seen, chunk in pieces if seen.sha256 and chunk is None]
    recalled = recall(database, scorer, planner, digests, batch.store) if digests else set()
    for piece in pieces:
        batch.done.outcomes.append([] if piece.seen.sha256 in recalled else batch.attempt(piece))
        if time.monotonic() - batch.committed > _COMMIT_SECONDS:
            batch.commit()
    batch.commit()
    batch.done.seconds = time.monotonic() - start
    return batch.done


class _Batch:
    def __init__(self, database: Database, scorer: "Scorer", planner: Planner, orders: SweepOptions) -> None:
        self._database, self._scorer, self._orders = database, scorer, orders
        self._filed = list[tuple[WalkedFile, Content]]()
        self._scored = dict[tuple[bytes, int], ScoredChunk]()
        self._planner = planner
        self._waiting = list[tuple[Sample, list[ScoredFrame], Share]]()
        self._media: Isolated = vars(_threads).setdefault("media", Isolated())
        self.done, self.committed, self._is_decoding = Done(), time.monotonic(), False

    def commit(self) -> None:
        self._score_waiting()
        self.store([*self._scored.values()], self._filed)
        self._filed, self._scored, self.committed = [], {}, time.monotonic()

    def store(self, scored: list[ScoredChunk], filed: Sequence[tuple[WalkedFile, Content]] = ()) -> None:
        if filed or scored:
            with self._database.transaction() as connection:
                frames, detections = write(connection, filed, scored, self._orders.label)
            self.done.frames += frames
            self.done.detections += detections

    def attempt(self, piece: Piece, is_last: bool = False) -> Failure | list[Piece]:
        """A crash gets a second attempt in a fresh process, since an earlier file may have left it unwell."""
        try:
            return self._index(piece)
        except UnreadableFileError as error:
            return Failure(error.cause, True)
        except OSError as error:
            return Failure(error.strerror or str(error), False)
        except DiedError as death:
            if death.hung:
                task = "decoding" if self._is_decoding else "reading"
                return Failure(
                    f"{task} it made no progress for {self._orders.timeout_s:g} s", self._is_decoding
                )
            if not is_last:
                return self.attempt(piece, is_last=True)
            return Failure(f"it crashed the decoder ({death})", not death.killed)

    def _index(self, piece: Piece) -> Failure | list[Piece]:
        (seen, chunk), media, self._is_decoding = piece, self._media, False
        media.make(self._orders.timeout_s, Media, seen.path)
        stamp = media.call("stamp")
        if chunk is not None and stamp != seen.stamp:
            return Failure(_CHANGED, False)
        is_same = seen.sha256 and (chunk is not None or stamp == seen.stamp)
        sha256 = seen.sha256 if is_same else media.call("digest")
        self._is_decoding = True
        assert sha256
        with self._database.transaction() as connection:
            known = contents.find(connection, [sha256]).get(sha256)
        plan_id = (known and known.content.plan_id) or seen.plan_id
        known = known or StoredContent(self._describe(sha256, plan_id), {}, {})
        is_video = bool(known.content.chunk_starts)
        content = known.content._replace(plan_id=self._planner.new_plan_id(plan_id, is_video))
        numbers = range(len(content.chunk_starts or [0])) if chunk is None else [chunk]
        due = {number: shares for number in numbers if (shares := self._planner.due(plan_id, known, number))}

        further = []
        if chunk is None and len(due) > 1:
            further = [Piece(seen._replace(stamp=stamp, sha256=sha256), number) for number in due]
            due = {}
        for number, shares in due.items():
            for share in [] if (sha256, number) in self._scored else shares:
                if (sha256, number) in self._scored:  # The next share scores the frames that this one took.
                    self.commit()
                scored = self._score(content, number, share, self._planner.sampling(plan_id))
                if media.call("has_changed"):
                    return Failure(_CHANGED, False)
                self._scored[sha256, number] = scored
        if not due and media.call("has_changed"):
            return Failure(_CHANGED, False)
        self._filed += [(seen, content)] * (chunk is None)
        if content.shortfall and chunk is None:
            self.done.shortfalls[seen.path] = content.shortfall
        return further

    def _describe(self, sha256: bytes, plan_id: int | None) -> Content:
        """Read what is stored of bytes that the store has not met before."""
        starts = self._media.call("chunk_starts")
        max_pixels = self._planner.shares(plan_id, bool(starts))[0].settings.max_pixels
        picture = self._media.call("picture_digest", max_pixels)
        return Content(sha256, starts, picture, self._media.call("shortfall") if starts else None)

    def _score(self, content: Content, chunk: int, share: Share, sampling: Sampling) -> ScoredChunk:
        """The last frames are added to the result later, with those of the next files."""
        times_s = []
        if content.chunk_starts:
            with self._database.transaction() as connection:
                times_s = contents.sampled_times(connection, content.sha256, chunk, share.scope)
        details = content.chunk_starts, chunk, sampling, times_s, share.settings.max_pixels
        scored, count = ScoredChunk(content, chunk, share.scope, []), 0
        for sample in self._media.each("samples", *details):
            self._waiting.append((sample, scored.frames, share))
            count += 1
            if len(self._waiting) >= self._scorer.frames_at_once:
                self._score_waiting()
        if count < len(times_s):
            raise OSError("some of its frames can no longer be decoded")
        return scored

    def _score_waiting(self) -> None:
        from sightdb.indexer.scoring.scorer import FrameInput

        waiting = self._waiting
        self._waiting = []
        for _, alike in itertools.groupby(waiting, lambda entry: id(entry[2])):
            samples, targets, (share, *_) = zip(*alike, strict=True)
            scorer, max_pixels = (
                self._scorer.with_settings(self._database, share.settings, share.min_confidence),
                share.settings.max_pixels,
            )
            sights = [FrameInput(sample.picture.size, sample.picture) for sample in samples]
            for sample, frames, sight, found in zip(
                samples, targets, sights, scorer.score_all(sights, share.wanted), strict=True
            ):
                windows = [
                    CachedWindows(checkpoint_id, max_pixels, own) for checkpoint_id, own in sight.kept.items()
                ]
                frames.append(ScoredFrame(sample.time_s, sample.end_s, sight.size, found, windows))
