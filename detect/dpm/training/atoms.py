"""Learns the atoms that templates are spelled in, from templates of random patches. No label is used."""

import numpy as np
import scipy.fft

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.proposers.sketch.sparse_code import (
    STEP,
    TERMS,
    atom_gram_matrix,
    block_covariance,
    spell,
)
from sightdb.detect.dpm.proposers.sketch.templates import temper
from sightdb.detect.dpm.statistics import ATOM_CELLS
from sightdb.detect.kernels.channels import CHANNELS

_ATOMS = 128
_ROUNDS, _TEMPLATES_A_ROUND = 24, 300
_RIDGES = (0.03, 0.3)
_ROOT_CELLS = 72


def learn_atoms(
    sketches: Array, power: Array, covariance: Array, tempered: Array, rng: np.random.Generator
) -> Array:
    """Spell templates, then move each atom toward what is left unexplained where it was used.

    `sketches` are centred (n, rows, cols, CHANNELS) patches, and `power` is their covariance by frequency.
    """
    own = block_covariance(covariance, 0, 0)
    shape = (_ATOMS, ATOM_CELLS, ATOM_CELLS, CHANNELS)
    whiteners = [np.linalg.inv(power + ridge * np.eye(CHANNELS)).astype(np.complex64) for ridge in _RIDGES]
    flat = rng.normal(size=(_ATOMS, len(own)))
    for round_ in range(_ROUNDS + 1):
        flat /= np.sqrt((flat @ own * flat).sum(axis=1, keepdims=True))
        atoms = flat.reshape(shape).astype(np.float32)
        if round_ < _ROUNDS:
            overlaps, wanted = atom_gram_matrix(atoms, covariance), np.zeros(shape)
            uses = np.full((_ATOMS, 1), 10 + round_**2 / 4)  # Later rounds move less.
            for whitener in whiteners:
                chosen = sketches[rng.choice(len(sketches), _TEMPLATES_A_ROUND // len(whiteners))]
                templates = [_template(patch, rng) for patch in _filtered(chosen, whitener)]
                targets = [temper(template, tempered).covariances for template in templates]
                _tally(
                    targets,
                    [spell(target, atoms, overlaps) for target in targets],
                    atoms,
                    power,
                    wanted,
                    uses,
                )
            flat += np.linalg.solve(own, wanted.reshape(_ATOMS, -1).T).T / uses / STEP
    return atoms


def _filtered(patches: Array, by_frequency: Array) -> Array:
    size = (len(by_frequency),) * 2
    spectra = np.moveaxis(scipy.fft.rfft2(patches, size, axes=(1, 2)), 0, 2) @ by_frequency
    filtered: Array = np.moveaxis(scipy.fft.irfft2(spectra, size, axes=(0, 1)), 2, 0)
    return filtered[:, : patches.shape[1], : patches.shape[2]]


def _template(whitened: Array, rng: np.random.Generator) -> Array:
    """Of some root's shape, with some liking or dislike for padding."""
    rows = rng.integers(6, 13)
    template = whitened[1 : 1 + rows, 1 : 1 + _ROOT_CELLS // rows].copy()
    template[..., -1] = rng.normal(0, template.std())
    return template


def _tally(
    targets: list[Array], spelled: list[Array], atoms: Array, power: Array, wanted: Array, uses: Array
) -> None:
    signs = 1 - np.arange(TERMS) % 2 * 2
    sums = np.zeros((len(targets), len(power) // 2, len(power) // 2, CHANNELS), np.float32)
    for total, terms in zip(sums, spelled, strict=True):
        for atom, y, x, sign in zip(*terms, signs, strict=True):
            total[y : y + ATOM_CELLS, x : x + ATOM_CELLS] += sign * STEP * atoms[atom]
    for target, explained, terms in zip(
        targets, _filtered(sums, power.astype(np.complex64)), spelled, strict=True
    ):
        left = target - explained[: target.shape[0], : target.shape[1]]
        for atom, y, x, sign in zip(*terms, signs, strict=True):
            wanted[atom] += sign * left[y : y + ATOM_CELLS, x : x + ATOM_CELLS]
            uses[atom] += 1
