"""Does a worker's part of a sweep: reads some files, scores what is new in them, and stores it."""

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
from sightdb.indexer.media.thumbnails import Thumbnail
from sightdb.indexer.sweep.planning import Planner, VersionGroup
from sightdb.indexer.sweep.rescore_cached import rescore_cached
from sightdb.requests import Sampling
from sightdb.store.postgres.database import Database
from sightdb.store.results import contents
from sightdb.store.results.contents import Content, PrunedError, StoredContent
from sightdb.store.results.dates import first_date
from sightdb.store.results.files import WalkedFile
from sightdb.store.results.kept_windows import CachedWindows
from sightdb.store.results.plans import PlanChange
from sightdb.store.results.tracks.frames import video_frame_of
from sightdb.store.results.writing import ScoredChunk, ScoredFrame, write

if TYPE_CHECKING:
    from sightdb.indexer.scoring.scorer import Scorer

_COMMIT_SECONDS = 2
_CHANGED = "it changed while it was being read"
_threads = threading.local()


class SweepOptions(NamedTuple):
    """What holds for a whole sweep."""

    change: PlanChange
    collection_id: int | None
    timeout_s: float


class WorkItem(NamedTuple):
    """A whole file, or one chunk of a long video that has been read before."""

    file: WalkedFile
    chunk: int | None = None


class Failure(NamedTuple):
    """Why a file could not be indexed."""

    cause: str
    lasting: bool
    """Whether it lies in the file's bytes. Any other may pass, so the next sweep tries again."""


@dataclass
class TaskResult:
    """What a task did, for the sweep's report and its backlog."""

    outcomes: list[Failure | list[WorkItem]] = field(default_factory=list)
    """For each item, why it failed or the further items that it needs."""
    frames: int = 0
    detections: int = 0
    seconds: float = 0
    shortfalls: dict[str, str] = field(default_factory=dict)
    """A warning for each video that is cut short, by path."""


def index_items(
    database: Database, scorer: Scorer, items: list[WorkItem], options: SweepOptions
) -> TaskResult:
    """Index a task's items, starting again if `prune` deletes their contents meanwhile."""
    while True:
        with suppress(PrunedError):
            return _index_items(database, scorer, items, options)


def _index_items(
    database: Database, scorer: Scorer, items: list[WorkItem], options: SweepOptions
) -> TaskResult:
    planner, start = Planner(database, scorer.job.versions, options.change), time.monotonic()
    batch = _Batch(database, scorer, planner, options)
    digests = [file.sha256 for file, chunk in items if file.sha256 and chunk is None]
    rescored = rescore_cached(database, scorer, planner, digests, batch.store) if digests else set()
    for item in items:
        batch.result.outcomes.append([] if item.file.sha256 in rescored else batch.index(item))
        if time.monotonic() - batch.committed > _COMMIT_SECONDS:
            batch.commit()
    batch.finish()
    batch.result.seconds = time.monotonic() - start
    return batch.result


class _Batch:
    """Collects the results of several files, to score and commit them together."""

    def __init__(self, database: Database, scorer: Scorer, planner: Planner, options: SweepOptions) -> None:
        self._database, self._scorer, self._options = database, scorer, options
        self._files = list[tuple[WalkedFile, Content]]()
        self._scored = dict[tuple[bytes, int], ScoredChunk]()
        self._planner = planner
        self._waiting = list[tuple[Sample, list[ScoredFrame], VersionGroup]]()
        self._media: Isolated = vars(_threads).setdefault("media", Isolated())
        self.result, self.committed, self._is_decoding = TaskResult(), time.monotonic(), False
        self._is_downloaded = False
        """Whether `_media` holds a copy of the remote video whose chunks are being indexed."""

    def commit(self) -> None:
        self._score_waiting()
        self.store([*self._scored.values()], self._files)
        self._files, self._scored, self.committed = [], {}, time.monotonic()

    def store(self, scored: list[ScoredChunk], files: Sequence[tuple[WalkedFile, Content]] = ()) -> None:
        if files or scored:
            with self._database.transaction() as connection:
                frames, detections = write(connection, files, scored, self._options.collection_id)
            self.result.frames += frames
            self.result.detections += detections

    def index(self, item: WorkItem) -> Failure | list[WorkItem]:
        """Index an item. A remote video's chunks are done here too, so that no other worker fetches it."""
        outcome = self._attempt(item)
        if isinstance(outcome, Failure) or not self._is_downloaded:
            return outcome
        chunk_outcomes = []
        for chunk_item in outcome:
            self.commit()
            chunk_outcomes.append(self._attempt(chunk_item))
        self._is_downloaded = False
        return next(filter(None, chunk_outcomes), [])

    def finish(self) -> None:
        """Commit, and close the last file, which may be a large download."""
        self._media.forget()
        self.commit()

    def _attempt(self, item: WorkItem, is_last: bool = False) -> Failure | list[WorkItem]:
        """Index an item. A crash is retried in a fresh process, as an earlier file may have caused it."""
        try:
            return self._index(item)
        except UnreadableFileError as error:
            return Failure(error.cause, True)
        except OSError as error:
            return Failure(error.strerror or str(error), False)
        except DiedError as death:
            self._is_downloaded = False
            if death.hung:
                task = "decoding" if self._is_decoding else "reading"
                cause = f"{task} it made no progress for {self._options.timeout_s:g} s"
                return Failure(cause, lasting=self._is_decoding)
            if not is_last:
                return self._attempt(item, is_last=True)
            return Failure(f"it crashed the decoder ({death})", not death.killed)

    def _index(self, item: WorkItem) -> Failure | list[WorkItem]:
        (file, chunk), media, self._is_decoding = item, self._media, False
        if not self._is_downloaded:
            media.make(self._options.timeout_s, Media, file.path)
        stamp = media.call("stamp")
        if chunk is not None and stamp != file.stamp:
            return Failure(_CHANGED, False)
        is_same = file.sha256 and (chunk is not None or stamp == file.stamp)
        sha256 = file.sha256 if is_same else media.call("digest")
        self._is_decoding = True
        assert sha256
        with self._database.transaction() as connection:
            known = contents.find(connection, [sha256]).get(sha256)
        plan_id = (known and known.content.plan_id) or file.plan_id
        known = known or StoredContent(self._describe(sha256, plan_id), {}, {})
        is_video = bool(known.content.chunk_starts)
        content = known.content._replace(plan_id=self._planner.new_plan_id(plan_id, is_video))
        numbers = range(len(content.chunk_starts or [0])) if chunk is None else [chunk]
        due = {number: groups for number in numbers if (groups := self._planner.due(plan_id, known, number))}

        further = []
        if chunk is None and len(due) > 1:
            further = [WorkItem(file._replace(stamp=stamp, sha256=sha256), number) for number in due]
            due = {}
        for number, groups in due.items():
            for group in [] if (sha256, number) in self._scored else groups:
                if (sha256, number) in self._scored:  # The next group scores the frames that this one took.
                    self.commit()
                scored = self._score(file.path, content, number, group, self._planner.sampling(plan_id))
                if media.call("has_changed"):
                    return Failure(_CHANGED, False)
                self._scored[sha256, number] = scored
        if not due and media.call("has_changed"):
            return Failure(_CHANGED, False)
        if chunk is None:
            self._files.append((file._replace(recorded_at=first_date(media.call("dates"))), content))
            if content.shortfall:
                self.result.shortfalls[file.path] = content.shortfall
        if further:
            self._is_decoding = False
            self._is_downloaded = media.call("download")
        return further

    def _describe(self, sha256: bytes, plan_id: int | None) -> Content:
        """Read the facts that are stored about a content that is new to the store."""
        starts = self._media.call("chunk_starts")
        max_pixels = self._planner.groups(plan_id, bool(starts))[0].settings.max_pixels
        picture = self._media.call("picture_digest", max_pixels)
        return Content(sha256, starts, picture, self._media.call("shortfall") if starts else None)

    def _score(
        self, path: str, content: Content, chunk: int, group: VersionGroup, sampling: Sampling
    ) -> ScoredChunk:
        """Score a chunk. Its last frames join the result later, batched with those of the next files."""
        scored, times_s, count = ScoredChunk(content, chunk, group.scope, []), None, 0
        if content.chunk_starts:
            with self._database.transaction() as connection:
                times_s = contents.sampled_times(connection, content.sha256, chunk, group.scope)
        if times_s == []:  # Sampling took no frame of it before.
            return scored
        details = content.chunk_starts, chunk, sampling, times_s or [], group.settings.max_pixels
        for sample in self._media.each("samples", *details):
            Thumbnail(self._database.home, path, content.sha256, sample.time_s).offer(sample.picture)
            self._waiting.append((sample, scored.frames, group))
            count += 1
            if len(self._waiting) >= self._scorer.frames_at_once:
                self._score_waiting()
        if count < len(times_s or []):
            raise OSError("some of its frames can no longer be decoded")
        return scored

    def _score_waiting(self) -> None:
        from sightdb.indexer.scoring.scorer import FrameInput

        waiting = self._waiting
        self._waiting = []
        for _, alike in itertools.groupby(waiting, lambda entry: id(entry[2])):
            samples, targets, (group, *_) = zip(*alike, strict=True)
            scorer = self._scorer.with_settings(self._database, group.settings, group.min_confidence)
            inputs = [FrameInput(sample.picture.size, sample.picture) for sample in samples]
            results = scorer.score_all(inputs, group.wanted)
            for sample, frames, frame, found in zip(samples, targets, inputs, results, strict=True):
                max_pixels = group.settings.max_pixels
                windows = [CachedWindows(key, max_pixels, data) for key, data in frame.kept.items()]
                video = None
                if sample.time_s is not None:
                    video = video_frame_of(sample.picture.pixels, sample.starts_shot, sample.camera_shift)
                frames.append(ScoredFrame(sample.time_s, sample.end_s, frame.size, found, windows, video))
