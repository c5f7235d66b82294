"""The fixed vocabulary that every name is judged against, whatever classes a store has.

It is the everyday vocabulary and, for the default image-text model, the names of Open Images. Those are
rounded coarsely, since they only ever enter a log-sum-exp. Embeddings are turned as in `views.py`.
"""

import functools
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Float32s, Floats, Int8s
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.neural.views import round_embeddings
from sightdb.detect.neural.windows import rotation

SHIPPED = Path(__file__).with_name("reference.npz")

_STEP = 0.017
"""A fine name's coordinates then take about 2.5 bits each, and its logit is off by about 0.6."""
_SHARPNESS = 30
"""A name at a cosine of 0.9 counts as a twentieth of one that is the same."""
_MISSING_NAMES = 2.5
"""What the fine names add to a log-sum-exp on average. It stands in for them where they are not shipped."""


class Reference(NamedTuple):
    everyday: Float32s
    """(entries, dimensions), in the order of the vocabulary."""
    fine_mean: Float32s
    fine_cells: Int8s
    """A fine name's embedding is `fine_mean + _STEP * cells`."""
    mean_view: Float32s
    """The mean embedding of photos and of their objects."""

    @classmethod
    def of(cls, everyday: Floats, fine: Floats, views: Floats) -> Reference:
        """Turn and round the embeddings of everyday names, and any of fine names and of views."""
        cells, gains = round_embeddings(everyday)
        fine, views = fine @ (turn := rotation(cells.shape[1])), views @ turn
        fine_mean, mean_view = (np.float32(rows.sum(axis=0) / max(len(rows), 1)) for rows in (fine, views))
        fine_cells = np.rint((fine - fine_mean) / _STEP).astype(np.int8)
        return cls(cells * gains[:, None], np.asarray(fine_mean), fine_cells, np.asarray(mean_view))

    @classmethod
    @functools.cache
    def shipped(cls, digest: str) -> Reference | None:
        """Return the shipped reference, if the image-text model with this digest is the default one."""
        with np.load(SHIPPED) as known:
            if known["digest"] != digest:
                return None
            return cls(known["cells"] * known["gains"][:, None], *(known[name] for name in cls._fields[1:]))

    def ship(self, digest: str) -> None:
        """Save it in the package."""
        gains = np.abs(self.everyday).max(axis=1) / 127
        cells = np.rint(self.everyday / gains[:, None]).astype(np.int8)
        rest = {name: getattr(self, name) for name in self._fields[1:]}
        # Deflate, which NumPy offers, takes an eighth more.
        with zipfile.ZipFile(SHIPPED, "w", zipfile.ZIP_ZSTANDARD, compresslevel=19) as archive:
            for name, array in {"digest": digest, "cells": cells, "gains": gains, **rest}.items():
                with archive.open(f"{name}.npy", "w") as file:
                    np.save(file, array)

    def log_sum_exps(self, cells: Int8s, gains: Float32s) -> tuple[Floats, Floats]:
        """Return each rounded vector's log-sum-exp over all names, and over the everyday ones alone."""
        vectors = cells * gains[:, None]
        everyday = log_sum_exp(vectors @ self.everyday.T)
        if not len(self.fine_cells):
            return everyday + _MISSING_NAMES, everyday
        fine = log_sum_exp(int8_products(cells, self.fine_cells) * (_STEP * gains[:, None]))
        return np.logaddexp(fine + vectors @ self.fine_mean, everyday), everyday

    def name_features(self, cells: Int8s, gains: Float32s) -> Float32s:
        """Return what says how common each rounded name is, shaped (names, 2).

        The first is the log of how many reference names mean about the same: an obscure word has none. The
        second is its product with the mean view in hundredths, which is high for a word that fits anything.
        """
        familiarity = self.log_sum_exps(cells, _SHARPNESS * gains)[0] - _SHARPNESS
        return np.column_stack([familiarity, 100 * gains * (cells @ self.mean_view)]).astype(np.float32)


def log_sum_exp(rows: Floats) -> Floats:
    """Reduce the last axis."""
    highest = rows.max(axis=-1)
    return np.asarray(highest + np.log(np.exp(rows - highest[..., None]).sum(axis=-1)))


@kernel
def int8_products(few: Int8s, many: Int8s) -> Float32s:
    """Return the products of two sets of rows, shaped (few, many). It reads `many` once."""
    products = np.empty((len(few), len(many)), np.float32)
    for j in range(len(many)):
        for i in range(len(few)):
            products[i, j] = int8_product(few[i], many[j])
    return products


@kernel
def int8_product(first: Int8s, second: Int8s) -> int:
    total = np.int32(0)
    for k in range(len(first)):
        total = np.int32(total + np.int32(first[k]) * np.int32(second[k]))
    return int(total)
