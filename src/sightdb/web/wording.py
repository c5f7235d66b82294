"""Rewords the library's messages for the page, whose users have no command line.

A message gives its cause first, and then advice. Advice that names a command or an option is replaced by what
to do on the page, or left out where the page offers nothing.
"""

import re

_SWEEP = "“Sweep known files”, on the page Sweeps,"
_ADVICE = {
    r"run `sightdb class add --vocabulary everyday && sightdb index`": (
        "add the everyday vocabulary on the page Classes, and sweep"
    ),
    r"For over 1,000 classes, and better ones: .*": (
        "The everyday vocabulary, on the page Classes, has over 1,000 classes."
    ),
    r"`sightdb class list` shows them( all)?": "the page Classes lists them",
    r"`sightdb class add` makes (it a class|a class of either)": "add it as a class, on the page Classes",
    r"`sightdb status` (lists them|says why)": r"the page Sweeps \1",
    r"`sightdb index` (adds theirs|reads theirs|links them)": rf"{_SWEEP} \1",
    r"run `sightdb index`$": f"{_SWEEP} does that",
    r"add --replace to make a new version": "pick another name, or open that class",
    r"^<picture 0>: ": "the picture to search by cannot be used: ",
    r"mark some in `sightdb serve`": "mark some of its hits",
    r"first use --undo": "first undo the refinement",
    r"(; lower|; a lower) --min-confidence": r"\1 confidence",
    r"^--min-seconds needs": "a least time on screen needs",
    r"leave out --media photo": "clear the filter for photos, or the seconds on screen",
    r", or run `sightdb index` on it": "",
    r" To go deeper for good, run: .*": "",
}
_COMMAND_LINE = r"(`sightdb\b|(?<![^\s`])--[a-z-]+(?=[\s,.`]|$)|\bSIGHTDB_|`(ulimit|pip|hf) )"
# A last clause that still names one. Quotes are not crossed, since they hold the user's own text.
_OTHER_ADVICE = re.compile(rf"(;|(?<=\.)) (?:(?!; |\. )[^'\"])*?{_COMMAND_LINE}.*", re.DOTALL)


def for_page(message: str) -> str:
    """Return a message that names no command and no option."""
    for pattern, advice in _ADVICE.items():
        message = re.sub(pattern, advice, message)
    return _OTHER_ADVICE.sub("", message)
