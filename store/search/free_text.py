"""Tells the query language from free text, and resolves the names that no class has to phrases.

Plain words with an unknown name among them are one phrase, even if they hold `and` or `near`. A query that
quotes, negates, counts or brackets is in the language, and each of its unknown names is a phrase.
"""

import functools
import logging
import re
import unicodedata

from sqlalchemy import Connection

from sightdb.errors import QueryError
from sightdb.results import SHOWN_CONFIDENCE
from sightdb.store.catalog.classes import similar_names
from sightdb.store.catalog.views import GET_EMBEDDINGS
from sightdb.store.search.embeddings import Embeddings, Probe
from sightdb.store.search.language import Absent, Count, Node, Term, check_length, leaves, terms
from sightdb.store.search.resolving import ResolvedTerm, parse_or_name, resolve, unknown_name

log = logging.getLogger(__name__)

LISTED_CONFIDENCE = 0.01
"""How far down a phrase on its own is listed. The best matches of things that are absent lie below this."""

_PROBE_RARITY = 3.0  # As for a class that one frame in twenty shows.
_MISSPELT_RATIO = 0.85  # One letter of five or six is missing or added.
_REMEDY = f"to search for any words, {GET_EMBEDDINGS}"


def probe_term(probe: Probe, min_confidence: float) -> ResolvedTerm:
    """Return the meaning of a term that stands for a phrase or an example."""
    return ResolvedTerm((), min_confidence, _PROBE_RARITY, probe)


def interpret(
    connection: Connection, text: str, min_confidence: float | None, embeddings: Embeddings
) -> tuple[Node, dict[Term, ResolvedTerm]]:
    """Return a query's tree, and what each of its terms stands for. `min_confidence` has defaults."""
    check_length(text)
    whole = Count(Term(" ".join(text.split())))
    try:
        root = parse_or_name(connection, text)
    except QueryError as error:
        if not text.strip() or re.search(r"[<>=\[\]]", text) or text.count("(") != text.count(")"):
            raise
        if not embeddings.stored:
            raise QueryError(f"{error.cause}; {_REMEDY}", text, error.position) from None
        root, resolved = whole, {whole.term: ResolvedTerm((), 0, 0)}
    else:
        threshold = SHOWN_CONFIDENCE if min_confidence is None else min_confidence
        resolved = {term: resolve(connection, text, term, threshold) for term in dict.fromkeys(terms(root))}
    unknown = [term for term, meaning in resolved.items() if not meaning.classes]
    if not unknown:
        return root, resolved
    if not embeddings.stored:
        raise QueryError(f"{unknown_name(connection, unknown[0].name)}; {_REMEDY}", text, unknown[0].position)
    if root is whole or not _uses_the_language(text, root):
        root, unknown, resolved = whole, [whole.term], {}
    phrase = functools.cache(embeddings.phrase)
    for term in unknown:
        _check_phrase(text, root, term)
        if " " not in term.name and (similar := similar_names(connection, term.name, _MISSPELT_RATIO)):
            log.warning("There is no class %r; did you mean %r?", term.name, similar[0])
        if isinstance(root, Count) and not term.conditions:
            floor = LISTED_CONFIDENCE if min_confidence is None else min_confidence
        else:
            floor = resolved[term].min_confidence
        resolved[term] = probe_term(phrase(term.name), floor)
    return root, resolved


def _uses_the_language(text: str, root: Node) -> bool:
    is_quoted = any(text[term.position] in "\"“'" for term in terms(root))
    is_negated = any(isinstance(leaf, Absent) for leaf in leaves(root))
    return is_quoted or is_negated or bool(re.search(r"[<>=\[(]", text))


def _check_phrase(text: str, root: Node, term: Term) -> None:
    if not term.name.strip() or any(
        unicodedata.category(c) in ("Cc", "Cs") for c in "".join(term.name.split())
    ):
        raise QueryError("a phrase must be printable characters", text, term.position)
    is_simple = all(attribute == "confidence" and sign[0] == ">" for attribute, sign, _ in term.conditions)
    uses = (leaf.leaf if isinstance(leaf, Absent) else leaf for leaf in leaves(root) if term in terms(leaf))
    if not is_simple or any(use != Count(term) for use in uses):
        cause = (
            f"{term.name!r} is no class, and a phrase takes no count, relation or filter but a lowest "
            "confidence; `sightdb class add` makes it a class"
        )
        raise QueryError(cause, text, term.position)
