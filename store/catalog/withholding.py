"""Decides which names of a bulk vocabulary must not label people. `withheld.txt` holds the rules."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection

from sightdb.detect.neural import vocabulary
from sightdb.results import Withheld
from sightdb.store.catalog import entities
from sightdb.store.catalog.names import without_id

_Outcome = Literal["never", "not on people", "harmless"]
_OUTCOMES: tuple[Withheld, ...] = ("never", "not on people")
"""The strictest comes first."""

_HEADING = re.compile(r"\[([a-z ]+): ([a-z ]+)\]")
_WORD = re.compile(r"[^\W_]+")
_LONGEST_PHRASE = 3


def withheld(connection: Connection, classes: Sequence[tuple[str, str | None]]) -> list[Withheld | None]:
    """Return the outcome for each class, given as a name and a MID, by that name and by its loaded entity.

    The answer for one class does not depend on the others.
    """
    by_entity = _by_entity(connection, [mid for _, mid in classes if mid])
    outcomes = []
    for name, mid in classes:
        is_everyday = vocabulary.find(without_id(name), mid) is not None
        found = {withheld_by_name(name, mid), None if is_everyday else by_entity.get(mid or "")}
        outcomes.append(next((outcome for outcome in _OUTCOMES if outcome in found), None))
    return outcomes


def withheld_by_name(name: str, mid: str | None = None) -> Withheld | None:
    """Return the outcome for a class by its name alone. The MID only says whether it is an everyday entry."""
    name, rules = without_id(name), _rules()
    if (index := vocabulary.find(name, mid)) is not None:
        return (
            "not on people" if vocabulary.entries()[index].name in rules["not on people", "entries"] else None
        )
    words = _WORD.findall(name.casefold())
    starts = range(len(words))
    phrases = {" ".join(words[i : i + count + 1]) for i in starts for count in range(_LONGEST_PHRASE)}
    parts = {"names": {" ".join(words)}, "words": phrases, "last words": {*words[-1:]}}
    for outcome in _OUTCOMES:
        if any(not texts.isdisjoint(rules[outcome, part]) for part, texts in parts.items()):
            return outcome
    return None


def _by_entity(connection: Connection, mids: Sequence[str]) -> dict[str, Withheld]:
    rules = _rules()

    def under(outcome: _Outcome) -> set[str]:
        return entities.descendants(connection, [root.split()[0] for root in rules[outcome, "subtrees"]])

    never, not_on_people, harmless = under("never"), under("not on people"), under("harmless")
    # A noun of WordNet that also names a kind of person, like the ship "tramp", would be read as that.
    words_for_people = entities.names_of_type(connection, "noun.person")
    nouns = entities.names_of(connection, [mid for mid in mids if mid.startswith(vocabulary.WORDNET_PREFIX)])
    not_on_people |= {mid for mid, name in nouns.items() if name.lower() in words_for_people}
    outcomes: dict[str, Withheld] = {}
    for mid, types in entities.types_of(connection, mids).items():
        is_abstract = mid not in harmless and not rules["not on people", "types"].isdisjoint(types)
        if mid in never or not rules["never", "types"].isdisjoint(types):
            outcomes[mid] = "never"
        elif is_abstract or mid in not_on_people:
            outcomes[mid] = "not on people"
    return outcomes


@cache
def _rules() -> Mapping[tuple[str, str], set[str]]:
    """Return the listed texts by outcome and by what they match. Each also counts with a plural s."""
    rules = defaultdict[tuple[str, str], set[str]](set)
    headings = []
    for line in Path(__file__).with_name("withheld.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            headings = _HEADING.findall(line)
        elif line and not line.startswith("#"):
            for heading in headings:
                rules[heading] |= {text + ending for text in line.split(", ") for ending in ("", "s")}
    return rules
