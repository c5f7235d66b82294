"""Validates and normalises the names of classes, entities, collections and manifest columns."""

import re
import unicodedata

from sightdb.errors import SightdbError

MAX_NAME_LENGTH = 200
MAX_PATH_BYTES = 2000
"""Longer keys do not fit a Postgres index."""

_MID = re.compile(r"/?([mg])(?:/|\.(?=\d))([0-9a-z_]{2,32})", re.IGNORECASE | re.ASCII)


def as_mid(text: str) -> str | None:
    """Return a Freebase id in the form /m/0bt9lr, given that or the dump's m.0bt9lr; None for other text."""
    match = _MID.fullmatch(text.strip())
    return f"/{match[1]}/{match[2]}".lower() if match else None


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
