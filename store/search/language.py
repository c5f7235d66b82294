"""Parses the query language into a tree in negation normal form: only leaves are negated."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import lark

from sightdb.errors import QueryError

MAX_LENGTH, MAX_NESTING, MAX_TERMS, MAX_COUNT = 2000, 20, 50, 1000


class Condition(NamedTuple):
    """A filter in square brackets, such as `size > 10%`."""

    attribute: str
    """`confidence`, or `size`: the share of the frame that a box covers."""
    sign: str
    value: float


class Term(NamedTuple):
    """A name in a query, with its filters."""

    name: str
    position: int = 0
    """Its offset in the query, for error messages."""
    conditions: tuple[Condition, ...] = ()
    only: bool = False
    """Whether it means the class of that name, and nothing under it."""


@dataclass(frozen=True)
class Count:
    """Matches frames with at least so many objects of a term."""

    term: Term
    at_least: int = 1


@dataclass(frozen=True)
class Related:
    """Matches frames with two objects in a spatial relation, such as `above`."""

    first: Term
    relation: str
    second: Term


@dataclass(frozen=True)
class Absent:
    """Matches frames that were scored for all classes of `leaf`, and that do not match it."""

    leaf: Count | Related


@dataclass(frozen=True)
class And:
    """Matches frames that match every child."""

    children: tuple[Node, ...]


@dataclass(frozen=True)
class Or:
    """Matches frames that match any child."""

    children: tuple[Node, ...]


@dataclass(frozen=True)
class Like:
    """Matches frames with any of an example's objects, each given with its confidence in the example."""

    objects: tuple[tuple[Count, float], ...]


Node = Count | Related | Absent | And | Or | Like

_BREAK = r"""(?![^\s()\[\]"<>=,])"""
_GRAMMAR = rf"""
    ?either: all (_OR all)*
    ?all: unit (_AND unit)*
    ?unit: _NOT unit -> negated
         | _OPEN either _CLOSE
         | term [SIGN WORD] -> counted
         | term RELATION term -> related
    term: (QUOTED | WORD+) ("[" condition ("," condition)* "]")?
    condition: WORD [SIGN WORD]

    _OR.2: /or{_BREAK}/i
    _AND.2: /and{_BREAK}/i
    _NOT.2: /not{_BREAK}/i
    RELATION.2: /(above|below|inside|near|(left|right)\s+of){_BREAK}/i
    QUOTED.2: /"([^"]|"")*"|“[^”]*”|'[^']*'{_BREAK}/
    WORD: /[^\s()\[\]"<>=,]+/
    SIGN: /[<>]=?|==?/
    _OPEN: "("
    _CLOSE: ")"
    %ignore /\s+/
"""
_EXPECTED = {"WORD": "a name or a number", "_AND": "`and`", "_OR": "`or`", "_CLOSE": "`)`", "RSQB": "`]`"}


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, start="either", parser="lalr", lexer="basic")


def check_length(query: str) -> None:
    """Raise a QueryError if the query is too long."""
    if len(query) > MAX_LENGTH:
        raise QueryError(f"a query has at most {MAX_LENGTH:,} characters", query, MAX_LENGTH)


def parse(query: str) -> Node:
    """Return a query's tree, or raise a QueryError that points at the fault."""
    check_length(query)
    try:
        depth = 0
        for token in _parser().lex(query):
            depth += {"_OPEN": 1, "_CLOSE": -1}.get(token.type, 0)
            if depth > MAX_NESTING:
                raise QueryError(f"brackets nest at most {MAX_NESTING} deep", query, token.start_pos or 0)
        node: Node = _Builder(query).transform(_parser().parse(query))
    except lark.UnexpectedCharacters as error:
        raise QueryError("this quote is not closed", query, error.pos_in_stream or 0) from None
    except lark.UnexpectedToken as error:
        accepted = error.accepts or error.expected
        wanted = " or ".join(words for kind, words in _EXPECTED.items() if kind in accepted)
        if error.token.type == "$END":
            raise QueryError(f"the query ends where it needs {wanted}", query, len(query)) from None
        cause = f"expected {wanted}, not {error.token.value!r}; put a name that holds it in double quotes"
        raise QueryError(cause, query, error.token.start_pos or 0) from None
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    if extra := [*dict.fromkeys(terms(node))][MAX_TERMS:]:
        raise QueryError(f"a query has at most {MAX_TERMS} names", query, extra[0].position)
    return node


def leaves(node: Node) -> Iterator[Count | Related | Absent]:
    """Yield a tree's leaves from left to right."""
    if isinstance(node, And | Or):
        yield from (leaf for child in node.children for leaf in leaves(child))
    else:
        yield from (count for count, _ in node.objects) if isinstance(node, Like) else [node]


def terms(node: Node) -> Iterator[Term]:
    """Yield every term in a tree, negated or not."""
    for leaf in leaves(node):
        positive = leaf.leaf if isinstance(leaf, Absent) else leaf
        yield from [positive.term] if isinstance(positive, Count) else [positive.first, positive.second]


def requires_detection(node: Node) -> bool:
    """Return whether every match has a detection. Only then can the index find and rank the matches."""
    if isinstance(node, And | Or):
        return (any if isinstance(node, And) else all)(map(requires_detection, node.children))
    return not isinstance(node, Absent)


def _negated(node: Node) -> Node:
    if isinstance(node, And | Or):
        return (Or if isinstance(node, And) else And)((*map(_negated, node.children),))
    assert not isinstance(node, Like)
    return node.leaf if isinstance(node, Absent) else Absent(node)


class _Builder(lark.visitors.Transformer_NonRecursive[lark.Token, Any]):
    def __init__(self, query: str) -> None:
        super().__init__(visit_tokens=False)
        self._query = query

    def either(self, children: list[Node]) -> Node:
        return Or((*children,))

    def all(self, children: list[Node]) -> Node:
        return And((*children,))

    def negated(self, children: list[Node]) -> Node:
        return _negated(*children)

    def related(self, children: list[Any]) -> Node:
        return Related(children[0], " ".join(children[1].lower().split()), children[2])

    def counted(self, children: list[Any]) -> Node:
        term, sign, word = children
        if sign is None:
            return Count(term)
        if not re.fullmatch(r"[0-9]+", word) or int(word) > MAX_COUNT:
            hint = f"for a confidence, write {term.name}[confidence {sign} 0.8]"
            raise self._error(f"a count is a whole number up to {MAX_COUNT:,}; {hint}", word)
        at_least = {">": int(word) + 1, "<": 0, "<=": 0}.get(sign, int(word))
        fewer_than = {">": None, ">=": None, "<": int(word)}.get(sign, int(word) + 1)
        if fewer_than == 0 or (not at_least and fewer_than is None):
            raise self._error(f"a count is {'never' if fewer_than == 0 else 'always'} {sign} 0", word)
        parts: list[Node] = [Count(term, at_least)] if at_least else []
        if fewer_than:
            parts.append(Absent(Count(term, fewer_than)))
        return And((*parts,)) if len(parts) > 1 else parts[0]

    def term(self, children: list[Any]) -> Term:
        words = [child for child in children if isinstance(child, lark.Token)]
        name = words[0][1:-1].replace('""', '"') if words[0].type == "QUOTED" else " ".join(words)
        conditions = children[len(words) :]
        return Term(name, words[0].start_pos or 0, (*filter(None, conditions),), None in conditions)

    def condition(self, children: list[Any]) -> Condition | None:
        """None stands for `only`."""
        attribute, sign, word = children
        if attribute.lower() == "only" and sign is None:
            return None
        if attribute.lower() not in ("confidence", "size") or sign in (None, "=", "=="):
            raise self._error("expected something like confidence > 0.8, size < 10%, or only", attribute)
        number = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)(%?)", word)
        if not number or (value := float(number[1]) / (100 if number[2] else 1)) > 1:
            raise self._error(f"a {attribute.lower()} is from 0 to 1, or from 0% to 100%", word)
        return Condition(attribute.lower(), str(sign), value)

    def _error(self, cause: str, token: lark.Token) -> QueryError:
        return QueryError(cause, self._query, token.start_pos or 0)
