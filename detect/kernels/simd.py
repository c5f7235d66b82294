"""LLVM code for vectors of bytes, above all for products of unsigned features and signed weights.

A vector is 64 bytes: LANES lanes of four. Only a `Processor` differs between machines, and all give the
same integers as long as callers keep one promise: within a run, the products of the first two bytes of a
lane sum to an int16, and so do those of the last two. AVX2 relies on it to widen its sums
once a run instead of once a step, which doubles its speed. `rounding.py` keeps it for `tile`, whose run is
one cell; the ranges of features and weights alone keep it for `dot`.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sightdb.detect.kernels.channels import CHANNELS, MIRRORED_CHANNEL, QUADS
from sightdb.detect.kernels.jit import cpu_features

LANES = 16
VECTOR_BYTES = 4 * LANES
NIBBLE_BATCH = 16
"""The vectors that `add_nibbles` sums at once: eight nibbles, less eight others, fit a signed byte."""

_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_BYTES, _SUMS = ir.VectorType(_I8, VECTOR_BYTES), ir.VectorType(_I32, LANES)


class Processor(NamedTuple):
    """How one instruction set multiplies bytes and sums the products."""

    name: str
    zero: Any
    """An empty partial sum."""
    step: Callable[[Any, Any, Any, Any], Any]
    """(builder, partial sum, feature bytes, weight bytes) -> partial sum"""
    widen: Callable[[Any, Any], Any] | None
    """(builder, partial sum) -> LANES int32 sums; None if partial sums are those already"""
    wide_tile: tuple[int, int]
    """The (strips, filters) that fill the registers."""
    tall_tile: tuple[int, int]
    """The same for a filter on its own."""
    chains: int = 1
    """The sums that `dot` keeps apart, so that a step need not wait for the one before: 1 or 3."""


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _shuffle(builder: Any, indices: range | list[int], vector: Any, second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(indices)), list(indices))
    return builder.shuffle_vector(vector, vector if second is None else second, mask)


def _fenced(builder: Any, vector: Any) -> Any:
    """Keep a sum in its order, at no cost. LLVM would regroup the terms, and then run out of registers."""
    floats = builder.bitcast(vector, ir.VectorType(ir.FloatType(), LANES))
    return builder.bitcast(_call(builder, "llvm.arithmetic.fence.v16f32", floats.type, floats), vector.type)


def _by_halves(builder: Any, name: str, result: Any, left: Any, right: Any) -> Any:
    """Apply a 256-bit instruction to 512-bit operands."""
    half = left.type.count // 2
    low, high = (
        _call(builder, name, result, _shuffle(builder, span, left), _shuffle(builder, span, right))
        for span in (range(half), range(half, 2 * half))
    )
    return _shuffle(builder, range(2 * result.count), low, high)


def _vnni_step(builder: Any, total: Any, features: Any, weights: Any) -> Any:
    operands = builder.bitcast(features, _SUMS), builder.bitcast(weights, _SUMS)
    return _call(builder, "llvm.x86.avx512.vpdpbusd.512", _SUMS, total, *operands)


def _avx2_step(builder: Any, total: Any, features: Any, weights: Any) -> Any:
    pairs = _by_halves(builder, "llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(_I16, LANES), features, weights)
    return builder.add(total, pairs)


def _avx2_widen(builder: Any, total: Any) -> Any:
    ones = ir.Constant(total.type, [1] * (2 * LANES))
    return _by_halves(builder, "llvm.x86.avx2.pmadd.wd", ir.VectorType(_I32, LANES // 2), total, ones)


def _portable_step(builder: Any, total: Any, features: Any, weights: Any) -> Any:
    def shift(operation: Any, vector: Any) -> Any:
        return operation(vector, ir.Constant(total.type, [8] * (2 * LANES)))

    features = builder.bitcast(features, total.type)
    weights = builder.bitcast(weights, total.type)
    low = builder.mul(
        shift(builder.lshr, shift(builder.shl, features)), shift(builder.ashr, shift(builder.shl, weights))
    )
    high = builder.mul(shift(builder.lshr, features), shift(builder.ashr, weights))
    return builder.add(total, builder.add(low, high))


def _portable_widen(builder: Any, total: Any) -> Any:
    even, odd = (
        builder.sext(_shuffle(builder, range(first, 2 * LANES, 2), total), _SUMS) for first in (0, 1)
    )
    return builder.add(even, odd)


_NO_PAIRS = ir.Constant(ir.VectorType(_I16, 2 * LANES), None)
VNNI = Processor("AVX-512 VNNI", ir.Constant(_SUMS, None), _vnni_step, None, (3, 8), (6, 1), 3)
AVX2 = Processor("AVX2", _NO_PAIRS, _avx2_step, _avx2_widen, (1, 4), (4, 1))
PORTABLE = Processor("portable", _NO_PAIRS, _portable_step, _portable_widen, (1, 2), (2, 1))


PROCESSOR = VNNI if "+avx512vnni" in cpu_features() else AVX2 if "+avx2" in cpu_features() else PORTABLE


def _new_sums(builder: Any, count: int) -> list[Any]:
    return [cgutils.alloca_once_value(builder, ir.Constant(_SUMS, None)) for _ in range(count)]


def _accumulate(builder: Any, processor: Processor, slots: list[Any], steps: Any) -> None:
    """Add one run to the sums in `slots`. Each step gives a (features, weights) pair for each slot."""
    partials = [builder.load(slot) if processor.widen is None else processor.zero for slot in slots]
    for pairs in steps:
        partials = [
            processor.step(builder, total, *pair) for total, pair in zip(partials, pairs, strict=True)
        ]
    for slot, total in zip(slots, partials, strict=True):
        if processor.widen is not None:
            total = builder.add(builder.load(slot), processor.widen(builder, total))
        builder.store(total, slot)


def _at(builder: Any, pointer: Any, index: Any, kind: Any) -> Any:
    index = _I64(index) if isinstance(index, int) else index
    return builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer())


def _load(builder: Any, pointer: Any, index: Any, kind: Any) -> Any:
    return builder.load(_at(builder, pointer, index, kind), align=1)


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _row(builder: Any, array: Any, index: Any) -> Any:
    return builder.gep(array.data, [builder.mul(index, builder.extract_value(array.shape, 1))])


def make_tile(strips: int, filters: int, processor: Processor = PROCESSOR) -> Any:
    """Build `tile(quads, starts, offsets, weights, out, strip, filter)`.

    It computes `strips` x `filters` vectors of `products.products`, from the given strip and filter on.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        quads, starts, offsets, weights, out, strip, first = _arrays(context, builder, signature, arguments)
        strip_ids = [builder.add(strip, _I64(i)) for i in range(strips)]
        filter_ids = [builder.add(first, _I64(i)) for i in range(filters)]
        windows = [builder.gep(quads.data, [_load(builder, starts.data, i, _I64)]) for i in strip_ids]
        rows = [_row(builder, weights, i) for i in filter_ids]
        slots = _new_sums(builder, strips * filters)

        def steps(cell: Any) -> Any:
            offset = _load(builder, offsets.data, cell, _I64)
            cell_weights = [builder.gep(row, [builder.mul(cell, _I64(4 * QUADS))]) for row in rows]
            for quad in range(QUADS):
                features = [_load(builder, window, offset, _BYTES) for window in windows]
                weight_quads = (_load(builder, row, 4 * quad, one_lane) for row in cell_weights)
                broadcast = [builder.bitcast(_shuffle(builder, [0] * LANES, q), _BYTES) for q in weight_quads]
                yield [(lanes, weight) for weight in broadcast for lanes in features]
                offset = builder.add(offset, builder.extract_value(quads.shape, 1))

        one_lane = ir.VectorType(_I32, 1)
        with cgutils.for_range(builder, offsets.nitems) as loop:
            _accumulate(builder, processor, slots, steps(loop.index))
        for slot, (f, s) in zip(slots, ((f, s) for f in filter_ids for s in strip_ids), strict=True):
            target = _at(builder, _row(builder, out, f), builder.mul(s, _I64(LANES)), _SUMS)
            builder.store(builder.load(slot), target, align=4)

    def tile(
        _: Any, quads: Any, starts: Any, offsets: Any, weights: Any, out: Any, strip: Any, first: Any
    ) -> Any:
        return types.void(quads, starts, offsets, weights, out, types.intp, types.intp), generate

    return intrinsic(tile)


def make_dot(processor: Processor = PROCESSOR) -> Any:
    """Build `dot(cells, start, stride, weights, rows, cols)`: the product of one window and one filter.

    `cells` is uint8 (..., 32), and the window's rows begin at cells `start`, `start + stride` and so on.
    `weights` is flat int8. A run is six cells of a row, or one or two at its end.

    Given a tuple of starts, with one stride or a tuple, it returns a tuple of products. That is quicker, as
    each weight is loaded only once.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells, start, stride, weights, rows, cols = _arrays(context, builder, signature, arguments)
        is_tuple = isinstance(signature.return_type, types.UniTuple)
        starts = cgutils.unpack_tuple(builder, start) if is_tuple else [start]
        strides = [stride] * len(starts) if stride.type == _I64 else cgutils.unpack_tuple(builder, stride)
        sums = [_new_sums(builder, processor.chains) for _ in starts]
        size, cell = _BYTES.count, ir.VectorType(_I8, CHANNELS)
        length = builder.mul(cols, _I64(CHANNELS))
        long, whole = (builder.sub(length, builder.urem(length, _I64(run))) for run in (3 * size, size))

        def last_cell(row: Any) -> Any:
            return _shuffle(builder, range(size), _load(builder, row, whole, cell), ir.Constant(cell, None))

        with cgutils.for_range(builder, rows) as loop:
            firsts = (
                builder.add(a, builder.mul(loop.index, b)) for a, b in zip(starts, strides, strict=True)
            )
            windows = [builder.gep(cells.data, [builder.mul(first, _I64(CHANNELS))]) for first in firsts]
            row = builder.gep(weights.data, [builder.mul(loop.index, length)])
            for begin, end, vectors in ((_I64(0), long, 3), (long, whole, 1)):
                with cgutils.for_range_slice(builder, begin, end, _I64(vectors * size)) as (at, _):
                    spans = [builder.add(at, _I64(i * size)) for i in range(vectors)]
                    shared = {i: _load(builder, row, i, _BYTES) for i in spans}
                    for window, slots in zip(windows, sums, strict=True):
                        pairs = [(_load(builder, window, i, _BYTES), shared[i]) for i in spans]
                        used = slots[:vectors]
                        steps = (pairs[i : i + len(used)] for i in range(0, vectors, len(used)))
                        _accumulate(builder, processor, used, steps)
            with builder.if_then(builder.icmp_unsigned("<", whole, length)):
                last = last_cell(row)
                for window, slots in zip(windows, sums, strict=True):
                    _accumulate(builder, processor, slots[-1:], [[(last_cell(window), last)]])
        totals = (functools.reduce(builder.add, map(builder.load, slots)) for slots in sums)
        found = [_call(builder, "llvm.vector.reduce.add.v16i32", _I32, total) for total in totals]
        return context.make_tuple(builder, signature.return_type, found) if is_tuple else found[0]

    def dot(_: Any, cells: Any, start: Any, stride: Any, weights: Any, rows: Any, cols: Any) -> Any:
        def like(argument: Any, kind: Any) -> Any:
            return types.UniTuple(kind, len(argument)) if isinstance(argument, types.BaseTuple) else kind

        where = like(start, types.intp), like(stride, types.intp)
        return like(start, types.int32)(cells, *where, weights, types.intp, types.intp), generate

    return intrinsic(dot)


@intrinsic  # type: ignore[untyped-decorator]
def count_ones(_: Any, word: Any) -> Any:
    """Count the bits that are set in a uint64."""
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, word: Any) -> Any:
    """Return the position of the lowest bit that is set in a uint64."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


def _broadcast(builder: Any, value: Any) -> Any:
    return _shuffle(builder, [0] * VECTOR_BYTES, builder.bitcast(value, ir.VectorType(value.type, 1)))


@intrinsic  # type: ignore[untyped-decorator]
def at_least(_: Any, values: Any, first: Any, floor: Any) -> Any:
    """Return a uint64 whose bit i says whether the integer `values[first + i]` is at least `floor`."""
    kind = values.dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, first, floor = _arrays(context, builder, signature, arguments)
        element = ir.IntType(kind.bitwidth)
        vector = _load(builder, values.data, first, ir.VectorType(element, VECTOR_BYTES))
        is_low = builder.icmp_signed("<", floor, _I64(kind.minval))
        lowest = builder.trunc(builder.select(is_low, _I64(kind.minval), floor), element)
        compare = builder.icmp_signed if kind.signed else builder.icmp_unsigned
        flags = builder.bitcast(compare(">=", vector, _broadcast(builder, lowest)), _I64)
        return builder.select(builder.icmp_signed(">", floor, _I64(kind.maxval)), _I64(0), flags)

    return types.uint64(values, types.intp, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def add_nibbles(
    _: Any, pairs: Any, starts: Any, batch: Any, first: Any, totals: Any, initial: Any, floor: Any
) -> Any:
    """Sum NIBBLE_BATCH vectors of `pairs`, the bytes at `starts[batch + t] + first`, with odd t negated.

    The sums of their low and high four bits are added to a vector of the int8 `totals[0, first:]` and of
    `totals[1, first:]`, which saturate, and which batch 0 starts at `initial`. `starts` is uint32. Return
    whether any of those totals reaches `floor`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs, starts, batch, first, totals, initial, floor = _arrays(context, builder, signature, arguments)
        base, words = builder.gep(pairs.data, [first]), ir.VectorType(_I16, 2 * LANES)

        def shift(operation: Any, vector: Any, bits: int) -> Any:
            moved = operation(builder.bitcast(vector, words), ir.Constant(words, [bits] * words.count))
            return builder.bitcast(moved, _BYTES)

        # Bytes are shifted in pairs, which is quicker. What that lets into the first is taken out at the end.
        whole = high = ir.Constant(_BYTES, None)
        for t in range(NIBBLE_BATCH):
            start = builder.zext(_load(builder, starts.data, builder.add(batch, _I64(t)), _I32), _I64)
            both = _load(builder, base, start, _BYTES)
            combine = builder.sub if t % 2 else builder.add
            whole = _fenced(builder, combine(whole, both))
            high = _fenced(builder, combine(high, shift(builder.lshr, both, 4)))
        four = _broadcast(builder, _I8(4))
        high = builder.sub(high, builder.shl(shift(builder.lshr, whole, 8), four))
        is_first, both_totals = builder.icmp_unsigned("==", batch, _I64(0)), []
        for row, sums in enumerate((builder.sub(whole, builder.shl(high, four)), high)):
            target = _at(builder, _row(builder, totals, _I64(row)), first, _BYTES)
            before = builder.select(is_first, _broadcast(builder, initial), builder.load(target, align=1))
            both_totals.append(_call(builder, "llvm.sadd.sat.v64i8", _BYTES, before, sums))
            builder.store(both_totals[-1], target, align=1)
        highest = _call(builder, "llvm.smax.v64i8", _BYTES, *both_totals)
        flags = builder.icmp_signed(">=", highest, _broadcast(builder, floor))
        return builder.icmp_unsigned("!=", builder.bitcast(flags, _I64), _I64(0))

    return types.boolean(pairs, starts, types.intp, types.intp, totals, types.int8, types.int8), generate


@intrinsic  # type: ignore[untyped-decorator]
def copy_mirrored(_: Any, cells: Any, source: Any, out: Any, target: Any) -> Any:
    """Copy the bytes of `cells[source]` to `out[target]`, in the channel order of their mirror image."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cells, source, out, target = _arrays(context, builder, signature, arguments)
        kind = ir.VectorType(_I8, CHANNELS)
        stored = _load(builder, _row(builder, cells, source), 0, kind)
        cell = _shuffle(builder, MIRRORED_CHANNEL.tolist(), stored)
        builder.store(cell, _at(builder, _row(builder, out, target), 0, kind), align=1)

    return types.void(cells, types.intp, out, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, values: Any, index: Any) -> Any:
    """Start to load the element `index` of a contiguous array into the cache. It may lie past the end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, index = _arrays(context, builder, signature, arguments)
        address = _at(builder, values.data, index, _I8)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(2), _I32(1))

    return types.void(values, types.intp), generate
