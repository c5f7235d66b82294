"""Compiles a query to SQL expressions about the frame `r`. Only numbers enter them, and no user's text.

A score is a logarithm, or NULL where the frame does not match. `and` takes the mean of its parts,
weighted by their rarity. `or` takes its best part, each raised to the power by which the rarest is rarer.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.store.postgres.boxes import box_area, box_gap, longer_side, same_object, shared_area
from sightdb.store.postgres.expressions import JOIN_FILES, fetch_ids, int_array, real
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results.tracks.listing import TrackFilter
from sightdb.store.search import language
from sightdb.store.search.embeddings import BestViews, Probe
from sightdb.store.search.filters import FileFilter
from sightdb.store.search.language import Absent, And, Count, Like, Node, Or, Related, Term
from sightdb.store.search.resolving import ResolvedTerm

_RELATIONS = {
    "above": f"a.y0 < b.y0 AND a.y1 < b.y1 AND {box_gap('a', 'b', 'x')} < 0",
    "below": f"a.y0 > b.y0 AND a.y1 > b.y1 AND {box_gap('a', 'b', 'x')} < 0",
    "left of": "a.x0 < b.x0 AND a.x1 < b.x1",
    "right of": "a.x0 > b.x0 AND a.x1 > b.x1",
    "inside": f"{shared_area('a', 'b')} >= 0.8 * {box_area('a')} AND {box_area('a')} < {box_area('b')}",
    "near": f"2 * greatest({box_gap('a', 'b', 'x')}, {box_gap('a', 'b', 'y')})"
    f" <= least({longer_side('a')}, {longer_side('b')})",
}
_BOTH = "unnest(ARRAY[a.class_id, b.class_id]), unnest(ARRAY[a.rank, b.rank])"
_LEAST_CONFIDENCE = 2e-37  # It has a logarithm, as a real.
_DETECTION = f"{SCHEMA}.detection"
_SCORED = (
    f"(SELECT range_agg(s.versions) FROM {SCHEMA}.frame this"
    f" JOIN {SCHEMA}.coverage g USING (content_id, chunk)"
    f" JOIN {SCHEMA}.model_set s ON s.id = g.model_set_id WHERE this.id = r.id)"
)


def array_literal(values: Sequence[int]) -> str:
    """Return integers as a quoted Postgres array."""
    return f"'{int_array(values)}'"


def _parts(node: And | Or | Like | Related) -> list[Node]:
    if isinstance(node, Related):
        return [Count(node.first), Count(node.second)]
    if isinstance(node, Like):
        return [count for count, _ in node.objects]
    return [*filter(language.requires_detection, node.children)]


class Query(NamedTuple):
    """A parsed query with its names resolved. Its methods return SQL."""

    root: Node
    resolved: Mapping[Term, ResolvedTerm]
    files: FileFilter
    versions: Mapping[Term, list[str]]
    """For a term that is negated, the versions of each of its classes. Empty if one has seen no frame."""
    left_out: int = 0
    """The id of a frame that never matches."""
    is_partial: bool = False
    """Whether it has probes, and some frames have no views."""
    best_views: Mapping[Term, BestViews] = {}
    """What `rescored` found for each probe. Any other frame matches neither a probe nor its negation."""
    tracks: TrackFilter | None = None
    """If it is given, only the detections of those tracks count."""

    @property
    def probes(self) -> dict[Term, Probe]:
        """Return the terms that are phrases or an example."""
        return {term: meaning.probe for term, meaning in self.resolved.items() if meaning.probe}

    def within_tracks(self, tracks: TrackFilter | None) -> Query:
        """Return the query for the objects of some tracks. Only classes have those."""
        if tracks and self.probes:
            raise SightdbError(
                "--min-seconds needs classes, since phrases and examples have no tracks; "
                "`sightdb class add` makes a class of either"
            )
        return self._replace(tracks=tracks)

    @property
    def phrases(self) -> tuple[str, ...]:
        """Return the names that are taken as free text."""
        return (*dict.fromkeys(term.name for term, probe in self.probes.items() if probe.is_phrase),)

    def rescored(self, connection: Connection, frames: str) -> Query:
        """Return the query with its probes' scores for some frames. `frames` is a SELECT of their ids."""
        if not (probes := self.probes):
            return self
        ids = fetch_ids(connection, frames)
        return self._replace(best_views={term: probe.best_views(ids) for term, probe in probes.items()})

    def matching_views(self, term: Term) -> BestViews:
        """Return those of a probe's best views that are confident enough."""
        best = self.best_views[term]
        is_match = best.confidences >= np.float32(max(self.resolved[term].min_confidence, _LEAST_CONFIDENCE))
        return BestViews._make(column[is_match] for column in best)

    def weights(self, node: And | Or | Like | Related) -> list[tuple[Node, float]]:
        """Return the parts that make up a node's score, each with its weight."""
        parts = _parts(node)
        shares = [*map(self._rarity, parts)]
        if isinstance(node, Like):
            pairs = zip(shares, node.objects, strict=True)
            shares = [rarity * confidence / count.at_least for rarity, (count, confidence) in pairs]
        scaled = (max(shares) / share if isinstance(node, Or) else share / sum(shares) for share in shares)
        return [*zip(parts, scaled, strict=True)]

    def _rarity(self, node: Node) -> float:
        if isinstance(node, Count):
            return self.resolved[node.term].rarity
        assert not isinstance(node, Absent)
        return (sum if isinstance(node, And | Related) else min)([*map(self._rarity, _parts(node))])

    @property
    def final_score(self) -> str:
        """Return the frame's score from 0 to 1, or NULL if it does not match. A negative query scores 1."""
        if not language.requires_detection(self.root):
            return f"CASE WHEN {self.predicate(self.root)} THEN 1::real END"
        scored = f"(SELECT {self._score(self.root)} OFFSET 0) s(log_score)"
        return f"(SELECT exp(greatest(log_score, -80))::real FROM {scored} WHERE log_score IS NOT NULL)"

    @property
    def statement(self) -> str:
        """Return a SELECT of every matching frame, best first. A search gets the same from far fewer."""
        frames = f"{SCHEMA}.frame r"
        if language.requires_detection(self.root):
            frames = f"(SELECT * FROM {frames} WHERE id IN ({self._candidate_frames(self.root)})) r"
        excluded = f" AND r.id <> {self.left_out}" if self.left_out else ""
        return (
            f"SELECT ff.id AS frame_id, f.path, r.time_s, r.end_s, r.score\n"
            f"FROM (\n  SELECT r.*, {self.final_score} AS score\n  FROM {frames} OFFSET 0\n) r\n"
            f"{JOIN_FILES}\nWHERE r.score IS NOT NULL AND {self.files.condition}{excluded}\n"
            "ORDER BY r.score DESC, f.raw_path, r.time_s"
        )

    def _candidate_frames(self, node: Node) -> str:
        """Return a SELECT of the ids of the frames that can match."""
        if isinstance(node, Count):
            term = self.resolved[node.term]
            if term.probe:
                return f"SELECT unnest('{int_array(self.matching_views(node.term).frames)}'::int8[])"
            return (
                f"SELECT frame_id FROM {_DETECTION} WHERE class_id = ANY({array_literal(term.classes)})"
                f" AND confidence >= {real(term.min_confidence)}"
            )
        assert not isinstance(node, Absent)
        parts = _parts(node)
        needed = [max(parts, key=self._rarity)] if isinstance(node, And | Related) else parts
        return " UNION ".join(map(self._candidate_frames, needed))

    def predicate(self, node: Node) -> str:
        """Return the condition that the frame matches a node."""
        if language.requires_detection(node):
            return f"{self._score(node)} IS NOT NULL"
        if isinstance(node, And | Or):
            operator = " AND " if isinstance(node, And) else " OR "
            return f"({operator.join(map(self.predicate, node.children))})"
        assert isinstance(node, Absent)
        if isinstance(node.leaf, Count) and self.resolved[term := node.leaf.term].probe:
            others = np.setdiff1d(self.best_views[term].frames, self.matching_views(term).frames)
            return f"r.id = ANY('{int_array(others)}'::int8[])"
        if not all(self.versions[term] for term in language.terms(node)):
            return "false"
        versions = ",".join(f'"{ids}"' for term in language.terms(node) for ids in self.versions[term])
        return f"({self._score(node.leaf)} IS NULL AND {_SCORED} && ALL('{{{versions}}}'::int4multirange[]))"

    def _score(self, node: Node) -> str:
        assert not isinstance(node, Absent)
        if isinstance(node, Count) and self.resolved[node.term].probe:
            frames, _, confidences, _ = self.matching_views(node.term)
            by_frame = json.dumps(dict(zip(frames.tolist(), confidences.tolist(), strict=True)))
            return f"ln(('{by_frame}'::jsonb -> r.id::text)::float8)"
        if isinstance(node, Count):
            belongs = self._matches_term(node.term, "d", node.at_least > 1)
            best = f"SELECT ln(d.confidence::float8) FROM {_DETECTION} d WHERE {belongs}"
            if len(self.resolved[node.term].classes) == 1 and not (node.term.conditions or self.tracks):
                return f"({best} AND d.rank = {node.at_least})"
            return f"({best} ORDER BY 1 DESC OFFSET {node.at_least - 1} LIMIT 1)"
        weights = self.weights(node)
        if isinstance(node, Related):
            (_, first), (_, second) = weights
            mean = f"{first!r} * ln(a.confidence::float8) + {second!r} * ln(b.confidence::float8)"
            return f"(SELECT max({mean}) {self._pairs(node)})"
        if isinstance(node, Like):
            addends = (f"{weight!r} * coalesce(exp({self._score(part)}), 0)" for part, weight in weights)
            total = "\n    + ".join(addends)
            return f"ln(nullif({total}, 0))"
        scores = [f"{weight!r} * {self._score(part)}" for part, weight in weights]
        if isinstance(node, Or):
            return "greatest(" + ",\n    ".join(scores) + ")"
        total = "(" + "\n    + ".join(scores) + ")"
        if tests := [
            self.predicate(child) for child in node.children if not language.requires_detection(child)
        ]:
            conditions = " AND ".join(["total IS NOT NULL", *tests])
            return f"(SELECT total FROM (SELECT {total} OFFSET 0) s(total)\n    WHERE {conditions})"
        return total

    def _matches_term(self, term: Term, box: str, once: bool = False) -> str:
        """Return the condition that a detection is the term's. `once` keeps only each object's best."""
        classes, min_confidence, *_ = self.resolved[term]
        # Adding 0 keeps Postgres from looking each class up, when the frame has only a few rows.
        among = f"= {classes[0]}" if len(classes) == 1 else f"+ 0 = ANY({array_literal(classes)})"
        parts = [
            f"{box}.frame_id = r.id",
            f"{box}.class_id {among}",
            f"{box}.confidence + 0::real >= {real(max(min_confidence, _LEAST_CONFIDENCE))}",
        ]
        frame_area = f"(SELECT width::float8 * height FROM {SCHEMA}.frame WHERE id = r.id)"
        for attribute, sign, value in term.conditions:
            size = f"{box_area(box)} {sign} {value!r} * {frame_area}"
            parts.append(size if attribute == "size" else f"{box}.confidence + 0::real {sign} {real(value)}")
        if self.tracks:
            parts.append(self.tracks.holds(box, min_confidence))
        if once and len(classes) > 1:
            parts.append(
                f"NOT EXISTS (SELECT FROM {_DETECTION} o WHERE {self._matches_term(term, 'o')}"
                f" AND o.class_id <> {box}.class_id AND {same_object('o', box)}"
                f" AND (o.confidence, o.class_id) > ({box}.confidence, {box}.class_id))"
            )
        return " AND ".join(parts)

    def _pairs(self, node: Related) -> str:
        """Return FROM and WHERE for related pairs. No object is related to itself, under whatever classes."""
        first, second = self._matches_term(node.first, "a"), self._matches_term(node.second, "b")
        parts = [first, second, _RELATIONS[node.relation]]
        if {*self.resolved[node.first].classes} & {*self.resolved[node.second].classes}:
            parts.append(f"NOT {same_object('a', 'b')}")
        return f"FROM {_DETECTION} a, {_DETECTION} b WHERE " + "\n      AND ".join(parts)

    def evidence(self, once: bool = True) -> str:
        """Return a SELECT of the class and rank of each of the frame's detections that the query asks for.

        `once` keeps only the best of a term's classes on each object.
        """
        parts = [
            f"SELECT d.class_id, d.rank FROM {_DETECTION} d WHERE {self._matches_term(leaf.term, 'd', once)}"
            if isinstance(leaf, Count)
            else f"SELECT {_BOTH} {self._pairs(leaf)}"
            for leaf in language.leaves(self.root)
            if isinstance(leaf, Related) or (isinstance(leaf, Count) and not self.resolved[leaf.term].probe)
        ]
        return " UNION ALL ".join(dict.fromkeys(parts)) or "SELECT 0, 0 WHERE false"
