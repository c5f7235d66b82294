"""Users' file names and words as text."""

import os


def as_text(path: str | os.PathLike[str]) -> str:
    r"""A path, or a message that holds one, with bytes that are not UTF-8 written like \xe9."""
    return os.fspath(path).encode(errors="surrogateescape").decode(errors="backslashreplace")


def as_cell(text: str | None) -> str | None:
    """A spreadsheet would run text that starts like a formula, unless it starts with an apostrophe."""
    return "'" + text if text and text[0] in "=+-@\t\r" else text
