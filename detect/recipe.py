"""Training recipes: the options that change the trained model."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from sightdb import engine_registry
from sightdb.detect.settings import Settings, require
from sightdb.errors import SightdbError
from sightdb.results import SHOWN_CONFIDENCE

PRIOR = 0.05
"""Objects of one class in a frame of an ordinary library: about the median class of VOC2007."""


@dataclass(frozen=True)
class Recipe:
    """How classes are trained. The same recipe and pictures give the same model."""

    EFFORTS: ClassVar = ("quick", "full")
    ENGINES: ClassVar = (*engine_registry.ENGINES, engine_registry.AUTO)

    effort: str = "quick"
    components: int | None = None
    """Aspects of a class, each with its mirror image. By default up to three, as far as the examples go."""
    parts: int = 8
    """For each component; a small one gets fewer."""
    root: bool = True
    """Without one, parts tile the box, as in Dean et al. 2013."""
    held_out: float = 0.2
    """The share of the pictures that measure a class before they are trained on as well."""
    prior: float | Literal["dataset"] | None = None
    """Objects of a class in a frame of the library that it is for, or as many as in the training pictures.

    The default is PRIOR, or less for part models that are registered by the thousand.
    """
    max_pixels: int = Settings().max_pixels
    seed: int = 0
    engine: str | None = None
    """`auto` keeps the better engine for each class.

    The default is `neural` for classes with no pictures. For others it is `dpm`, or `auto` if the store has
    classes of this `checkpoint` and the recipe has no option that is only for part models.
    """
    checkpoint: str = "google/owlvit-base-patch32"
    """The neural engine's OWL-ViT or OWLv2 detector: on the Hugging Face hub, or a folder."""
    budget: float | None = None
    """Multiplies the places that a search looks at. The default is 5, or 1 for classes by the thousand."""
    floor: float | None = None
    """The lowest confidence that a sweep stores, up to the 0.3 that a search shows by default."""
    naming: str = "google/siglip-base-patch16-224"
    """The SigLIP model that names what the detector finds; or "none"."""

    def __post_init__(self) -> None:
        if self.effort not in self.EFFORTS:
            raise SightdbError(f"there is no effort {self.effort!r}; choose from {', '.join(self.EFFORTS)}")
        if self.engine not in (None, *self.ENGINES):
            raise SightdbError(f"there is no engine {self.engine!r}; choose from {', '.join(self.ENGINES)}")
        require("components", 1 if self.components is None else self.components, 1, 8)
        require("parts", self.parts, 1, 16)
        require("the held-out share", self.held_out, 0, 0.5)
        require("the seed", self.seed, 0, 2**32)
        require("the floor", self.floor or 0, 0, SHOWN_CONFIDENCE)
        if self.prior is not None and self.prior != "dataset":
            require("the prior", self.prior, 1e-9, 100)
        Settings(max_pixels=self.max_pixels, budget=self.budget)

    @property
    def has_part_model_options(self) -> bool:
        """Return whether an option that only part models have differs from its default."""
        options = "effort", "components", "parts", "root", "budget"
        return any(getattr(self, option) != getattr(Recipe, option) for option in options)


@dataclass(frozen=True)
class ForestRecipe:
    """How a Hough forest is grown. Split measures go by their equation numbers in Razavi et al. 2011."""

    trees: int = 10
    class_measure: int = 9
    """9 for classes and background, each on its own; 4 for all alike; 7 for background alone."""
    location_measure: int = 6
    """6 for each class's votes on their own, and 5 for all together."""
    seed: int = 0

    def __post_init__(self) -> None:
        require("trees", self.trees, 1, 64)
        require("the seed", self.seed, 0, 2**32)
        if self.class_measure not in (4, 7, 9) or self.location_measure not in (5, 6):
            raise SightdbError("the class measure is 4, 7 or 9, and the location measure 5 or 6")
