"""The argument types of the public API."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, Self

from sightdb.detect.settings import require
from sightdb.errors import SightdbError
from sightdb.results import Box

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL import Image

PathLike = str | os.PathLike[str]
type PictureLike = PathLike | Image.Image | NDArray[Any] | bytes | bytearray | memoryview | IO[bytes]
"""A picture's path or URL, a Pillow image, an array in RGB order, a file's bytes, or an open binary file."""


@dataclass(frozen=True)
class NewClass:
    """A class to train, and where its examples are."""

    name: str
    """It may be empty if `mid` is given, and then defaults to that entity's name."""
    images: PathLike | None = None
    """A folder or one picture. Boxes that lie among the pictures are used."""
    annotations: PathLike | None = None
    """Boxes in any dataset format: a file or a folder."""
    label: str | None = None
    """The annotations' label to use, if that is neither `name` nor the only one."""
    negatives: PathLike | None = None
    """Pictures that do not show the class."""
    mid: str | None = None
    """A Freebase id, or the name of one loaded entity."""
    box: Box | None = None
    """The object in `images`, if that is one picture."""
    words: Sequence[str] = ()
    """Text prompts for the neural engine. With no pictures, they default to the name and its aliases."""


@dataclass(frozen=True)
class Sampling:
    """Which frames of a video are scored."""

    frames: str | float = "motion"
    """`motion`, which follows what happens, `shots`, `keyframes`, or the seconds between frames."""
    longest_gap_s: float | None = None
    """The seconds between frames where nothing happens. None means 120 with `motion`, and 5 with `shots`."""
    max_per_minute: float = 150
    """With `motion`, the most frames a minute."""

    def __post_init__(self) -> None:
        if not isinstance(self.frames, str):
            require("the seconds between frames", self.frames, 0.001, 1_000_000)
        elif self.frames not in ("motion", "shots", "keyframes"):
            raise SightdbError(
                f"frames are motion, shots, keyframes or a number of seconds, not {self.frames!r}"
            )
        require("the longest gap", self.gap_limit_s, 0.001, 1_000_000)
        require("the frames a minute", self.max_per_minute, 1, 60_000)

    @property
    def gap_limit_s(self) -> float:
        """Return `longest_gap_s`, or its default for these `frames`."""
        if self.longest_gap_s is not None:
            return self.longest_gap_s
        return 120 if self.frames == "motion" else 5

    @property
    def unwatched_s(self) -> float:
        """Return how long a change in the picture may go unsampled."""
        if not isinstance(self.frames, str):
            return self.frames
        return {"motion": 60 / self.max_per_minute, "shots": self.gap_limit_s}.get(self.frames, math.inf)

    @classmethod
    def from_options(cls, options: str) -> Self:
        """Return the sampling whose `str` is `options`."""
        frames, *numbers = options.split()[1::2]
        return cls(frames if frames.isalpha() else float(frames), *map(float, numbers))

    def __str__(self) -> str:
        """Return the command-line options for this sampling. Equal text means the same frames."""
        if self.frames in ("motion", "shots"):
            bound = f" --max-per-minute {self.max_per_minute:.10g}" if self.frames == "motion" else ""
            return f"--frames {self.frames} --longest-gap {self.gap_limit_s:.10g}{bound}"
        return f"--frames {self.frames if isinstance(self.frames, str) else format(self.frames, '.10g')}"
