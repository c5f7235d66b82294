"""Stand-in classes that cost what trained ones do: copies of trained models, with noise on every filter."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.stand_ins import PREFIX
from sightdb.detect.arrays import Floats, Ints, Records
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.quantise import as_floats, quantise
from sightdb.detect.recipe import PRIOR
from sightdb.indexer.engines.dpm.engine import DpmEngine
from sightdb.store.catalog.registry import NewModel

NOISE = 0.1
"""Its standard deviation, as a share of that of a filter's weights."""
PRIOR_SHARE = DpmEngine.bulk_defaults.prior / PRIOR
"""How much less common a class is taken to be when it is registered in bulk."""
_VARIANTS = 16


def with_noise(filters: Floats, rng: np.random.Generator) -> Floats:
    """Add noise to (..., rows, cols, CHANNELS) filters. It sums to 0 in a channel, so mean scores stay."""
    noise = rng.normal(size=filters.shape) * NOISE * filters.std(axis=(-3, -2, -1), keepdims=True)
    return filters + noise - noise.mean(axis=(-3, -2), keepdims=True)


def variants_of(model: Models, rng: np.random.Generator) -> Models:
    """Return _VARIANTS models, which are this one with different noise."""
    components = as_floats(model)
    return quantise(
        [
            [
                replace(
                    component,
                    root=None if component.root is None else with_noise(component.root, rng),
                    parts=with_noise(component.parts, rng),
                )
                for component in components
            ]
            for _ in range(_VARIANTS)
        ]
    )


def mixed(variants: Models, rng: np.random.Generator) -> Models:
    """Return one model that takes each filter from a random variant: far quicker than rounding it anew."""

    def drawn(table: Records) -> Ints:
        count = len(table) // _VARIANTS
        return count * rng.integers(_VARIANTS, size=count) + np.arange(count)

    components, parts = variants.components[drawn(variants.components)], drawn(variants.parts)
    roots = np.concatenate([variants.arrays_of(component)[2] for component in components])
    arrays = components, variants.parts[parts], variants.part_weights[parts], roots
    return Models.join(np.array([len(components)]), *map(np.ndarray.tobytes, arrays))


def trained_copies(sources: Sequence[NewModel], numbers: Sequence[int]) -> Iterator[NewModel]:
    """Yield the stand-ins with these numbers. The sources take turns, and lend their calibrations.

    Each has the budget and floor of a class registered in bulk, and PRIOR_SHARE of its source's prior.
    """
    rng = np.random.default_rng(0)
    variants = [variants_of(source.model, rng) for source in sources]
    rare = [source._replace(evaluations=()).with_prior(PRIOR_SHARE * source.prior) for source in sources]
    for number in numbers:
        source = rare[number % len(sources)]
        yield NewModel(
            f"{PREFIX}{number}",
            mixed(variants[number % len(sources)], np.random.default_rng(number)),
            source.calibration,
            source.method,
            source.prior,
            f"{source.name}, with noise",
            depth=DpmEngine.bulk_defaults.depth,
        )
