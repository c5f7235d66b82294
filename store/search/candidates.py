"""Picks the frames worth scoring, and bounds the scores of all others (the threshold algorithm)."""

import functools
import math

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Bools, Floats, Ints
from sightdb.store.search.language import Absent, And, Count, Like, Node, Or, Related
from sightdb.store.search.postings import MAX_BATCH, Postings, ProbePostings
from sightdb.store.search.statements import Query

_ENTRIES_PER_SCORING = 12  # Reading so many entries of the index costs about as much as scoring a frame.
_PACKED_PER_ENTRY = 20  # And reading so many packed entries, as much as one of those.
_ENTRIES_PER_PROBE = 250
_SHALLOW = 2000  # Up to here, a round costs more than its entries.
_FIRST_PACKED = 30_000
_MAX_TABLE_BITS, _LEVELS = 24, 65_535
_ROUNDING = 1e-4  # Bounds are logarithms in float32.

_Pruned = tuple[Ints, dict[Postings, Floats], Floats, float]
"""The frames that may reach a threshold, their scores by list, their bounds, and that of the unread ones."""


def candidates_for(query: Query, first_count: int) -> Candidates:
    """Return the quickest way to a query's candidates. Each list is first read `first_count` deep."""
    root = query.root
    parts = [part for part, _ in query.weights(root)] if isinstance(root, And | Related) else []
    required = [
        part for part in parts if isinstance(part, Count) and len(query.resolved[part.term].classes) == 1
    ]
    if required and len(parts) > 1:
        rarest = max(required, key=lambda count: query.resolved[count.term].rarity)
        return _DrivenCandidates(query, first_count, rarest)
    return Candidates(query, first_count)


class Candidates:
    """Picks the frames to score. A frame's upper bound takes each list where it is unread at its ceiling."""

    def __init__(self, query: Query, first_count: int) -> None:
        self._query, self._postings = query, functools.cache(Postings)
        self._lists = {count: self._list(count) for count in self._counts(query.root)}
        self._all = [*dict.fromkeys(self._lists.values())]
        self._first_count, self._taken = first_count, np.empty(0, np.int64)
        self._due = self._all
        self._waiting = 0
        """How many frames that have been read, but not taken, surely beat all that have not."""

    def costs_more_than_scoring(self, frames: int) -> bool:
        """Return whether reading on would bring the cost to more than that of scoring so many frames."""
        unfinished = (postings for postings in self._all if postings.ceiling > -np.inf)
        costs = (self._cost(postings, postings.depth + self._step(postings)) for postings in unfinished)
        return frames <= max(self._first_count, sum(costs))

    def take(
        self, connection: Connection, limit: int, floor: float, among: Ints | None
    ) -> tuple[Ints, float]:
        """Read further. Return the ids of frames that may reach `floor`, and a bound on all others, or -1.

        They are about `limit` of the likeliest; or all, if scoring them is cheaper than reading more.
        `among` has the sorted ids of the only frames that can match, if those are known.
        """
        for postings in self._due if self._waiting < limit else ():
            postings.read(connection, self._step(postings))
        threshold = math.log(floor) - _ROUNDING if floor > 1e-30 else -1e30
        frames, known, bounds, unread = self._prune(threshold, among)
        self._due = [postings for postings in self._all if postings.ceiling > -np.inf]
        if unread < threshold:
            self._due = [due for due in self._due if self._is_worth_reading(due, known[due])]
        guesses = self._bound(self._query.root, known) if self._due else bounds
        chosen = _best(guesses, threshold, limit if self._due or not floor else MAX_BATCH)
        # Beside a long list, few frames are known in full. Trying some others raises the floor sooner.
        entries = sum(postings.depth for postings in self._all if not postings.is_packed)
        probes = entries // _ENTRIES_PER_PROBE - len(chosen)
        if self._due and probes > 0:
            chosen = np.union1d(chosen, _best(bounds, threshold, probes))
        self._waiting = int(np.count_nonzero(guesses >= max(unread, threshold))) - len(chosen)
        bounds[chosen] = -np.inf
        self._taken = np.append(self._taken, frames[chosen])
        best = max(float(bounds.max(initial=-np.inf)), unread if unread >= threshold else -np.inf)
        return np.sort(frames[chosen]), math.exp(max(best, -80) + _ROUNDING) if best > -np.inf else -1

    def _prune(self, threshold: float, among: Ints | None) -> _Pruned:
        """Frames that fall short leave the lists. If one comes up again, its bound is lower still."""
        parts = [self._taken, *(postings.frames for postings in self._all)]
        frames, places = _distinct(np.concatenate(parts))
        taken, *positions, _ = np.split(places, np.cumsum([*map(len, parts)]))
        known = {postings: np.full(len(frames) + 1, -np.inf, np.float32) for postings in self._all}
        for postings, index in zip(self._all, positions, strict=True):
            known[postings][index[::-1]] = postings.scores[::-1]  # A frame's first entry wins.
        highest = {postings: np.maximum(scores, postings.ceiling) for postings, scores in known.items()}
        bounds = self._bound(self._query.root, highest)
        bounds[taken] = -np.inf
        is_viable = (bounds[:-1] >= threshold) & _is_among(frames, among)
        for postings, index in zip(self._all, positions, strict=True):
            kept = np.flatnonzero(is_viable[index])
            postings.frames, postings.scores = postings.frames[kept], postings.scores[kept]
        kept = np.flatnonzero(is_viable)
        known = {postings: scores[kept] for postings, scores in known.items()}
        return frames[kept], known, bounds[kept], float(bounds[-1])

    def _step(self, postings: Postings) -> int:
        more = int(postings.depth * (4 if postings.depth < _SHALLOW else 1 if postings.is_packed else 0.6))
        return min(max(self._first_count, more), MAX_BATCH)

    def _is_worth_reading(self, postings: Postings, known: Floats) -> bool:
        """At best it would rule out the candidates that have not appeared in it."""
        return bool(np.count_nonzero(known == -np.inf) > self._cost(postings, self._step(postings)))

    def _cost(self, postings: Postings, entries: int) -> float:
        """Return how many frames could be scored in the time that reading so many entries takes."""
        return entries / _ENTRIES_PER_SCORING / (_PACKED_PER_ENTRY if postings.is_packed else 1)

    def _list(self, count: Count) -> Postings:
        """Return a count's posting list. Over several classes, their best object bounds the count."""
        classes, min_confidence, _, probe = self._query.resolved[count.term]
        if probe:
            return ProbePostings(probe, min_confidence)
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


class _DrivenCandidates(Candidates):
    """For a query that requires a term. Its list alone gives the frames, and the others are only looked up.

    That saves merging the lists by sorting, which takes longer than reading packed ones.
    """

    def __init__(self, query: Query, first_count: int, required: Count) -> None:
        super().__init__(query, first_count)
        self._driver = self._lists[required]
        self._tables = dict[Postings, _ScoreTable]()

    def _prune(self, threshold: float, among: Ints | None) -> _Pruned:
        driver = self._driver
        is_open = np.isin(driver.frames, self._taken, invert=True) & _is_among(driver.frames, among)
        frames, known = driver.frames[is_open], {driver: driver.scores[is_open]}
        best = {driver: np.full(1, driver.ceiling, np.float32)}
        for postings in self._all:
            if postings is not driver:
                if postings not in self._tables:
                    self._tables[postings] = _ScoreTable(postings)
                table = self._tables[postings]
                table.absorb(postings)
                known[postings], best[postings] = table.scores(frames), table.best
        highest = {postings: np.maximum(scores, postings.ceiling) for postings, scores in known.items()}
        bounds = self._bound(self._query.root, highest)
        kept = np.flatnonzero(bounds >= threshold)
        known = {postings: scores[kept] for postings, scores in known.items()}
        driver.frames, driver.scores = frames[kept], known[driver]
        return driver.frames, known, bounds[kept], float(self._bound(self._query.root, best)[0])

    def _step(self, postings: Postings) -> int:
        return max(super()._step(postings), _FIRST_PACKED if postings.is_packed and postings.depth else 0)


class _ScoreTable:
    """Upper bounds on the scores that have been read of a list, by the low bits of their frames' ids."""

    def __init__(self, postings: Postings) -> None:
        """The list's first entries show roughly how large the ids are."""
        bits = min(int(postings.frames.max(initial=0)).bit_length(), _MAX_TABLE_BITS)
        self._mask = (1 << bits) - 1
        self._levels = np.zeros(1 << bits, np.uint16)
        self.best = np.full(1, postings.scores.max(initial=-np.inf), np.float32)

    def absorb(self, postings: Postings) -> None:
        """Move the entries that have been read out of the list, and into the table."""
        levels = np.ceil(np.exp(postings.scores) * _LEVELS).astype(np.uint16)
        np.maximum.at(self._levels, postings.frames & self._mask, levels)
        postings.frames, postings.scores = postings.frames[:0], postings.scores[:0]

    def scores(self, frames: Ints) -> Floats:
        """Return a bound for each frame, which is minus infinity for most that have not been read."""
        levels = self._levels[frames & self._mask]
        scores, found = np.full(len(frames), -np.inf, np.float32), np.flatnonzero(levels)
        scores[found] = np.log(levels[found] / _LEVELS)
        return scores


def _is_among(frames: Ints, among: Ints | None) -> Bools | bool:
    """Return a mask of the frames that are in a sorted array, which is not empty. All are in None."""
    return (
        True if among is None else np.asarray(among.take(among.searchsorted(frames), mode="clip") == frames)
    )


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
