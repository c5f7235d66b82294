"""A worker's part of a sweep: read some files, score what is new in them, and store it."""

import threading
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from sightdb.errors import UnreadableFileError
from sightdb.indexer.media.files import Media
from sightdb.indexer.media.isolated import DiedError, Isolated
from sightdb.requests import Sampling
from sightdb.store import contents
from sightdb.store.contents import Content
from sightdb.store.coverage import Scope, as_ranges, within
from sightdb.store.database import Database
from sightdb.store.files import Seen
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
    for piece in pieces:
        batch.done.outcomes.append(batch.attempt(piece))
        if time.monotonic() - batch.committed > _COMMIT_SECONDS:
            batch.commit()
    batch.commit()
    batch.done.seconds = time.monotonic() - start
    return batch.done


class _Batch:
    def __init__(self, database: Database, scorer: "Scorer", orders: Orders) -> None:
        self._database, self._scorer, self._orders = database, scorer, orders
        self._filed, self._scored = list[tuple[Seen, Content]](), dict[tuple[bytes, int], Scored]()
        self._media: Isolated = vars(_threads).setdefault("media", Isolated())
        self.done, self.committed, self._is_decoding = Done(), time.monotonic(), False

    def commit(self) -> None:
        if self._filed or self._scored:
            with self._database.transaction() as connection:
                frames, detections = write(
                    connection, self._filed, [*self._scored.values()], self._orders.label
                )
            self.done.frames, self.done.detections = (
                self.done.frames + frames,
                self.done.detections + detections,
            )
        self._filed, self._scored, self.committed = [], {}, time.monotonic()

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
        sha256, self._is_decoding = seen.sha256 if is_same else media.call("digest"), True
        assert sha256
        with self._database.transaction() as connection:
            known = contents.known(connection, sha256, self._orders.scope)
        content, covered = known or (Content(sha256, media.call("chunk_starts")), {})
        ids = self._scorer.job.versions["id"]
        numbers = range(len(content.chunk_starts or [0])) if chunk is None else [chunk]
        lacking = [number for number in numbers if not within(ids, covered.get(number, "{}")).all()]
        further, scored = [], {}
        if chunk is None and len(lacking) > 1:
            further = [Piece(seen._replace(stamp=stamp, sha256=sha256), number) for number in lacking]
        elif lacking and (sha256, lacking[0]) not in self._scored:
            scored[sha256, lacking[0]] = self._score(content, lacking[0], covered.get(lacking[0], "{}"))
        if media.call("has_changed"):
            return Failure(_CHANGED, False)
        self._scored |= scored
        self._filed += [(seen, content)] * (chunk is None)
        return further

    def _score(self, content: Content, chunk: int, covered: str) -> Scored:
        job, scope, times_s = self._scorer.job, self._orders.scope, []
        if content.chunk_starts:
            with self._database.transaction() as connection:
                times_s = contents.sampled_times(connection, content.sha256, chunk, scope)
        wanted = ~within(job.versions["id"], covered)
        samples = self._media.each(
            "samples", content.chunk_starts, chunk, self._orders.sampling, times_s, job.settings.max_pixels
        )
        frames = [
            Frame(own.time_s, own.end_s, own.picture.size, self._scorer.score(own.picture, wanted))
            for own in samples
        ]
        if len(frames) < len(times_s):
            raise OSError("some of its frames can no longer be decoded")
        own = Scope(
            scope.settings_id,
            as_ranges(job.versions["id"][wanted]),
            scope.sampling if content.chunk_starts else None,
        )
        return Scored(content, chunk, own, frames)
