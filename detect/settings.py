"""Search settings: the options that change what is detected."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from sightdb.errors import SightdbError

_MAX_BUCKETS = 1 << 27


def require(name: str, value: float, lowest: float, highest: float) -> None:
    """Raise SightdbError unless the option `name` lies from `lowest` to `highest`."""
    if not lowest <= value <= highest:
        raise SightdbError(f"{name} must be from {lowest:,} to {highest:,}, not {value}")


@dataclass(frozen=True)
class WtaSettings:
    """Winner-take-all hashing, in the letters of Dean et al. 2013."""

    k: int = 16
    """Coordinates that compete in one hash: a power of two."""
    w: int = 2
    """Hashes in one band."""
    m: int = 128
    """Bands."""
    entries: int = 24
    """A part is entered in at most so many bands: those where its winners are highest."""

    def __post_init__(self) -> None:
        if self.k not in (2, 4, 8, 16, 32, 64):
            raise SightdbError(f"wta k must be a power of two from 2 to 64, not {self.k}")
        require("wta w", self.w, 1, 20)
        require("wta m", self.m, 1, 4000)
        require("wta entries", self.entries, 1, 4000)
        require("the number of wta buckets, m * k^w,", self.m * self.k**self.w, 1, _MAX_BUCKETS)


@dataclass(frozen=True)
class HoughSettings:
    """Voting with the forest of Razavi et al. 2011."""

    prune: bool = True
    """Whether a patch votes only for the classes that the taxonomy leaves it."""
    verify: bool = True
    """Whether the class's own model scores each hypothesis. If not, the votes do."""
    forest: int | None = None
    """The forest's id. A search fills in the store's current one."""


@dataclass(frozen=True)
class Settings:
    """How a picture is searched."""

    MODES: ClassVar = ("auto", "exact", "sketch", "wta", "hough")

    search: str = "auto"
    levels_per_octave: int = 5
    max_pixels: int = 640 * 480
    """Larger pictures are shrunk to this area first."""
    wta: WtaSettings = WtaSettings()
    budget: float | None = None
    """Multiplies what any search but `exact` may spend on a class. By default each class has its own."""
    min_pixels: int = 480 * 270
    """Smaller pictures are enlarged toward this area, to at most twice their sides."""
    hough: HoughSettings = HoughSettings()

    def __post_init__(self) -> None:
        if self.search not in self.MODES:
            raise SightdbError(
                f"there is no search mode {self.search!r}; choose from {', '.join(self.MODES)}"
            )
        require("levels an octave", self.levels_per_octave, 1, 20)
        require("the working size in pixels", self.max_pixels, 10_000, 16_000_000)
        require("the least working size in pixels", self.min_pixels, 0, 16_000_000)
        require("the budget", 1 if self.budget is None else self.budget, 0.01, 100)

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Settings:
        """Build settings from some of their fields, as `dataclasses.asdict` gives them."""
        nested = {"wta": WtaSettings, "hough": HoughSettings}
        values: dict[str, Any] = {
            name: nested[name](**value) if name in nested and isinstance(value, Mapping) else value
            for name, value in fields.items()
        }
        return cls(**values)

    @property
    def proposer(self) -> str:
        """The name of the proposer that runs. `sketch` is the fastest for any number of classes."""
        return "sketch" if self.search == "auto" else self.search

    def identity(self) -> dict[str, Any]:
        """Return the fields that make two sweeps the same work, without `auto`'s pick or a default budget."""
        fields = {
            name: value for name, value in vars(self).items() if name not in self.MODES and value is not None
        }
        if self.search in vars(self):  # Only the chosen proposer's nested settings count.
            fields[self.search] = vars(getattr(self, self.search))
        return fields
