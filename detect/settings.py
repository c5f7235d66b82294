"""The choices that change what a search finds."""

from dataclasses import dataclass
from typing import Any, ClassVar

from sightdb.errors import SightdbError

MAX_KEY_BITS = 20


def require(name: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise SightdbError(f"{name} must be from {lowest:,} to {highest:,}, not {value}")


@dataclass(frozen=True)
class WtaSettings:
    """Winner-take-all hashing, in the letters of Dean et al. 2013."""

    k: int = 16
    """Coordinates that compete in one hash: a power of two."""
    w: int = 3
    """Hashes in one band."""
    m: int = 160
    """Bands."""
    matches: int = 1
    """Bands in which a window and a filter must agree before their exact product is taken."""
    step: int = 2
    """In the finest octave, hash every window (1) or every second one in x and y (2)."""
    peaks: int = 15
    """Peaks of the vote that are verified for each class, beyond those sure to pass."""

    def __post_init__(self) -> None:
        if self.k not in (2, 4, 8, 16, 32, 64):
            raise SightdbError(f"wta k must be a power of two from 2 to 64, not {self.k}")
        require(f"with k={self.k}, wta w", self.w, 1, MAX_KEY_BITS // (self.k.bit_length() - 1))
        require("wta m", self.m, 1, 10_000)
        require("wta matches", self.matches, 1, min(self.m, 255))
        require("wta step", self.step, 1, 2)
        require("wta peaks", self.peaks, 1, 600)


@dataclass(frozen=True)
class Settings:
    """How a picture is searched."""

    MODES: ClassVar = ("auto", "exact", "sketch", "wta")

    search: str = "auto"
    levels_per_octave: int = 5
    max_pixels: int = 640 * 480
    """Larger pictures are shrunk to this area first."""
    wta: WtaSettings = WtaSettings()

    def __post_init__(self) -> None:
        if self.search not in self.MODES:
            raise SightdbError(
                f"there is no search mode {self.search!r}; choose from {', '.join(self.MODES)}"
            )
        require("levels an octave", self.levels_per_octave, 1, 20)
        require("the working size in pixels", self.max_pixels, 10_000, 16_000_000)

    @property
    def proposer(self) -> str:
        """The one that runs. `sketch` is the fastest for any number of classes."""
        return "sketch" if self.search == "auto" else self.search

    def identity(self) -> dict[str, Any]:
        """What makes two sweeps the same work. What `auto` picks is left out."""
        own = {name: value for name, value in vars(self).items() if name != "wta"}
        return own | {"wta": vars(self.wta)} if self.search == "wta" else own
