"""Deformable part models: in floats as they are made, and in flat integer arrays as they are searched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import AnyDtype, Floats, Int8s, Ints, Records
from sightdb.detect.dpm.cells import PART_CELLS, mirror, mirror_edges
from sightdb.detect.kernels.channels import CHANNELS, FEATURE_MAX

FEATURE_GAINS = (FEATURE_MAX / np.array([0.4] * 27 + [0.71] * 4 + [1.0])).astype(np.float32)
"""What each channel is multiplied by before rounding. The divisors are the channels' highest values."""

MAX_ROOT_CELLS = 48  # A larger root would not fit the pictures that calibrate it.
MAX_PARTS = 64


@dataclass(frozen=True)
class Component:
    """One component of a mixture model, in floats. A model is a sequence of these."""

    shape_cells: tuple[int, int]
    root: Floats | None
    """(rows, cols, CHANNELS)"""
    parts: Floats
    """(n, PART_CELLS, PART_CELLS, CHANNELS)"""
    anchors_cells: Ints
    """(n, 2): y and x"""
    deformations: Floats
    """(n, 2, 2): for y and then x, the costs a and b of a d^2 + b d, where d is position less anchor"""
    bias: tuple[float, float]
    """For roots in the finest octave, and in any other."""
    mirrored: bool
    """Whether its mirror image is searched as well."""
    edges_cells: Floats = field(default_factory=lambda: np.zeros(4))
    """What is added to the root's box to give the object's."""
    pulls: Floats = field(default_factory=lambda: np.zeros((1, 2, 4)))
    """(n, 2, 4), or one for all: what a part's move of one cell in y, and in x, adds to `edges_cells`."""

    def mirror_image(self) -> Component:
        """Return the component flipped left to right."""
        last_anchor = 2 * self.shape_cells[1] - PART_CELLS
        return replace(
            self,
            root=None if self.root is None else mirror(self.root),
            parts=mirror(self.parts),
            anchors_cells=self.anchors_cells * np.array([1, -1]) + np.array([0, last_anchor]),
            deformations=self.deformations * [[1, 1], [1, -1]],
            edges_cells=mirror_edges(self.edges_cells),
            pulls=mirror_edges(self.pulls) * [[1], [-1]],
        )

    def same_as(self, other: Component) -> bool:
        """Return whether every field equals the other's."""
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))


COMPONENT = np.dtype(
    [("model", "<i4"), ("rows", "<i4"), ("cols", "<i4"), ("sides", "<i4"), ("parts", "<i4"),
     ("first_part", "<i4"), ("root_cells", "<i4"), ("first_root_cell", "<i4"), ("root_scale", "<f4"),
     ("bias", "<f4", (2,)), ("edges", "<f4", (4,))]
)  # fmt: skip
"""`sides` is 2 if the mirror image is searched too, and `root_cells` is 0 if there is no root."""

PART = np.dtype(
    [("anchor", "<i4", (2,)), ("deformation", "<f4", (2, 2)), ("scale", "<f4"), ("pull", "<f4", (2, 4))]
)
"""A filter's score is its `scale` times the integer product of its weights and a window."""


class Models(NamedTuple):
    """Any number of models, as COMPONENT and PART records and their weights. Mirror images take no room."""

    components: Records
    parts: Records
    part_weights: Int8s
    """int8 (parts, PART_CELLS * PART_CELLS * CHANNELS)"""
    root_weights: Int8s
    """int8 (cells of all roots, CHANNELS)"""

    @classmethod
    def from_buffers(cls, *buffers: bytes | AnyDtype) -> Models:
        """View the four arrays' bytes in place."""
        components, parts, part_weights, root_weights = buffers
        return cls(
            np.frombuffer(components, COMPONENT),
            np.frombuffer(parts, PART),
            np.frombuffer(part_weights, np.int8).reshape(-1, PART_CELLS * PART_CELLS * CHANNELS),
            np.frombuffer(root_weights, np.int8).reshape(-1, CHANNELS),
        )

    @classmethod
    def join(cls, component_counts: Ints, *buffers: bytes) -> Models:
        """Number the models whose arrays' bytes were laid end to end, given how many components each has."""
        components = np.frombuffer(buffers[0], COMPONENT).copy()
        components["model"] = np.repeat(np.arange(len(component_counts)), component_counts)
        components["first_part"] = np.cumsum(components["parts"]) - components["parts"]
        components["first_root_cell"] = np.cumsum(components["root_cells"]) - components["root_cells"]
        return cls.from_buffers(components.tobytes(), *buffers[1:])

    @classmethod
    def concatenate(cls, singles: Sequence[Models]) -> Models:
        """Join single models into one set, numbered in their order."""
        counts = np.array([len(single.components) for single in singles])
        buffers = (b"".join(map(np.ndarray.tobytes, arrays)) for arrays in zip(*singles, strict=True))
        return cls.join(counts, *buffers)

    def singles(self) -> Iterator[Models]:
        """Yield each model as it would be on its own."""
        for rows in np.split(self.components, np.flatnonzero(np.diff(self.components["model"])) + 1):
            arrays = [np.concatenate(pieces) for pieces in zip(*map(self.arrays_of, rows), strict=True)]
            yield self.join(np.array([len(rows)]), *map(np.ndarray.tobytes, [rows, *arrays]))

    def arrays_of(self, component: np.void) -> tuple[Records, Int8s, Int8s]:
        """Return one component's rows of `parts`, `part_weights` and `root_weights`."""
        parts = slice(component["first_part"], component["first_part"] + component["parts"])
        root = self.root_weights[component["first_root_cell"] :][: component["root_cells"]]
        return self.parts[parts], self.part_weights[parts], root

    @property
    def size(self) -> int:
        """The number of models."""
        return int(self.components["model"][-1]) + 1

    @property
    def component_count(self) -> int:
        return len(self.components)

    @property
    def part_count(self) -> int:
        return len(self.parts)
