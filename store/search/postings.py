"""Reads the lists of the inverted index, best first."""

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Floats, Ints
from sightdb.results import SHOWN_CONFIDENCE
from sightdb.store.postgres.expressions import raw, real
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import packed_postings
from sightdb.store.results.packed_postings import BEST_FIRST
from sightdb.store.search.embeddings import Probe
from sightdb.store.search.statements import array_literal

MAX_BATCH = 200_000
_FIRST_SHORTLIST = 3000


class Postings:
    """A posting list: the frames whose `rank`-th best object of any of the classes is confident enough."""

    def __init__(self, classes: tuple[int, ...], rank: int, min_confidence: float) -> None:
        self._classes = classes
        self._rank = rank
        self._min_confidence = min_confidence
        self._after = ""
        self.frames, self.scores = np.empty(0, np.int64), np.empty(0, np.float32)
        """Those that have been read, and may still matter."""
        self.depth = 0
        self.ceiling = 0.0
        """The best score of any frame that has not been read."""
        self.is_packed = len(classes) == rank == 1
        """Whether the next entries may be in the class's packed copy."""

    def read(self, connection: Connection, count: int) -> None:
        """Append up to `count` more entries to `frames` and `scores`, which are log confidences."""
        packed = self._read_packed(connection, count) if self.is_packed else None
        frames, confidences, is_last = packed or self._read_index(connection, count)
        scores = np.log(np.maximum(confidences, 1e-37))
        self.frames, self.scores = np.append(self.frames, frames), np.append(self.scores, scores)
        self.depth += len(frames)
        self.ceiling = -np.inf if is_last else float(scores[-1])
        if len(frames):
            last = f"{float(confidences[-1])!r}::float8::real, {frames[-1]}"
            self._after = f"AND (confidence, frame_id) < ({last})"

    def _read_packed(self, connection: Connection, count: int) -> tuple[Ints, Floats, bool] | None:
        frames, confidences, remaining = packed_postings.read(connection, self._classes[0], self.depth, count)
        self.is_packed = remaining > 0
        if not len(frames):
            return None
        wanted = np.count_nonzero(confidences >= np.float32(self._min_confidence))
        is_last = wanted < len(frames) or (not remaining and self._min_confidence >= SHOWN_CONFIDENCE)
        return frames[:wanted], confidences[:wanted], bool(is_last)

    def _read_index(self, connection: Connection, count: int) -> tuple[Ints, Floats, bool]:
        lowest = real(self._min_confidence)
        top = self._top(lowest, count)
        if len(self._classes) > count:  # So many classes' best entries are a floor for the rest.
            floor = f"SELECT confidence FROM ({self._top(lowest, 1, count)}) heads OFFSET {count - 1}"
            top = self._top(f"coalesce(({floor}), {lowest})", count)
        columns = "string_agg(int8send(frame_id), ''), string_agg(float4send(confidence), '')"
        (packed,) = raw(connection).execute(f"SELECT {columns} FROM ({top}) top", binary=True, prepare=False)
        frames, confidences = np.frombuffer(packed[0] or b"", ">i8"), np.frombuffer(packed[1] or b"", ">f4")
        return frames, confidences, len(frames) < count

    def _top(self, min_confidence: str, per_class: int, total: int | None = None) -> str:
        one_class = (
            f"SELECT frame_id, confidence FROM {SCHEMA}.detection WHERE class_id = %s AND rank = {self._rank}"
            f" AND confidence >= {min_confidence} {self._after} {BEST_FIRST} LIMIT {per_class}"
        )
        if len(self._classes) == 1:
            return one_class.replace("%s", str(self._classes[0]))
        entries = one_class.replace("%s", "c")
        lists = f"unnest({array_literal(self._classes)}::int[]) c, LATERAL ({entries}) entry"
        return f"SELECT entry.* FROM {lists} {BEST_FIRST} LIMIT {total or per_class}"


class ProbePostings(Postings):
    """The list of a phrase or an example. It has an entry for each view, with a likely bound on its score."""

    def __init__(self, probe: Probe, min_confidence: float) -> None:
        super().__init__((), 1, min_confidence)
        self._probe, self.is_packed = probe, True
        self._shortlist: tuple[Ints, Floats] = self.frames, self.scores
        self._asked = 0

    def _read_packed(self, connection: Connection, count: int) -> tuple[Ints, Floats, bool]:
        end = self.depth + count
        if end > self._asked:
            self._asked = max(4 * end, _FIRST_SHORTLIST)
            self._shortlist = self._probe.shortlist(self._asked)
        frames, confidences = self._shortlist[0][self.depth : end], self._shortlist[1][self.depth : end]
        wanted = np.count_nonzero(confidences >= np.float32(self._min_confidence))
        return frames[:wanted], confidences[:wanted], bool(wanted < count)
