"""Encodes short texts with SigLIP while computing only a few of their padding positions.

The text encoder always reads 64 positions, and a name fills about ten. The padding cannot be dropped, since
the model keeps its working state there. But most padding positions are nearly constant, or follow a few
others. So only the text and some landmark positions are computed, and in each attention head the keys and
values of the rest are interpolated from theirs by linear regression, as in the Nyström method.
"""

from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Float32s, Floats, Ints

_RIDGE = 1e-6


class Interpolation(NamedTuple):
    """The keys and values of all positions are `mixing @ those of the computed positions + offsets`."""

    positions: Ints
    """The computed positions, ascending."""
    mixing: Float32s
    """Shaped (layers * 2, heads, all positions, computed positions): each layer's keys, then its values."""
    offsets: Float32s
    """Shaped (layers * 2, heads, all positions, a head's width)."""

    @classmethod
    def exact(cls, layers: int, heads: int, length: int) -> Interpolation:
        """Compute every position."""
        identities = np.tile(np.eye(length, dtype=np.float32), (2 * layers, heads, 1, 1))
        return cls(np.arange(length), identities, np.zeros((2 * layers, heads, length, 1), np.float32))


def fit_interpolation(states: Floats, required: Ints, count: int) -> Interpolation:
    """Choose `count` positions that include the `required` ones, and regress the others on them.

    `states` has the queries, keys and values of some exactly encoded texts, shaped
    (layers, 3, texts, heads, positions, a head's width).
    """
    attention = np.array([_mean_attention(queries, keys) for queries, keys, _ in states]).repeat(2, axis=0)
    samples = [part for _, keys, values in states for part in (keys, values)]
    means = np.array([part.mean(axis=0, dtype=np.float32) for part in samples])
    covariances = np.array([_covariance(part - mean) for part, mean in zip(samples, means, strict=True)])
    positions = _landmarks(covariances, attention, required, count)
    rows = covariances[..., positions, :]
    mixing = np.linalg.solve(rows[..., positions] + _RIDGE * np.eye(count), rows).swapaxes(-1, -2)
    mixing[..., positions, :] = np.eye(count)
    offsets = means - mixing @ means[..., positions, :]
    return Interpolation(positions, *(np.ascontiguousarray(array, np.float32) for array in (mixing, offsets)))


def _mean_attention(queries: Floats, keys: Floats) -> Floats:
    """Return the share of each head's attention that goes to each position, shaped (heads, positions)."""
    logits = queries.astype(np.float32) @ keys.astype(np.float32).swapaxes(-1, -2) / keys.shape[-1] ** 0.5
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray((weights / weights.sum(axis=-1, keepdims=True)).mean(axis=(0, 2)))


def _covariance(deviations: Floats) -> Floats:
    """Return each head's covariance between positions, scaled to a trace of 1."""
    products = (deviations @ deviations.swapaxes(-1, -2)).sum(axis=0, dtype=np.float64)
    return np.asarray(products / np.trace(products, axis1=1, axis2=2)[:, None, None].clip(1e-30))


def _landmarks(covariances: Floats, attention: Floats, required: Ints, count: int) -> Ints:
    """Greedily add the position that explains most of the variance that is left, weighted by attention."""
    left, chosen = covariances.reshape(-1, *covariances.shape[-2:]).copy(), list[int]()
    while len(chosen) < count:
        variances = np.einsum("nii->ni", left) + _RIDGE
        gains = ((attention.reshape(len(left), 1, -1) @ left**2)[:, 0] / variances).sum(axis=0)
        gains[required], gains[chosen] = np.inf, -np.inf
        chosen.append(best := int(gains.argmax()))
        left -= left[:, :, best, None] * left[:, None, best] / variances[:, best, None, None]
    return np.sort(chosen)
