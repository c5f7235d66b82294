"""Validates and normalises the names of classes, entities, collections and manifest columns."""

import re
import unicodedata

from sightdb.detect.neural import vocabulary
from sightdb.errors import SightdbError

MAX_NAME_LENGTH = 200
MAX_PATH_BYTES = 2000
"""Longer keys do not fit a Postgres index."""

_MID = re.compile(r"/?([mg])(?:/|\.(?=\d))([0-9a-z_]{2,32})", re.IGNORECASE | re.ASCII)
_OTHER_ID = re.compile(r"/?(wn(?=/n\d{8}$)|(?<=/)everyday)/([0-9a-z_]{2,40})", re.IGNORECASE | re.ASCII)
_IMAGENET_ID = re.compile(r"n\d{8}", re.IGNORECASE | re.ASCII)
_APPENDED_ID = re.compile(r" \(/[a-z]+/\w+(, \w+)?\)$")
_PLURAL_ENDINGS = (
    ("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"), ("men", "man"), ("children", "child"),
    ("people", "person"), ("mice", "mouse"), ("geese", "goose"), ("feet", "foot"), ("teeth", "tooth"),
    ("oxen", "ox"), ("cacti", "cactus"), ("fungi", "fungus"),
)  # fmt: skip


def as_mid(text: str) -> str | None:
    """Return an entity's id in the form /m/0bt9lr, or None for other text.

    It may be Freebase's, also as the dump's m.0bt9lr; WordNet's, like /wn/n02084071; or the everyday
    vocabulary's own, like /everyday/group_photo.
    """
    match = _MID.fullmatch(text.strip()) or _OTHER_ID.fullmatch(text.strip())
    return f"/{match[1]}/{match[2]}".lower() if match else None


def as_id(text: str) -> str | None:
    """Do as `as_mid`, where an id is expected: ImageNet's n02084071 counts too, though it could be a name."""
    return as_mid(f"/wn/{text.strip()}" if _IMAGENET_ID.fullmatch(text.strip()) else text)


def without_id(name: str) -> str:
    """Return a class's name without the id that was appended to tell it from its namesakes."""
    return _APPENDED_ID.sub("", name)


def checked_mid(text: str) -> str:
    """Return what `as_mid` does, but raise if the text is not a MID."""
    if (mid := as_mid(text)) is None:
        raise SightdbError(
            f"{text[:50]!r} is not a MID like /m/0bt9lr; `sightdb entities find NAME` looks one up"
        )
    return mid


def checked(name: str, of: str) -> str:
    """Return a name without surrounding spaces, or raise if it is invalid. `of` says what it names."""
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise SightdbError(
            f"{name[:MAX_NAME_LENGTH]!r} cannot name a {of}; use 1 to {MAX_NAME_LENGTH} printable characters"
        )
    return name


def column_name(heading: str) -> str:
    """Return the name under which a manifest's column is stored: in lower case, with `_` between words."""
    return re.sub(r"\W+", "_", heading.casefold()).strip("_")


def folded(name: str) -> str:
    """Return the key by which names are compared, which ignores case, spacing and Unicode normal form."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", " ".join(name.split())).casefold())


def singulars(name: str) -> list[str]:
    """Return the folded names that this one may be the English plural of. Most of them are no words."""
    key = folded(name)
    stems = [(key.removesuffix(plural), ending) for plural, ending in _PLURAL_ENDINGS if key.endswith(plural)]
    return [stem + ending for stem, ending in stems if len(stem + ending) > 1 and not key.endswith("ss")]


def has_everyday_word(text: str) -> bool:
    """Return whether a text holds a name of the everyday vocabulary, in the singular or the plural."""
    return any(
        vocabulary.find(form) is not None for word in text.split() for form in (word, *singulars(word))
    )
