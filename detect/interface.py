"""What the models and the detections of every engine have in common."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sightdb.detect.arrays import AnyDtype

DETECTION = np.dtype([("model", "i4"), ("score", "f4"), ("box", "f4", (4,))])


class Description(NamedTuple):
    """What an engine keeps of a frame, in its own layout, so that a new class needs no pixels."""

    windows: bytes
    """The bulk of it, which is kept as far as there is room."""
    views: bytes = b""
    """A few embeddings, which are always kept, and which free text searches."""
    unkept: bytes = b""
    """What only some classes need. It is never stored, so they need the pixels."""


class FlatModel(Protocol):
    """What the store needs of one model: its flat arrays, and the sizes that it shows."""

    def __iter__(self) -> Iterator[AnyDtype]: ...

    @property
    def component_count(self) -> int: ...

    @property
    def part_count(self) -> int: ...


class ModelArrays(FlatModel, Protocol):
    """Any number of one engine's models, as a named tuple of flat arrays that kernels read in place."""

    @classmethod
    def from_buffers(cls, *buffers: bytes | AnyDtype) -> Self:
        """View the bytes of the arrays in place."""

    @classmethod
    def concatenate(cls, singles: Sequence[Self]) -> Self:
        """Join models that come one by one."""

    def singles(self) -> Iterator[Self]:
        """Yield each model as it would be on its own."""


ModelType = type[Any]
"""A class of named tuples that are ModelArrays. Typing has no way to say both."""
