"""The layout in which the naming stage stores a frame's windows. Its views are stored apart."""

import functools
from typing import Any

import numpy as np

from sightdb.detect.neural.windows import KEPT_WINDOWS, kept_type

NAMED_WINDOWS = 47
"""So many windows keep their features, for names outside the everyday vocabulary. All keep a note."""
NOTED_ENTRIES = 6
UNITS = 65535

NOTE = np.dtype(
    [("box", "<u2", 4), ("entries", "<u2", NOTED_ENTRIES), ("probabilities", "<u2", NOTED_ENTRIES),
     ("best", "<f4"), ("view_number", "i1"), ("on_person", "u1")]
)  # fmt: skip
"""A window's likeliest entries of the everyday vocabulary, with their probabilities in 1 / UNITS.

`best` is the detector's highest score there for any entry, and the view is the one that shows it closely,
or -1.
"""


@functools.cache
def frame_type(dimensions: int) -> np.dtype[Any]:
    """Return the record of a frame. Its last note is for the whole of it, and has scenes as its entries."""
    return np.dtype([("windows", kept_type(dimensions), NAMED_WINDOWS), ("notes", NOTE, KEPT_WINDOWS + 1)])
