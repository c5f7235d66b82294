"""The everyday vocabulary: a tree of common names, read from `everyday.txt`."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, cast

PATH = Path(__file__).with_name("everyday.txt")
WORDNET_PREFIX = "/wn/"

Role = Literal["thing", "part", "scene"]

_INDENT = 2
_GENERAL = (
    "animal", "mammal", "rodent", "reptile", "vehicle", "land vehicle", "aircraft", "furniture", "appliance",
    "electronics", "tableware", "cutlery", "cookware", "kitchen utensil", "food", "fruit", "vegetable",
    "dessert", "drink", "plant", "musical instrument", "tool", "weapon", "sports equipment", "toy",
    "clothing", "footwear", "jewelry", "room", "sport",
)  # fmt: skip
_SEPARATORS = re.compile(r"[\s_-]+")


class Entry(NamedTuple):
    """One name. Entries are in depth-first order, and each is a kind of its parent."""

    name: str
    aliases: tuple[str, ...]
    ids: tuple[str, ...]
    """Freebase MIDs, the best one first, and then WordNet ids such as `/wn/n02084071`."""
    role: Role
    parent: int | None
    end: int
    """The index past the last descendant: `entries()[i:end]` are entry `i` and its members."""


@cache
def entries() -> Sequence[Entry]:
    """Return the entries, in the order of the file."""
    found: list[Entry] = []
    ancestors: list[int] = []
    role: Role = "thing"
    for line in PATH.read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            role = cast(Role, line.strip("[]"))
        elif line and not line.startswith("#"):
            name, aliases, ids = (field.strip() for field in f"{line}||".split("|")[:3])
            del ancestors[line.index(name) // _INDENT :]
            parent = ancestors[-1] if ancestors else None
            ancestors.append(len(found))
            synonyms = tuple(aliases.split(", ")) if aliases else ()
            found.append(Entry(name, synonyms, tuple(ids.split()), role, parent, len(found) + 1))
    for entry_index in reversed(range(len(found))):
        parent, end = found[entry_index].parent, found[entry_index].end
        if parent is not None and found[parent].end < end:
            found[parent] = found[parent]._replace(end=end)
    return tuple(found)


def level_of(index: int) -> Literal["general", "kind", "finer"]:
    """Return whether an entry is at the level that people name things by, like dog, or above or below."""
    entry = entries()[index]
    if entry.name in _GENERAL:
        return "general"
    return "kind" if entry.parent is None or entries()[entry.parent].name in _GENERAL else "finer"


def tag_role(index: int) -> str | None:
    """Return an entry's role among tags. Parts of bodies and vehicles have none, nor has mere clothing."""
    entry, level = entries()[index], level_of(index)
    if entry.role == "scene":
        return "general" if level == "general" else "scene"
    by_name = _indexes()[1]
    is_worn, is_of_a_building = (
        by_name["clothing"] <= index <= by_name["wristwatch"],
        index >= by_name["door"],
    )
    return level if entry.role == "thing" or (level != "general" and (is_worn or is_of_a_building)) else None


def squash(name: str) -> str:
    """Return a name without case, spaces, hyphens and underscores, which is how names are compared."""
    return _SEPARATORS.sub("", name.casefold())


def find(name: str, mid: str | None = None) -> int | None:
    """Return the index of the entry that a class stands for, or None.

    A listed id decides. Otherwise the name or an alias matches, unless `mid` shows that another sense is
    meant: it is a WordNet id, or it is a Freebase MID and the entry lists a different one.
    """
    by_id, by_name = _indexes()
    if mid in by_id:
        return by_id[mid]
    index = by_name.get(squash(name))
    if index is None or mid is None:
        return index
    if mid.startswith(WORDNET_PREFIX):
        return None
    return None if _is_freebase(mid) and any(map(_is_freebase, entries()[index].ids)) else index


def _is_freebase(mid: str) -> bool:
    return mid.startswith(("/m/", "/g/"))


@cache
def _indexes() -> tuple[dict[str, int], dict[str, int]]:
    numbered = list(enumerate(entries()))
    return (
        {mid: index for index, entry in numbered for mid in entry.ids},
        {squash(name): index for index, entry in numbered for name in (entry.name, *entry.aliases)},
    )
