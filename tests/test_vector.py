"""Every processor's kernel gives the integers that NumPy does."""

import os
import platform
import subprocess
import sys

import numba
import numpy as np
import pytest
from llvmlite import ir

from sightdb.detect import vector
from sightdb.detect.geometry import mirror
from sightdb.detect.model import FEATURE_GAINS, FEATURE_MAX, WEIGHT_MAX, Component
from sightdb.detect.quantise import quantise

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 build of LLVM")


def vpdpbusd(builder, name, result, *arguments):
    """The instruction as Intel's manual defines it, for processors that lack it."""
    if "vpdpbusd" not in name:
        return REAL_CALL(builder, name, result, *arguments)
    total, unsigned, signed = arguments
    octets, words = (ir.VectorType(ir.IntType(bits), 64) for bits in (8, 32))
    unsigned, signed = builder.bitcast(unsigned, octets), builder.bitcast(signed, octets)
    products = builder.mul(builder.zext(unsigned, words), builder.sext(signed, words))
    for byte in range(4):
        every_fourth = ir.Constant(result, list(range(byte, 64, 4)))
        total = builder.add(total, builder.shuffle_vector(products, products, every_fourth))
    return total


REAL_CALL = vector._call


@pytest.fixture(params=[vector.VNNI, vector.AVX2, vector.PORTABLE], ids=lambda processor: processor.name)
def processor(request, monkeypatch):
    if request.param is vector.AVX2 and vector.PROCESSOR is vector.PORTABLE:
        pytest.skip("this processor has no AVX2")
    if vector.PROCESSOR is not vector.VNNI:
        monkeypatch.setattr(vector, "_call", vpdpbusd)
    return request.param


def hard_filters(rng):
    """Quantised filters, some made to overflow: constant, antisymmetric, and with one spike."""
    noise = rng.normal(size=(6, 6, 32))
    shapes = [
        noise,
        np.ones_like(noise),
        -np.ones_like(noise),
        np.sign(noise - mirror(noise)),
        noise**9,
        abs(noise),
    ]
    parts = np.array([*shapes, noise + mirror(noise), 0 * noise]) * FEATURE_GAINS
    component = Component((3, 3), None, parts, np.zeros((8, 2), int), np.zeros((8, 2, 2)), (0, 0), True)
    return quantise([[component]]).part_weights.reshape(8, 6, 6, 32)


@pytest.mark.parametrize("shape", ["wide_tile", "tall_tile"])
def test_tiles(processor, shape):
    strips, filters = getattr(processor, shape)
    tile = vector.make_tile(strips, filters, processor)
    call = numba.njit(
        lambda quads, starts, offsets, weights, out, first: tile(
            quads, starts, offsets, weights, out, 1, first
        )
    )
    rng = np.random.default_rng(0)
    plain = hard_filters(rng)
    starts, offsets = rng.integers(0, 100, strips + 1), rng.integers(0, 100, 36)
    noise = rng.integers(0, 2 * FEATURE_MAX + 1, (220, 32))
    for form in (plain, mirror(plain), plain + mirror(plain), plain - mirror(plain)):
        weights = np.ascontiguousarray(form).reshape(8, -1)
        for cells in (noise, np.full_like(noise, 2 * FEATURE_MAX), 2 * FEATURE_MAX * (noise % 2)):
            quads = cells.astype(np.uint8).view(np.uint32).T.copy()
            out = np.zeros((8, len(starts) * vector.LANES), np.int32)
            for first in range(0, 8, filters):
                call(quads, starts, offsets, weights, out, first)
            windows = cells[(starts[1:, None] + np.arange(vector.LANES)).reshape(-1, 1) + offsets]
            assert np.array_equal(out[:, vector.LANES :], weights @ windows.reshape(len(windows), -1).T)
            assert not out[:, : vector.LANES].any()


def test_dot(processor):
    dot = vector.make_dot(processor)
    call = numba.njit(
        lambda cells, start, stride, weights, rows, cols: dot(cells, start, stride, weights, rows, cols)
    )
    rng = np.random.default_rng(0)
    for rows, cols in [(0, 3), *((3, cols) for cols in range(1, 16))]:
        noise = (
            rng.integers(0, FEATURE_MAX + 1, (5, 20, 32)),
            rng.integers(-WEIGHT_MAX, WEIGHT_MAX + 1, (rows, cols, 32)),
        )
        extreme = np.full_like(noise[0], FEATURE_MAX), np.full_like(noise[1], -WEIGHT_MAX)
        for cells, weights in (noise, extreme):
            product = call(
                cells.astype(np.uint8).reshape(-1, 32), 22, 20, weights.astype(np.int8).ravel(), rows, cols
            )
            assert product == (cells[1 : 1 + rows, 2 : 2 + cols] * weights).sum()


ASSEMBLE = """
import numba
from sightdb.detect import products, vector
arrays = numba.uint32[:, ::1], numba.int64[::1], numba.int64[::1], numba.int8[:, ::1], numba.int32[:, ::1]
print(vector.PROCESSOR.name, numba.njit(arrays)(products.products.py_func).inspect_asm(arrays))
"""


@x86_only
@pytest.mark.parametrize(
    ("cpu", "features", "name", "instruction"),
    [
        ("icelake-server", "+avx2,+avx512f,+avx512bw,+avx512vl,+avx512vnni", "AVX-512 VNNI", "vpdpbusd"),
        ("haswell", "+avx2", "AVX2", "vpmaddubsw"),
        ("generic", "", "portable", "pmullw"),
    ],
)
def test_the_target_chooses_the_instruction(cpu, features, name, instruction):
    target = {**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    printed = subprocess.check_output([sys.executable, "-c", ASSEMBLE], env=target, text=True)
    assert printed.startswith(name)
    assert instruction in printed
