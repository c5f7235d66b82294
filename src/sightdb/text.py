"""File names as text."""

import os


def as_text(path: str | os.PathLike[str]) -> str:
    r"""A path, or a message that holds one, with bytes that are not UTF-8 written like \xe9."""
    return os.fspath(path).encode(errors="surrogateescape").decode(errors="backslashreplace")
