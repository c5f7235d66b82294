"""A query as SQL about the frame `r`. Only numbers enter it: no user's text does.

A score is a logarithm, or NULL where the frame does not match. `and` takes the mean of its parts,
weighted by their rarity. `or` takes its best part, each raised to the power by which the rarest is rarer.
"""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sightdb.store.postgres.expressions import (
    JOIN_FILES,
    below,
    box_area,
    box_gap,
    real,
    same_object,
    shared_area,
)
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.language import (
    Absent,
    All,
    Count,
    Either,
    Like,
    Node,
    Related,
    Term,
    leaves,
    needs_an_object,
    terms,
)
from sightdb.store.search.resolving import ResolvedTerm


def _longer_side(box: str) -> str:
    return f"greatest({box}.x1::float8 - {box}.x0, {box}.y1::float8 - {box}.y0)"


_RELATIONS = {
    "above": f"a.y0 < b.y0 AND a.y1 < b.y1 AND {box_gap('a', 'b', 'x')} < 0",
    "below": f"a.y0 > b.y0 AND a.y1 > b.y1 AND {box_gap('a', 'b', 'x')} < 0",
    "left of": "a.x0 < b.x0 AND a.x1 < b.x1",
    "right of": "a.x0 > b.x0 AND a.x1 > b.x1",
    "inside": f"{shared_area('a', 'b')} >= 0.8 * {box_area('a')} AND {box_area('a')} < {box_area('b')}",
    "near": f"2 * greatest({box_gap('a', 'b', 'x')}, {box_gap('a', 'b', 'y')})"
    f" <= least({_longer_side('a')}, {_longer_side('b')})",
}
_BOTH = "unnest(ARRAY[a.class_id, b.class_id]), unnest(ARRAY[a.rank, b.rank])"
_DETECTION = f"{SCHEMA}.detection"
_SCORED = (
    f"(SELECT range_agg(s.versions) FROM {SCHEMA}.frame own"
    f" JOIN {SCHEMA}.coverage g USING (content_id, chunk)"
    f" JOIN {SCHEMA}.model_set s ON s.id = g.model_set_id WHERE own.id = r.id)"
)


def array_literal(values: Sequence[int]) -> str:
    return "'{" + ",".join(map(str, values)) + "}'"


def _parts(node: All | Either | Like | Related) -> list[Node]:
    if isinstance(node, Related):
        return [Count(node.first), Count(node.second)]
    return (
        [count for count, _ in node.objects]
        if isinstance(node, Like)
        else [*filter(needs_an_object, node.children)]
    )


class FileFilter(NamedTuple):
    """Which files are searched."""

    collection_id: int | None = None
    path: str | None = None
    """A file, or a folder."""

    @property
    def condition(self) -> str:
        """On the file `f`."""
        parts = ["NOT f.missing"] + [f"f.collection_id = {self.collection_id}"] * bool(self.collection_id)
        if self.path:
            own, first, beyond = (f"'\\x{one.hex()}'" for one in (os.fsencode(self.path), *below(self.path)))
            parts += [f"f.raw_path >= {own}", f"f.raw_path < {beyond}"]
            parts.append(f"(f.raw_path = {own} OR f.raw_path > {first})")
        return " AND ".join(parts)


class Query(NamedTuple):
    root: Node
    resolved: Mapping[Term, ResolvedTerm]
    files: FileFilter
    versions: Mapping[Term, list[str]]
    """For a term that is negated, the versions of each of its classes. Empty if one has seen no frame."""
    left_out: int = 0
    """The id of a frame that never matches."""

    def weights(self, node: All | Either | Like | Related) -> list[tuple[Node, float]]:
        """The parts that make up a node's score, with what each is multiplied by."""
        shares = [*map(self._rarity, parts := _parts(node))]
        if isinstance(node, Like):
            shares = [
                own * sure / count.least for own, (count, sure) in zip(shares, node.objects, strict=True)
            ]
        scaled = (max(shares) / own if isinstance(node, Either) else own / sum(shares) for own in shares)
        return [*zip(parts, scaled, strict=True)]

    def _rarity(self, node: Node) -> float:
        if isinstance(node, Count):
            return self.resolved[node.term].rarity
        assert not isinstance(node, Absent)
        return (sum if isinstance(node, All | Related) else min)([*map(self._rarity, _parts(node))])

    @property
    def final_score(self) -> str:
        """From 0 to 1. A query that needs no object gives 1."""
        if not needs_an_object(self.root):
            return f"CASE WHEN {self.holds(self.root)} THEN 1::real END"
        scored = f"(SELECT {self._score(self.root)} OFFSET 0) s(own)"
        return f"(SELECT exp(greatest(own, -80))::real FROM {scored} WHERE own IS NOT NULL)"

    @property
    def statement(self) -> str:
        """Defines the answer: every matching frame, best first. A search runs it on far fewer."""
        frames = f"{SCHEMA}.frame r"
        if needs_an_object(self.root):
            frames = f"(SELECT * FROM {frames} WHERE id IN ({self._showing(self.root)})) r"
        return (
            f"SELECT ff.id AS frame_id, f.path, r.time_s, r.end_s, r.score\n"
            f"FROM (\n  SELECT r.*, {self.final_score} AS score\n  FROM {frames} OFFSET 0\n) r\n{JOIN_FILES}\n"
            f"WHERE r.score IS NOT NULL AND"
            f" {self.files.condition}{f' AND r.id <> {self.left_out}' * bool(self.left_out)}\n"
            "ORDER BY r.score DESC, f.raw_path, r.time_s"
        )

    def _showing(self, node: Node) -> str:
        """The frames that can match."""
        if isinstance(node, Count):
            own = self.resolved[node.term]
            return (
                f"SELECT frame_id FROM {_DETECTION} WHERE class_id = ANY({array_literal(own.classes)})"
                f" AND confidence >= {real(own.min_confidence)}"
            )
        assert not isinstance(node, Absent)
        parts = _parts(node)
        needed = [max(parts, key=self._rarity)] if isinstance(node, All | Related) else parts
        return " UNION ".join(map(self._showing, needed))

    def holds(self, node: Node) -> str:
        if needs_an_object(node):
            return f"{self._score(node)} IS NOT NULL"
        if isinstance(node, All | Either):
            joint = " AND " if isinstance(node, All) else " OR "
            return f"({joint.join(map(self.holds, node.children))})"
        assert isinstance(node, Absent)
        if not all(self.versions[term] for term in terms(node)):
            return "false"
        versions = ",".join(f'"{own}"' for term in terms(node) for own in self.versions[term])
        return f"({self._score(node.leaf)} IS NULL AND {_SCORED} && ALL('{{{versions}}}'::int4multirange[]))"

    def _score(self, node: Node) -> str:
        assert not isinstance(node, Absent)
        if isinstance(node, Count):
            belongs = self._is(node.term, "d", node.least > 1)
            own = f"SELECT ln(d.confidence::float8) FROM {_DETECTION} d WHERE {belongs}"
            if len(self.resolved[node.term].classes) == 1 and not node.term.conditions:
                return f"({own} AND d.rank = {node.least})"
            return f"({own} ORDER BY 1 DESC OFFSET {node.least - 1} LIMIT 1)"
        weights = self.weights(node)
        if isinstance(node, Related):
            mean = " + ".join(
                f"{own!r} * ln({box}.confidence::float8)" for box, (_, own) in zip("ab", weights, strict=True)
            )
            return f"(SELECT max({mean}) {self._pairs(node)})"
        if isinstance(node, Like):
            total = "\n    + ".join(
                f"{own!r} * coalesce(exp({self._score(part)}), 0)" for part, own in weights
            )
            return f"ln(nullif({total}, 0))"
        scores = [f"{own!r} * {self._score(part)}" for part, own in weights]
        if isinstance(node, Either):
            return "greatest(" + ",\n    ".join(scores) + ")"
        total = "(" + "\n    + ".join(scores) + ")"
        if tests := [self.holds(child) for child in node.children if not needs_an_object(child)]:
            return (
                f"(SELECT own FROM (SELECT {total} OFFSET 0) s(own)\n    WHERE own IS NOT NULL"
                f" AND {' AND '.join(tests)})"
            )
        return total

    def _is(self, term: Term, box: str, once: bool = False) -> str:
        """Whether a detection of the frame is one of the term's. With `once`, only its object's best is."""
        classes, least, _ = self.resolved[term]
        # Adding 0 keeps Postgres from looking each class up, when the frame has only a few rows.
        among = f"= {classes[0]}" if len(classes) == 1 else f"+ 0 = ANY({array_literal(classes)})"
        parts = [
            f"{box}.frame_id = r.id",
            f"{box}.class_id {among}",
            f"{box}.confidence + 0::real >= {real(max(least, 2e-37))}",
        ]
        frame_area = f"(SELECT width::float8 * height FROM {SCHEMA}.frame WHERE id = r.id)"
        for subject, sign, value in term.conditions:
            size = f"{box_area(box)} {sign} {value!r} * {frame_area}"
            parts.append(size if subject == "size" else f"{box}.confidence + 0::real {sign} {real(value)}")
        if once and len(classes) > 1:
            parts.append(
                f"NOT EXISTS (SELECT FROM {_DETECTION} o WHERE {self._is(term, 'o')}"
                f" AND o.class_id <> {box}.class_id AND {same_object('o', box)}"
                f" AND (o.confidence, o.class_id) > ({box}.confidence, {box}.class_id))"
            )
        return " AND ".join(parts)

    def _pairs(self, node: Related) -> str:
        """Nothing is related to itself, under whichever names."""
        parts = [self._is(node.first, "a"), self._is(node.second, "b"), _RELATIONS[node.relation]]
        if {*self.resolved[node.first].classes} & {*self.resolved[node.second].classes}:
            parts.append(f"NOT {same_object('a', 'b')}")
        return f"FROM {_DETECTION} a, {_DETECTION} b WHERE " + "\n      AND ".join(parts)

    @property
    def evidence(self) -> str:
        """The class and rank of each detection in the frame that the query asks for."""
        parts = [
            f"SELECT d.class_id, d.rank FROM {_DETECTION} d WHERE {self._is(leaf.term, 'd', True)}"
            if isinstance(leaf, Count)
            else f"SELECT {_BOTH} {self._pairs(leaf)}"
            for leaf in leaves(self.root)
            if not isinstance(leaf, Absent)
        ]
        return " UNION ALL ".join(dict.fromkeys(parts)) or "SELECT 0, 0 WHERE false"
