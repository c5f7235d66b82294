"""Reads the inverted index from the top, and says how well the frames not yet scored could do."""

import functools

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.geometry import Array
from sightdb.store.expressions import raw
from sightdb.store.schema import SCHEMA
from sightdb.store.search.language import Absent, Count, Either, Like, Node
from sightdb.store.search.statements import Query, numbers, real

_ENTRY = np.dtype([("frame", ">i8"), ("confidence", ">f4")])
_BEST_FIRST = "ORDER BY confidence DESC, frame_id DESC"


class Postings:
    """The frames whose `rank`-th object of one of some classes has a confidence of `least` or more."""

    def __init__(self, classes: tuple[int, ...], rank: int, least: float) -> None:
        self._classes = classes
        self._rank = rank
        self._least = real(least)
        self._after = ""
        self.frames, self.scores = np.empty(0, np.int64), np.empty(0)
        self.ceiling = 0.0
        """The best score of any frame that has not been read."""

    def read(self, connection: Connection, count: int) -> None:
        if self.ceiling == -np.inf:
            return
        top = self._top(self._least, count)
        if len(self._classes) > count:  # So many classes' best entries are a floor for the rest.
            floor = f"SELECT confidence FROM ({self._top(self._least, 1, count)}) heads OFFSET {count - 1}"
            top = self._top(f"coalesce(({floor}), {self._least})", count)
        packed = f"SELECT string_agg(int8send(frame_id) || float4send(confidence), '') FROM ({top}) top"
        ((entries,),) = raw(connection).execute(packed, binary=True, prepare=False)
        new = np.frombuffer(entries or b"", _ENTRY)
        scores = np.log(new["confidence"].astype(np.float64).clip(1e-38))
        self.frames = np.append(self.frames, new["frame"])
        self.scores = np.append(self.scores, scores)
        self.ceiling = -np.inf if len(new) < count else scores[-1]
        for frame, confidence in new[-1:].tolist():
            self._after = f"AND (confidence, frame_id) < ({confidence!r}::float8::real, {frame})"

    def _top(self, least: str, each: int, together: int | None = None) -> str:
        one = (
            f"SELECT frame_id, confidence FROM {SCHEMA}.detection WHERE class_id = %s AND rank = {self._rank}"
            f" AND confidence >= {least} {self._after} {_BEST_FIRST} LIMIT {each}"
        )
        if len(self._classes) == 1:
            return one.replace("%s", str(self._classes[0]))
        every = f"unnest({numbers(self._classes)}::int[]) c, LATERAL ({one.replace('%s', 'c')}) own"
        return f"SELECT own.* FROM {every} {_BEST_FIRST} LIMIT {together or each}"


class Prospects:
    """A frame's score is at most what its parts give, with each unread one at its list's ceiling."""

    def __init__(self, query: Query) -> None:
        self._query, self._postings = query, functools.cache(Postings)
        self._lists = {count: self._list(count) for count in self._counts(query.root)}
        self._taken = np.empty(0, np.int64)

    @property
    def are_guesses(self) -> bool:
        """Whether a frame's score can depend on a list that has not shown it yet."""
        return sum(own.ceiling > -np.inf for own in {*self._lists.values()}) > 1

    def deepen(self, connection: Connection, count: int) -> int:
        """Read so many more of each list. Returns how many entries have been read in all."""
        for own in {*self._lists.values()}:
            own.read(connection, count)
        return sum(len(own.frames) for own in {*self._lists.values()})

    def take(self, most: int, floor: float) -> tuple[Array, float]:
        """The most promising frames that may reach `floor`, and the best score that any other could have."""
        lists = [*{*self._lists.values()}]
        frames, places = _distinct(np.concatenate([self._taken, *(own.frames for own in lists)]))
        taken, *known = np.split(places, np.cumsum([len(self._taken), *(len(own.frames) for own in lists)]))
        # The last place stands for any frame that has not been read.
        highest = {own: np.full(len(frames) + 1, own.ceiling) for own in lists}
        for own, index in zip(lists, known, strict=False):
            np.maximum.at(highest[own], index, own.scores)
        with np.errstate(divide="ignore"):
            bounds = self._bound(self._query.root, highest)
        bounds = np.where(bounds > -np.inf, np.exp(bounds.clip(-80)) * (1 + 1e-6), -1)  # Scores are rounded.
        bounds[taken] = -1
        chosen = np.flatnonzero(bounds[:-1] >= max(floor, 0))
        if len(chosen) > most:
            chosen = chosen[np.argpartition(-bounds[chosen], most)[:most]]
        bounds[chosen], self._taken = -1, np.append(self._taken, frames[chosen])
        return np.sort(frames[chosen]), float(bounds.max())

    def _list(self, count: Count) -> Postings:
        """A count of several classes is no surer than their best object."""
        classes, least, _ = self._query.meanings[count.term]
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
            return np.asarray(np.log(sum(weight * np.exp(own) for own, weight in parts)))
        return functools.reduce(
            np.maximum if isinstance(node, Either) else np.add, (weight * own for own, weight in parts)
        )


def _distinct(ids: Array) -> tuple[Array, Array]:
    """What `np.unique` gives with its inverse. Sorting values is much quicker than sorting indices."""
    bits = len(ids).bit_length()
    packed = np.sort(ids << bits | np.arange(len(ids)))
    places = np.empty(len(ids), np.int64)
    is_new = np.diff(packed >> bits, prepend=-1) != 0
    places[packed & (1 << bits) - 1] = np.cumsum(is_new) - 1
    return packed[is_new] >> bits, places
