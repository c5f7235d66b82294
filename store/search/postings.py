"""Reads the inverted index from the top, and says how well the frames not yet scored could do."""

import functools
import math

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Array
from sightdb.store.postgres.expressions import raw, real
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.language import Absent, Count, Either, Like, Node
from sightdb.store.search.statements import Query, array_literal

_BEST_FIRST = "ORDER BY confidence DESC, frame_id DESC"
_ENTRIES_A_SCORING = 12  # Reading so many entries of the index costs about as much as scoring a frame.
_ENTRIES_A_TRY = 250
_SHALLOW = 2000  # Up to here, a round costs more than its entries.
MOST_AT_ONCE = 200_000
_ROUNDING = 1e-4  # Bounds are logarithms in float32.


class Postings:
    """The frames whose `rank`-th object of one of some classes has a confidence of `least` or more."""

    def __init__(self, classes: tuple[int, ...], rank: int, least: float) -> None:
        self._classes = classes
        self._rank = rank
        self._least = real(least)
        self._after = ""
        self.frames, self.scores = np.empty(0, np.int64), np.empty(0, np.float32)
        """Those that have been read, and may still matter."""
        self.depth = 0
        self.ceiling = 0.0
        """The best score of any frame that has not been read."""

    def read(self, connection: Connection, count: int) -> None:
        top = self._top(self._least, count)
        if len(self._classes) > count:  # So many classes' best entries are a floor for the rest.
            floor = f"SELECT confidence FROM ({self._top(self._least, 1, count)}) heads OFFSET {count - 1}"
            top = self._top(f"coalesce(({floor}), {self._least})", count)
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

    def _top(self, least: str, each: int, together: int | None = None) -> str:
        one = (
            f"SELECT frame_id, confidence FROM {SCHEMA}.detection WHERE class_id = %s AND rank = {self._rank}"
            f" AND confidence >= {least} {self._after} {_BEST_FIRST} LIMIT {each}"
        )
        if len(self._classes) == 1:
            return one.replace("%s", str(self._classes[0]))
        every = f"unnest({array_literal(self._classes)}::int[]) c, LATERAL ({one.replace('%s', 'c')}) own"
        return f"SELECT own.* FROM {every} {_BEST_FIRST} LIMIT {together or each}"


class Prospects:
    """A frame's score is at most what its parts give, with each unread one at its list's ceiling."""

    def __init__(self, query: Query, first_count: int) -> None:
        self._query, self._postings = query, functools.cache(Postings)
        self._lists = {count: self._list(count) for count in self._counts(query.root)}
        self._all = [*dict.fromkeys(self._lists.values())]
        self._first_count, self._taken = first_count, np.empty(0, np.int64)
        self._due = self._all

    def take(self, connection: Connection, most: int, floor: float) -> tuple[Array, float]:
        """Read on. Returns frames that may reach `floor`, and the best score that any other could have.

        They are about `most` of the likeliest; or all, if scoring them is cheaper than reading more.
        """
        for own in self._due:
            own.read(connection, self._step(own))
        least = math.log(floor) - _ROUNDING if floor > 1e-30 else -1e30
        frames, known, bounds, unread = self._hopeful(least)
        self._due = [own for own in self._all if own.ceiling > -np.inf]
        if unread < least:
            self._due = [own for own in self._due if self._is_worth_reading(own, known[own])]
        guesses = self._bound(self._query.root, known) if self._due else bounds
        chosen = _best(guesses, least, most if self._due or not floor else MOST_AT_ONCE)
        # Beside a long list, few frames are known in full. Trying some others raises the floor sooner.
        tries = sum(own.depth for own in self._all) // _ENTRIES_A_TRY - len(chosen)
        if self._due and tries > 0:
            chosen = np.union1d(chosen, _best(bounds, least, tries))
        bounds[chosen] = -np.inf
        self._taken = np.append(self._taken, frames[chosen])
        best = max(float(bounds.max(initial=-np.inf)), unread if unread >= least else -np.inf)
        return np.sort(frames[chosen]), math.exp(max(best, -80) + _ROUNDING) if best > -np.inf else -1

    def _hopeful(self, least: float) -> tuple[Array, dict[Postings, Array], Array, float]:
        """The frames that may reach `least`, their scores in each list, their bounds, and that of the unread.

        The others leave the lists. If one comes up again, its bound is lower still.
        """
        parts = [self._taken, *(own.frames for own in self._all)]
        frames, places = _distinct(np.concatenate(parts))
        taken, *shown, _ = np.split(places, np.cumsum([*map(len, parts)]))
        known = {own: np.full(len(frames) + 1, -np.inf, np.float32) for own in self._all}
        for own, index in zip(self._all, shown, strict=True):
            known[own][index[::-1]] = own.scores[::-1]  # Of several classes' entries, the first stays.
        bounds = self._bound(
            self._query.root, {own: np.maximum(known[own], own.ceiling) for own in self._all}
        )
        bounds[taken] = -np.inf
        is_hopeful = bounds[:-1] >= least
        for own, index in zip(self._all, shown, strict=True):
            kept = np.flatnonzero(is_hopeful[index])
            own.frames, own.scores = own.frames[kept], own.scores[kept]
        kept = np.flatnonzero(is_hopeful)
        return frames[kept], {own: known[own][kept] for own in self._all}, bounds[kept], float(bounds[-1])

    def _step(self, own: Postings) -> int:
        more = int(own.depth * (4 if own.depth < _SHALLOW else 0.6))
        return min(max(self._first_count, more), MOST_AT_ONCE)

    def _is_worth_reading(self, own: Postings, known: Array) -> bool:
        """At best it would rule out the hopeful frames that it has not shown."""
        return bool(np.count_nonzero(known == -np.inf) * _ENTRIES_A_SCORING > self._step(own))

    def _list(self, count: Count) -> Postings:
        """A count of several classes is no surer than their best object."""
        classes, least, _ = self._query.resolved[count.term]
        return self._postings(classes, count.least if len(classes) == 1 else 1, least)

    def _counts(self, node: Node) -> list[Count]:
        assert not isinstance(node, Absent)
        return (
            [node]
            if isinstance(node, Count)
            else [own for part, _ in self._query.weights(node) for own in self._counts(part)]
        )

    def _bound(self, node: Node, highest: dict[Postings, Array]) -> Array:
        """The twin of the score in `statements.py`."""
        assert not isinstance(node, Absent)
        if isinstance(node, Count):
            return highest[self._lists[node]]
        parts = [(self._bound(part, highest), weight) for part, weight in self._query.weights(node)]
        if isinstance(node, Like):
            with np.errstate(divide="ignore"):
                return np.asarray(np.log(sum(weight * np.exp(own) for own, weight in parts)))
        return functools.reduce(
            np.maximum if isinstance(node, Either) else np.add, (weight * own for own, weight in parts)
        )


def _best(scores: Array, least: float, most: int) -> Array:
    """The indices of up to `most` of the highest that reach `least`."""
    reaching = np.flatnonzero(scores >= least)
    return reaching[np.argpartition(-scores[reaching], most)[:most]] if len(reaching) > most else reaching


def _distinct(ids: Array) -> tuple[Array, Array]:
    """What `np.unique` gives with its inverse. Sorting values is much quicker than sorting indices."""
    bits = len(ids).bit_length()
    packed = ids << bits
    packed |= np.arange(len(ids))
    packed.sort()
    ids, is_new, places = packed >> bits, np.ones(len(ids), bool), np.empty(len(ids), np.int64)
    np.not_equal(ids[1:], ids[:-1], out=is_new[1:])
    packed &= (1 << bits) - 1
    places[packed] = np.cumsum(is_new.view(np.int8), dtype=np.int32) - 1
    return np.compress(is_new, ids), places
