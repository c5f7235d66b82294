"""What may name a class, a collection or a file."""

import unicodedata

from sightdb.errors import SightdbError

MAX_NAME_LENGTH = 200
MAX_PATH_BYTES = 2000
"""Longer keys do not fit a Postgres index."""


def checked(name: str, of: str) -> str:
    """The name of a class or collection, without the space around it."""
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise SightdbError(
            f"{name[:MAX_NAME_LENGTH]!r} cannot name a {of}; use 1 to {MAX_NAME_LENGTH} printable characters"
        )
    return name


def folded(name: str) -> str:
    """The form in which class names are compared, whatever their letter case or accents' encoding."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name.strip()).casefold())
