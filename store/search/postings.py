"""Reads the inverted index best first, and bounds the scores of unread frames (the threshold algorithm)."""

import functools
import math

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Floats, Ints
from sightdb.store.postgres.expressions import raw, real
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.language import Absent, Count, Like, Node, Or
from sightdb.store.search.statements import Query, array_literal

_BEST_FIRST = "ORDER BY confidence DESC, frame_id DESC"
_ENTRIES_PER_SCORING = 12  # Reading so many entries of the index costs about as much as scoring a frame.
_ENTRIES_PER_PROBE = 250
_SHALLOW = 2000  # Up to here, a round costs more than its entries.
MAX_BATCH = 200_000
_ROUNDING = 1e-4  # Bounds are logarithms in float32.


class Postings:
    """A posting list: the frames whose `rank`-th best object of any of the classes is confident enough."""

    def __init__(self, classes: tuple[int, ...], rank: int, min_confidence: float) -> None:
        self._classes = classes
        self._rank = rank
        self._min_confidence = real(min_confidence)
        self._after = ""
        self.frames, self.scores = np.empty(0, np.int64), np.empty(0, np.float32)
        """Those that have been read, and may still matter."""
        self.depth = 0
        self.ceiling = 0.0
        """The best score of any frame that has not been read."""

    def read(self, connection: Connection, count: int) -> None:
        """Append the next `count` entries to `frames` and `scores`, which are log confidences."""
        top = self._top(self._min_confidence, count)
        if len(self._classes) > count:  # So many classes' best entries are a floor for the rest.
            heads = self._top(self._min_confidence, 1, count)
            floor = f"SELECT confidence FROM ({heads}) heads OFFSET {count - 1}"
            top = self._top(f"coalesce(({floor}), {self._min_confidence})", count)
        columns = "string_agg(int8send(frame_id), ''), string_agg(float4send(confidence), '')"
        (packed,) = raw(connection).execute(f"SELECT {columns} FROM ({top}) top", binary=True, prepare=False)
        frames, confidences = np.frombuffer(packed[0] or b"", ">i8"), np.frombuffer(packed[1] or b"", ">f4")
        scores = np.log(confidences.clip(1e-37))
        self.frames, self.scores = np.append(self.frames, frames), np.append(self.scores, scores)
        self.depth += len(frames)
        self.ceiling = -np.inf if len(frames) < count else float(scores[-1])
        if len(frames):
            last = f"{float(confidences[-1])!r}::float8::real, {frames[-1]}"
            self._after = f"AND (confidence, frame_id) < ({last})"

    def _top(self, min_confidence: str, per_class: int, total: int | None = None) -> str:
        one_class = (
            f"SELECT frame_id, confidence FROM {SCHEMA}.detection WHERE class_id = %s AND rank = {self._rank}"
            f" AND confidence >= {min_confidence} {self._after} {_BEST_FIRST} LIMIT {per_class}"
        )
        if len(self._classes) == 1:
            return one_class.replace("%s", str(self._classes[0]))
        entries = one_class.replace("%s", "c")
        lists = f"unnest({array_literal(self._classes)}::int[]) c, LATERAL ({entries}) entry"
        return f"SELECT entry.* FROM {lists} {_BEST_FIRST} LIMIT {total or per_class}"


class Candidates:
    """Picks the frames to score. A frame's upper bound takes each list where it is unread at its ceiling."""

    def __init__(self, query: Query, first_count: int) -> None:
        self._query, self._postings = query, functools.cache(Postings)
        self._lists = {count: self._list(count) for count in self._counts(query.root)}
        self._all = [*dict.fromkeys(self._lists.values())]
        self._first_count, self._taken = first_count, np.empty(0, np.int64)
        self._due = self._all

    def take(self, connection: Connection, limit: int, floor: float) -> tuple[Ints, float]:
        """Read further. Return the ids of frames that may reach `floor`, and a bound on all others, or -1.

        They are about `limit` of the likeliest; or all, if scoring them is cheaper than reading more.
        """
        for postings in self._due:
            postings.read(connection, self._step(postings))
        threshold = math.log(floor) - _ROUNDING if floor > 1e-30 else -1e30
        frames, known, bounds, unread = self._prune(threshold)
        self._due = [postings for postings in self._all if postings.ceiling > -np.inf]
        if unread < threshold:
            self._due = [due for due in self._due if self._is_worth_reading(due, known[due])]
        guesses = self._bound(self._query.root, known) if self._due else bounds
        chosen = _best(guesses, threshold, limit if self._due or not floor else MAX_BATCH)
        # Beside a long list, few frames are known in full. Trying some others raises the floor sooner.
        probes = sum(postings.depth for postings in self._all) // _ENTRIES_PER_PROBE - len(chosen)
        if self._due and probes > 0:
            chosen = np.union1d(chosen, _best(bounds, threshold, probes))
        bounds[chosen] = -np.inf
        self._taken = np.append(self._taken, frames[chosen])
        best = max(float(bounds.max(initial=-np.inf)), unread if unread >= threshold else -np.inf)
        return np.sort(frames[chosen]), math.exp(max(best, -80) + _ROUNDING) if best > -np.inf else -1

    def _prune(self, threshold: float) -> tuple[Ints, dict[Postings, Floats], Floats, float]:
        """Return the frames that may reach `threshold`, their scores by list, their bounds, and the unread's.

        The others leave the lists. If one comes up again, its bound is lower still.
        """
        parts = [self._taken, *(postings.frames for postings in self._all)]
        frames, places = _distinct(np.concatenate(parts))
        taken, *positions, _ = np.split(places, np.cumsum([*map(len, parts)]))
        known = {postings: np.full(len(frames) + 1, -np.inf, np.float32) for postings in self._all}
        for postings, index in zip(self._all, positions, strict=True):
            known[postings][index[::-1]] = postings.scores[::-1]  # A frame's first entry wins.
        highest = {postings: np.maximum(scores, postings.ceiling) for postings, scores in known.items()}
        bounds = self._bound(self._query.root, highest)
        bounds[taken] = -np.inf
        is_viable = bounds[:-1] >= threshold
        for postings, index in zip(self._all, positions, strict=True):
            kept = np.flatnonzero(is_viable[index])
            postings.frames, postings.scores = postings.frames[kept], postings.scores[kept]
        kept = np.flatnonzero(is_viable)
        known = {postings: scores[kept] for postings, scores in known.items()}
        return frames[kept], known, bounds[kept], float(bounds[-1])

    def _step(self, postings: Postings) -> int:
        more = int(postings.depth * (4 if postings.depth < _SHALLOW else 0.6))
        return min(max(self._first_count, more), MAX_BATCH)

    def _is_worth_reading(self, postings: Postings, known: Floats) -> bool:
        """At best it would rule out the candidates that have not appeared in it."""
        return bool(np.count_nonzero(known == -np.inf) * _ENTRIES_PER_SCORING > self._step(postings))

    def _list(self, count: Count) -> Postings:
        """Return a count's posting list. Over several classes, their best object bounds the count."""
        classes, min_confidence, _ = self._query.resolved[count.term]
        return self._postings(classes, count.at_least if len(classes) == 1 else 1, min_confidence)

    def _counts(self, node: Node) -> list[Count]:
        assert not isinstance(node, Absent)
        if isinstance(node, Count):
            return [node]
        return [count for part, _ in self._query.weights(node) for count in self._counts(part)]

    def _bound(self, node: Node, highest: dict[Postings, Floats]) -> Floats:
        """Compute upper bounds on a node's log score. It must agree with `_score` in `statements.py`."""
        assert not isinstance(node, Absent)
        if isinstance(node, Count):
            return highest[self._lists[node]]
        parts = [(self._bound(part, highest), weight) for part, weight in self._query.weights(node)]
        if isinstance(node, Like):
            with np.errstate(divide="ignore"):
                return np.asarray(np.log(sum(weight * np.exp(bound) for bound, weight in parts)))
        combine = np.maximum if isinstance(node, Or) else np.add
        return functools.reduce(combine, (weight * bound for bound, weight in parts))


def _best(scores: Floats, threshold: float, limit: int) -> Ints:
    """Return the indices of up to `limit` of the highest scores that reach `threshold`."""
    reaching = np.flatnonzero(scores >= threshold)
    return reaching[np.argpartition(-scores[reaching], limit)[:limit]] if len(reaching) > limit else reaching


def _distinct(ids: Ints) -> tuple[Ints, Ints]:
    """Return what `np.unique` does with its inverse. Sorting values is much quicker than sorting indices."""
    bits = len(ids).bit_length()
    packed = ids << bits
    packed |= np.arange(len(ids))
    packed.sort()
    ids, is_new, places = packed >> bits, np.ones(len(ids), bool), np.empty(len(ids), np.int64)
    np.not_equal(ids[1:], ids[:-1], out=is_new[1:])
    packed &= (1 << bits) - 1
    places[packed] = np.cumsum(is_new.view(np.int8), dtype=np.int32) - 1
    return np.compress(is_new, ids), places
