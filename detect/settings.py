"""The choices that change what a search finds."""

from dataclasses import dataclass
from typing import Any, ClassVar

from sightdb.errors import SightdbError

MAX_KEY_BITS = 20
_PARTS_WORTH_HASHING = 72  # Up to three reference classes, `exact` is about as fast.


def _require(name: str, value: int, lowest: int, highest: int) -> None:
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
        _require(f"with k={self.k}, wta w", self.w, 1, MAX_KEY_BITS // (self.k.bit_length() - 1))
        _require("wta m", self.m, 1, 10_000)
        _require("wta matches", self.matches, 1, min(self.m, 255))
        _require("wta step", self.step, 1, 2)
        _require("wta peaks", self.peaks, 1, 600)


@dataclass(frozen=True)
class Settings:
    """How a picture is searched."""

    MODES: ClassVar = ("auto", "exact", "wta")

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
        _require("levels an octave", self.levels_per_octave, 1, 20)
        _require("the working size in pixels", self.max_pixels, 10_000, 16_000_000)

    def hashes(self, parts: int) -> bool:
        """Whether `wta` is the proposer that runs, in a store with so many parts in all."""
        return self.search == "wta" or (self.search == "auto" and parts > _PARTS_WORTH_HASHING)

    def identity(self) -> dict[str, Any]:
        """What makes two sweeps the same work. What `auto` picks, and how that is tuned, is left out."""
        own = {name: value for name, value in vars(self).items() if name != "wta"}
        return own | {"wta": vars(self.wta)} if self.search == "wta" or self.wta != WtaSettings() else own
