"""The inner loops of a convolution, as vector code that LLVM compiles for the CPU at hand.

numba does not keep a block of sums in registers, which a matrix product needs to be fast. Arguments named
like arrays are addresses, and strides are in bytes.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba.extending import intrinsic

ROWS, COLUMNS = 6, 32
"""The block of a product that one call computes."""
NORM = 32_700
"""The length of a quantised vector. No entry overflows int16, and no dot product int32."""

_features = numba.config.CPU_FEATURES
LANES = (
    16
    if "+avx512bw" in (binding.get_host_cpu_features().flatten() if _features is None else _features)
    else 8
)
F32, I16, I32, I64 = ir.FloatType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)
FLOATS, SUMS, PAIRS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES), ir.VectorType(I16, 2 * LANES)


class Emitter:
    """Shorthand for LLVM's builder."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def at(self, address: Any, *steps: Any) -> Any:
        """The address plus each step, which is a number of bytes or a pair of factors."""
        for step in steps:
            factors = [
                I64(each) if isinstance(each, int) else each
                for each in (step if isinstance(step, tuple) else (step, 1))
            ]
            address = self.builder.add(address, self.builder.mul(*factors))
        return address

    def load(self, kind: Any, *address: Any) -> Any:
        return self.builder.load(self.builder.inttoptr(self.at(*address), kind.as_pointer()), align=2)

    def store(self, value: Any, *address: Any) -> None:
        self.builder.store(value, self.builder.inttoptr(self.at(*address), value.type.as_pointer()), align=2)

    def lanes(self, vector: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(lanes))

    def broadcast(self, value: Any) -> Any:
        return self.lanes(
            self.builder.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0)), [0] * LANES
        )

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.builder.call(self.builder.module.declare_intrinsic(f"llvm.{name}", fnty=kind), values)

    def multiply_add(self, left: Any, right: Any, total: Any) -> Any:
        return self.call(f"fmuladd.v{LANES}f32", FLOATS, left, right, total)

    def multiply_add_pairs(self, left: Any, right: Any, total: Any) -> Any:
        """LLVM knows this as one instruction of AVX2, and as one of VNNI."""
        wide = ir.VectorType(I32, 2 * LANES)
        products = self.builder.mul(self.builder.sext(left, wide), self.builder.sext(right, wide))
        even, odd = (self.lanes(products, [*range(first, 2 * LANES, 2)]) for first in (0, 1))
        return self.builder.add(total, self.builder.add(even, odd))

    def loop(self, count: Any, start: list[Any], step: Callable[[Any, list[Any]], list[Any]]) -> list[Any]:
        """Apply `step(index, values)` to the values `count` times, which is at least once."""
        builder, before = self.builder, self.builder.block
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index, *values = phis = [builder.phi(value.type) for value in (I64(0), *start)]
        results, following = step(index, values), builder.add(index, I64(1))
        for phi, first, later in zip(phis, (I64(0), *start), (following, *results), strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, body)
        builder.cbranch(builder.icmp_signed("<", following, count), body, after)
        builder.position_at_end(after)
        return results


def _emitted(emit: Callable[..., None]) -> Any:
    """A function for numba code, which takes a tuple of the integers that `emit` takes after its emitter."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = [builder.extract_value(arguments[0], i) for i in range(len(signature.args[0]))]
        emit(Emitter(builder), *values)

    def declare(context: Any, arguments: Any) -> Any:
        return numba.void(numba.types.UniTuple(numba.int64, len(arguments))), generate

    return intrinsic(declare)


def _halves() -> list[tuple[int, int]]:
    """The byte offsets of a block's vectors, in the pairs that fit the registers."""
    return [(first, first + 4 * LANES) for first in range(0, 4 * COLUMNS, 8 * LANES)]


@_emitted
def float_block(
    e: Emitter, depth: Any, left: Any, right: Any, right_stride: Any, out: Any, out_stride: Any
) -> None:
    """`out = left.T @ right`, where `left` is a dense `[depth, ROWS]`."""
    for offsets in _halves():

        def step(k: Any, sums: list[Any], offsets: tuple[int, int] = offsets) -> list[Any]:
            columns = [e.load(FLOATS, right, (k, right_stride), offset) for offset in offsets]
            rows = (e.broadcast(e.load(F32, left, (k, 4 * ROWS), 4 * row)) for row in range(ROWS))
            totals = iter(sums)
            return [e.multiply_add(row, column, next(totals)) for row in rows for column in columns]

        for i, total in enumerate(e.loop(depth, [FLOATS(None)] * 2 * ROWS, step)):
            e.store(total, out, (i // 2, out_stride), offsets[i % 2])


@_emitted
def int16_block(
    e: Emitter,
    pairs: Any,
    left: Any,
    left_stride: Any,
    left_scales: Any,
    right: Any,
    right_scales: Any,
    out: Any,
    out_stride: Any,
    ahead: Any,
    ahead_stride: Any,
) -> None:
    """`out = left @ right` in float32, where `right` is a dense `[pairs, COLUMNS, 2]`.

    Each step also prefetches from `ahead`, since the weights are larger than the caches.
    """
    for offsets in _halves():

        def step(k: Any, sums: list[Any], offsets: tuple[int, int] = offsets) -> list[Any]:
            wanted = e.builder.inttoptr(e.at(ahead, (k, ahead_stride)), ir.IntType(8).as_pointer())
            e.call("prefetch.p0", ir.VoidType(), wanted, I32(0), I32(2), I32(1))
            columns = [e.load(PAIRS, right, (k, 4 * COLUMNS), offset) for offset in offsets]
            rows = (e.broadcast(e.load(I32, left, (row, left_stride), (k, 4))) for row in range(ROWS))
            totals = iter(sums)
            return [
                e.multiply_add_pairs(e.builder.bitcast(row, PAIRS), column, next(totals))
                for row in rows
                for column in columns
            ]

        for i, total in enumerate(e.loop(pairs, [SUMS(None)] * 2 * ROWS, step)):
            row, offset = i // 2, offsets[i % 2]
            scale = e.builder.fmul(
                e.broadcast(e.load(F32, left_scales, 4 * row)), e.load(FLOATS, right_scales, offset)
            )
            e.store(e.builder.fmul(e.builder.sitofp(total, FLOATS), scale), out, (row, out_stride), offset)


@_emitted
def quantise(e: Emitter, size: Any, values: Any, out: Any, scale: Any) -> None:
    """Round float32 values to int16 at the length `NORM`, and store the scale that restores them."""
    builder = e.builder
    count = builder.udiv(size, I64(LANES))

    def square(k: Any, sums: list[Any]) -> list[Any]:
        value = e.load(FLOATS, values, (k, 4 * LANES))
        return [e.multiply_add(value, value, sums[0])]

    [total] = e.loop(count, [FLOATS([1e-30] * LANES)], square)
    while half := total.type.count // 2:
        total = builder.fadd(e.lanes(total, [*range(half)]), e.lanes(total, [*range(half, 2 * half)]))
    norm = e.call("sqrt.f32", F32, builder.extract_element(total, I32(0)))
    e.store(builder.fmul(norm, F32(1 / NORM)), scale)
    factor = e.broadcast(builder.fdiv(F32(NORM), norm))

    def rounded(k: Any, _: list[Any]) -> list[Any]:
        # Adding 1.5 * 2**23 leaves the nearest integer in a float's low bits.
        shifted = e.multiply_add(
            e.load(FLOATS, values, (k, 4 * LANES)), factor, FLOATS([1.5 * 2**23] * LANES)
        )
        e.store(builder.trunc(builder.bitcast(shifted, SUMS), ir.VectorType(I16, LANES)), out, (k, 2 * LANES))
        return []

    e.loop(count, [], rounded)


@_emitted
def add(e: Emitter, size: Any, first: Any, second: Any, third: Any, out: Any) -> None:
    """The sum of three rows of float32."""

    def step(k: Any, _: list[Any]) -> list[Any]:
        a, b, c = (e.load(FLOATS, row, (k, 4 * LANES)) for row in (first, second, third))
        e.store(e.builder.fadd(e.builder.fadd(a, b), c), out, (k, 4 * LANES))
        return []

    e.loop(e.builder.udiv(size, I64(LANES)), [], step)
