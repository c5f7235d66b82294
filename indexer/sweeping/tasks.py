"""A worker's part of a sweep: read some files, score what is new in them, and store it."""

import itertools
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from sightdb.detect.geometry import Array
from sightdb.errors import UnreadableFileError
from sightdb.indexer.media.files import Media
from sightdb.indexer.media.isolated import DiedError, Isolated
from sightdb.indexer.media.sampling import Sample
from sightdb.indexer.sweeping.recalling import lacking, recall
from sightdb.requests import Sampling
from sightdb.store import contents
from sightdb.store.contents import Content
from sightdb.store.coverage import Scope, within
from sightdb.store.database import Database
from sightdb.store.files import Seen
from sightdb.store.kept import Kept
from sightdb.store.writing import Frame, Scored, write

if TYPE_CHECKING:
    from sightdb.indexer.scorer import Scorer

_COMMIT_SECONDS = 2
_CHANGED = "it changed while it was being read"
_threads = threading.local()


class Orders(NamedTuple):
    """What holds for a whole sweep."""

    scope: Scope
    sampling: Sampling
    label: int | None
    timeout_s: float


class Piece(NamedTuple):
    """A whole file, or one chunk of a long video that has been read before."""

    seen: Seen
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


def index_pieces(database: Database, scorer: "Scorer", pieces: list[Piece], orders: Orders) -> Done:
    batch, start = _Batch(database, scorer, orders), time.monotonic()
    digests = [seen.sha256 for seen, chunk in pieces if seen.sha256 and chunk is None]
    recalled = recall(database, scorer, digests, orders.scope, batch.store) if digests else set()
    for piece in pieces:
        batch.done.outcomes.append([] if piece.seen.sha256 in recalled else batch.attempt(piece))
        if time.monotonic() - batch.committed > _COMMIT_SECONDS:
            batch.commit()
    batch.commit()
    batch.done.seconds = time.monotonic() - start
    return batch.done


class _Batch:
    def __init__(self, database: Database, scorer: "Scorer", orders: Orders) -> None:
        self._database, self._scorer, self._orders = database, scorer, orders
        self._filed = list[tuple[Seen, Content]]()
        self._scored = dict[tuple[bytes, int], Scored]()
        self._needs = lacking(scorer, orders.scope)
        self._waiting = list[tuple[Sample, list[Frame], Array]]()
        self._media: Isolated = vars(_threads).setdefault("media", Isolated())
        self.done, self.committed, self._is_decoding = Done(), time.monotonic(), False

    def commit(self) -> None:
        self._score_waiting()
        self.store([*self._scored.values()], self._filed)
        self._filed, self._scored, self.committed = [], {}, time.monotonic()

    def store(self, scored: list[Scored], filed: Sequence[tuple[Seen, Content]] = ()) -> None:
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
            known = contents.known(connection, [sha256], self._orders.scope).get(sha256)
        content, covered = known or (Content(sha256, media.call("chunk_starts")), {})
        ids = self._scorer.job.versions["id"]
        numbers = range(len(content.chunk_starts or [0])) if chunk is None else [chunk]
        due = [number for number in numbers if not within(ids, covered.get(number, "{}")).all()]
        further, scored = [], {}
        if chunk is None and len(due) > 1:
            further = [Piece(seen._replace(stamp=stamp, sha256=sha256), number) for number in due]
        elif due and (sha256, due[0]) not in self._scored:
            scored[sha256, due[0]] = self._score(content, due[0], covered.get(due[0], "{}"))
        if media.call("has_changed"):
            return Failure(_CHANGED, False)
        self._scored |= scored
        self._filed += [(seen, content)] * (chunk is None)
        return further

    def _score(self, content: Content, chunk: int, covered: str) -> Scored:
        """The last frames are added to the result later, with those of the next files."""
        (wanted, scope), times_s = self._needs(covered, bool(content.chunk_starts)), []
        if content.chunk_starts:
            with self._database.transaction() as connection:
                times_s = contents.sampled_times(connection, content.sha256, chunk, scope)
        details = (
            content.chunk_starts,
            chunk,
            self._orders.sampling,
            times_s,
            self._scorer.job.settings.max_pixels,
        )
        scored, count = Scored(content, chunk, scope, []), 0
        for sample in self._media.each("samples", *details):
            self._waiting.append((sample, scored.frames, wanted))
            count += 1
            if len(self._waiting) >= self._scorer.frames_at_once:
                self._score_waiting()
        if count < len(times_s):
            raise OSError("some of its frames can no longer be decoded")
        return scored

    def _score_waiting(self) -> None:
        from sightdb.indexer.engines.interface import Sight

        waiting = self._waiting
        self._waiting = []
        max_pixels = self._scorer.job.settings.max_pixels
        for _, alike in itertools.groupby(waiting, lambda own: id(own[2])):
            samples, targets, (wanted, *_) = zip(*alike, strict=True)
            sights = [Sight(own.picture.size, own.picture) for own in samples]
            for sample, frames, sight, found in zip(
                samples, targets, sights, self._scorer.score_all(sights, wanted), strict=True
            ):
                windows = [Kept(checkpoint_id, max_pixels, own) for checkpoint_id, own in sight.kept.items()]
                frames.append(Frame(sample.time_s, sample.end_s, sight.size, found, windows))
