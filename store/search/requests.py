"""Runs a search: builds a `Query` from the user's text and example, and returns a page of hits."""

import base64
import json
import logging
import os
import zlib
from collections import Counter

from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.results import SHOWN_CONFIDENCE, Hit, Hits
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results.detections import TALLIED
from sightdb.store.search.embeddings import Embeddings, Probe, RoundedEmbedding
from sightdb.store.search.filters import FileFilter
from sightdb.store.search.free_text import interpret, probe_term
from sightdb.store.search.language import Absent, And, Count, Like, Node, Term, leaves, terms
from sightdb.store.search.matches import score_frames
from sightdb.store.search.pages import FIRST, as_hits, page
from sightdb.store.search.resolving import ResolvedTerm, resolve
from sightdb.store.search.statements import Query

log = logging.getLogger(__name__)

Objects = list[tuple[str, float]]
"""The class and confidence of each object in a picture, best first."""

Example = RoundedEmbedding | Objects
"""Its appearance, whose product with a view is their cosine; or in a store without views, its objects."""

_SIMILAR = Term("similar", -1)
_MIN_SIMILARITY = 0.6  # SigLIP gives about 0.48 to unrelated photos, and 0.58 to one such pair in ten.

_MAX_OBJECTS, _MAX_PER_CLASS = 12, 3

_VERSIONS = f"""
    SELECT ids::text, EXISTS (SELECT FROM {SCHEMA}.model_set WHERE versions && ids) FROM (
        SELECT range_agg(int4range(id, id + 1)) FROM {SCHEMA}.model_version WHERE class_id = ANY(%b::int[])
        GROUP BY class_id
    ) classes(ids)
"""
_FRAME_AT = f"""
    SELECT ff.id FROM {SCHEMA}.file f JOIN {SCHEMA}.file_frame ff ON ff.file_id = f.id
    JOIN {SCHEMA}.frame r ON r.id = ff.frame_id
    WHERE f.raw_path = %(path)s AND coalesce(f.stamp = %(stamp)s, true)
    ORDER BY CASE WHEN r.time_s <= %(time)s THEN -r.time_s ELSE 1 + r.time_s END LIMIT 1
"""
_OBJECTS = f"""
    SELECT ff.frame_id, c.name, d.confidence FROM {SCHEMA}.file_frame ff
    LEFT JOIN {SCHEMA}.detection d USING (frame_id) LEFT JOIN {SCHEMA}.class c ON c.id = d.class_id
    WHERE ff.id = %s ORDER BY 3 DESC, 2
"""


def frame_at(connection: Connection, path: str, stamp: str | None, time_s: float) -> int | None:
    """Return the `frame_id` that covers a time in a file, or None if that is not indexed as it is now."""
    parameters = {"path": os.fsencode(path), "stamp": stamp, "time": time_s + 1e-3}
    return next((frame_id for (frame_id,) in raw(connection).execute(_FRAME_AT, parameters)), None)


def objects_in(connection: Connection, frame_id: int) -> tuple[int, Objects]:
    """Return the id that copies of a frame share, and the frame's objects."""
    rows = raw(connection).execute(_OBJECTS, [frame_id], binary=True).fetchall()
    if not rows:
        raise SightdbError(
            f"there is no frame {frame_id}; take a frame_id from a search or from the view frames"
        )
    return rows[0][0], [(name, confidence) for _, name, confidence in rows if name]


def prepare(
    connection: Connection,
    text: str,
    example: Example | None,
    files: FileFilter,
    min_confidence: float | None,
    embeddings: Embeddings,
) -> Query:
    """Parse a query and resolve its names. With an example, the text may be empty."""
    parts, resolved = list[Node](), dict[Term, ResolvedTerm]()
    if text.strip() or example is None:
        parsed, resolved = interpret(connection, text, min_confidence, embeddings)
        parts.append(parsed)
    if isinstance(example, RoundedEmbedding):
        parts.append(Count(_SIMILAR))
        threshold = _MIN_SIMILARITY if min_confidence is None else min_confidence
        resolved[_SIMILAR] = probe_term(Probe(embeddings, example), threshold)
    elif example is not None:
        weakest = _weakest_object(example, SHOWN_CONFIDENCE if min_confidence is None else min_confidence)
        parts.append(_like(example, weakest))
        threshold = weakest if min_confidence is None else min_confidence
        resolved |= {term: resolve(connection, text, term, threshold) for term in terms(parts[-1])}
    root = And((*parts,)) if len(parts) > 1 else parts[0]
    negated = {term for leaf in leaves(root) if isinstance(leaf, Absent) for term in terms(leaf)}
    versions = {}
    for term in (term for term in negated if resolved[term].classes):
        rows = raw(connection).execute(_VERSIONS, [[*resolved[term].classes]]).fetchall()
        versions[term] = [ids for ids, _ in rows] if all(is_swept for _, is_swept in rows) else []
        if not versions[term]:
            log.warning(
                "No frame has been swept for all of %r, so none is known to be without it.", term.name
            )
    query = Query(root, resolved, files, versions)
    if query.probes and embeddings.are_partial():
        log.warning("Some files have no embeddings, and were not searched; `sightdb index` adds theirs.")
        return query._replace(is_partial=True)
    return query


def _weakest_object(example: Objects, min_confidence: float) -> float:
    """Return the confidence from which an example's objects count: half of the best, if that falls short."""
    if not example:
        raise SightdbError("the example shows no object of any class, so there is nothing to compare")
    best = max(confidence for _, confidence in example)
    return min_confidence if best >= min_confidence else best / 2


def _like(example: Objects, min_confidence: float) -> Node:
    """Build the node for an example. A class's second object is a term of its own, so counts matter too."""
    counts, objects = Counter[str](), []
    for name, confidence in example:
        counts[name] += 1
        if confidence >= min_confidence and counts[name] <= _MAX_PER_CLASS:
            objects.append((Count(Term(name, only=True), counts[name]), confidence))
    return Like((*objects[:_MAX_OBJECTS],))


def answer(connection: Connection, query: Query, limit: int, token: str | None) -> Hits:
    """Return a page of hits, from the start or after a token.

    A token holds the last hit's key, and the rarities that ranked it, so a sweep shifts no later page.
    """
    after, passed = FIRST, 0
    digest = zlib.crc32(ascii((query.root, query.files, query.tracks)).encode())
    if _SIMILAR in query.probes:
        digest = zlib.crc32(query.probes[_SIMILAR].query.cells.tobytes(), digest)
    if token is not None:
        try:
            decoded = json.loads(base64.urlsafe_b64decode(token))
            issued_for, passed, score, path, time_s, *rarities = decoded
            after = float(score), os.fsencode(path), float(time_s)
            if issued_for != digest or not 0 <= passed < 2**31 or not all(0 < idf < 100 for idf in rarities):
                raise ValueError
            pairs = zip(query.resolved.items(), rarities, strict=True)
            resolved = {term: old._replace(rarity=float(new)) for (term, old), new in pairs}
            query = query._replace(resolved=resolved)
        except ValueError, TypeError:
            raise SightdbError("that page's token is not from this search; start again without it") from None
    found, last = page(connection, query, limit, after, int(passed))
    hits = Hits(found)
    hits.sql = "" if query.probes else query.statement
    hits.phrases, hits.objects_sql = query.phrases, query.evidence(once=False)
    hits.by_appearance, hits.is_partial = _SIMILAR in query.probes, query.is_partial
    if last:
        state = [digest, passed + limit, last[0], os.fsdecode(last[1]), last[2]]
        state += [term.rarity for term in query.resolved.values()]
        hits.next = base64.urlsafe_b64encode(json.dumps(state, separators=(",", ":")).encode()).decode()
    return hits


def extremes(connection: Connection, name: str, count: int) -> tuple[list[Hit], list[Hit]]:
    """Return a class's best hits, and the weakest that a search shows by default. Both are best first."""
    term = Term(name, only=True)
    resolved = resolve(connection, name, term, SHOWN_CONFIDENCE)
    query = Query(Count(term), {term: resolved}, FileFilter(), {})
    shown = f"SELECT frame_id FROM {SCHEMA}.detection WHERE class_id = {resolved.classes[0]} AND {TALLIED}"
    weakest = f"({shown} ORDER BY confidence LIMIT {count})"
    found = sorted(score_frames(connection, query, weakest, 0), key=lambda match: match.key)[-count:]
    return answer(connection, query, count, None), as_hits(connection, query, found)
