"""Every processor's kernel gives the integers that NumPy does."""

import os
import platform
import subprocess
import sys
import types

import numba
import numpy as np
import pytest
from llvmlite import ir

from sightdb.detect.dpm.cells import mirror
from sightdb.detect.dpm.model import FEATURE_GAINS, Component
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.kernels import products, simd
from sightdb.detect.kernels.channels import FEATURE_MAX, WEIGHT_MAX
from tests.skips import OPTIONAL, skip_even_in_ci

x86_only = pytest.mark.skipif(
    platform.machine() != "x86_64", reason=OPTIONAL + "needs an x86-64 build of LLVM"
)


def vpdpbusd(builder, name, result, *arguments):
    """The instruction as Intel's manual defines it, for processors that lack it."""
    if "vpdpbusd" not in name:
        return REAL_CALL(builder, name, result, *arguments)
    total, unsigned, signed = arguments
    octets, words = (ir.VectorType(ir.IntType(bits), 64) for bits in (8, 32))
    unsigned = builder.bitcast(unsigned, octets)
    signed = builder.bitcast(signed, octets)
    products = builder.mul(builder.zext(unsigned, words), builder.sext(signed, words))
    for byte in range(4):
        every_fourth = ir.Constant(result, list(range(byte, 64, 4)))
        total = builder.add(total, builder.shuffle_vector(products, products, every_fourth))
    return total


REAL_CALL = simd._call


@pytest.fixture(params=[simd.VNNI, simd.AVX2, simd.PORTABLE], ids=lambda processor: processor.name)
def processor(request, monkeypatch):
    if request.param is simd.AVX2 and simd.PROCESSOR is simd.PORTABLE:
        skip_even_in_ci("this processor has no AVX2")
    if simd.PROCESSOR is not simd.VNNI:
        monkeypatch.setattr(simd, "_call", vpdpbusd)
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


def products_for(processor):
    """The real loop over tiles, with another processor's tiles in it."""
    strips, filters = processor.wide_tile
    tall = processor.tall_tile
    loop = products.products.py_func
    tiles = {"_wide": (strips, filters), "_tall": tall, "_single": (1, 1)}
    names = {name: simd.make_tile(*shape, processor) for name, shape in tiles.items()}
    names |= {"_WIDE_STRIPS": strips, "_WIDE_FILTERS": filters, "_TALL_STRIPS": tall[0]}
    return numba.njit(types.FunctionType(loop.__code__, loop.__globals__ | names))


def test_products(processor):
    rng, multiply = np.random.default_rng(0), products_for(processor)
    plain = hard_filters(rng)
    forms = np.concatenate([plain, mirror(plain), plain + mirror(plain), plain - mirror(plain)]).reshape(
        32, -1
    )
    noise = rng.integers(0, 2 * FEATURE_MAX + 1, (220, 32))
    for cells in (noise, np.full_like(noise, 2 * FEATURE_MAX), 2 * FEATURE_MAX * (noise % 2)):
        for strips, filters in [(1, 1), (2, 32), (13, 1), (7, 11), (12, 32), (0, 3), (3, 0)]:
            starts, offsets = rng.integers(0, 100, strips), rng.integers(0, 100, 36)
            weights = forms[:filters].copy()
            out = np.full((filters, strips * simd.LANES + 5), 7, np.int32)
            multiply(cells.astype(np.uint8).view(np.uint32).T.copy(), starts, offsets, weights, out)
            windows = cells[(starts[:, None] + np.arange(simd.LANES)).reshape(-1, 1) + offsets]
            assert np.array_equal(out[:, :-5], weights @ windows.reshape(-1, 1152).T)
            assert (out[:, -5:] == 7).all()


def test_dot(processor):
    dot = simd.make_dot(processor)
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
            pair = call(
                cells.astype(np.uint8).reshape(-1, 32),
                (22, 1),
                (20, 40),
                weights.astype(np.int8).ravel(),
                rows,
                cols,
            )
            assert pair == (product, (cells[: 2 * rows : 2, 1 : 1 + cols] * weights).sum())


ASSEMBLE = """
import numba
from sightdb.detect.kernels import products, simd as vector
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
