"""Learns the dictionary of atoms for sparse coding, from templates of random patches. No label is used."""

import numpy as np
import scipy.fft

from sightdb.detect.arrays import AnyDtype, Float32s, Floats, UInt8s
from sightdb.detect.dpm.proposers.sketch.sparse_code import (
    CODE_LENGTH,
    STEP,
    atom_gram_matrix,
    block_covariance,
    encode,
)
from sightdb.detect.dpm.proposers.sketch.templates import whiten
from sightdb.detect.dpm.statistics import ATOM_CELLS
from sightdb.detect.kernels.channels import CHANNELS

_ATOMS = 128
_ROUNDS, _TEMPLATES_PER_ROUND = 24, 300
_RIDGES = (0.03, 0.3)
_ROOT_CELLS = 72


def learn_atoms(
    sketches: Floats, power: AnyDtype, covariance: Floats, whitening: Floats, rng: np.random.Generator
) -> Float32s:
    """Return the atoms. Each round encodes templates, and moves each atom toward its uses' residuals.

    `sketches` are centred (n, rows, cols, CHANNELS) patches, and `power` is their covariance by frequency.
    """
    atom_covariance = block_covariance(covariance, 0, 0)
    shape = (_ATOMS, ATOM_CELLS, ATOM_CELLS, CHANNELS)
    whiteners = [np.linalg.inv(power + ridge * np.eye(CHANNELS)).astype(np.complex64) for ridge in _RIDGES]
    flat = rng.normal(size=(_ATOMS, len(atom_covariance)))
    for round_ in range(_ROUNDS + 1):
        flat /= np.sqrt((flat @ atom_covariance * flat).sum(axis=1, keepdims=True))
        atoms = flat.reshape(shape).astype(np.float32)
        if round_ < _ROUNDS:
            gram, residual_sums = atom_gram_matrix(atoms, covariance), np.zeros(shape)
            uses = np.full((_ATOMS, 1), 10 + round_**2 / 4)  # Later rounds move less.
            for whitener in whiteners:
                chosen = sketches[rng.choice(len(sketches), _TEMPLATES_PER_ROUND // len(whiteners))]
                templates = [_template(patch, rng) for patch in _filtered(chosen, whitener)]
                targets = [whiten(template, whitening).covariances for template in templates]
                codes = [encode(target, atoms, gram) for target in targets]
                _add_residuals(targets, codes, atoms, power, residual_sums, uses)
            flat += np.linalg.solve(atom_covariance, residual_sums.reshape(_ATOMS, -1).T).T / uses / STEP
    return atoms


def _filtered(patches: Floats, by_frequency: AnyDtype) -> Floats:
    size = (len(by_frequency),) * 2
    spectra = np.moveaxis(scipy.fft.rfft2(patches, size, axes=(1, 2)), 0, 2) @ by_frequency
    filtered: Floats = np.moveaxis(scipy.fft.irfft2(spectra, size, axes=(0, 1)), 2, 0)
    return filtered[:, : patches.shape[1], : patches.shape[2]]


def _template(whitened: Floats, rng: np.random.Generator) -> Floats:
    """Cut out a template of a random root's shape, with a random weight for padding."""
    rows = rng.integers(6, 13)
    template = whitened[1 : 1 + rows, 1 : 1 + _ROOT_CELLS // rows].copy()
    template[..., -1] = rng.normal(0, template.std())
    return template


def _add_residuals(
    targets: list[Floats],
    codes: list[UInt8s],
    atoms: Float32s,
    power: AnyDtype,
    residual_sums: Floats,
    uses: Floats,
) -> None:
    signs = 1 - np.arange(CODE_LENGTH) % 2 * 2
    sums = np.zeros((len(targets), len(power) // 2, len(power) // 2, CHANNELS), np.float32)
    for total, code in zip(sums, codes, strict=True):
        for atom, y, x, sign in zip(*code, signs, strict=True):
            total[y : y + ATOM_CELLS, x : x + ATOM_CELLS] += sign * STEP * atoms[atom]
    reconstructions = _filtered(sums, power.astype(np.complex64))
    for target, explained, code in zip(targets, reconstructions, codes, strict=True):
        residual = target - explained[: target.shape[0], : target.shape[1]]
        for atom, y, x, sign in zip(*code, signs, strict=True):
            residual_sums[atom] += sign * residual[y : y + ATOM_CELLS, x : x + ATOM_CELLS]
            uses[atom] += 1
