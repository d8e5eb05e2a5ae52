"""What the CPU kernels are built from: numba's settings, and two operations written in LLVM IR."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import float32, int32, types, uint8, uint64
from numba.extending import intrinsic

from synth.data.columns import Array

F = TypeVar("F", bound=Callable[..., Any])
LANES = 64
BYTES = ir.VectorType(ir.IntType(8), LANES)
PERMUTE = "llvm.x86.avx512.vpermi2var.qi.512"


def _target_features() -> list[str]:
    """The instruction sets that numba compiles for: the host's, unless its settings say otherwise."""
    config: Any = numba.config
    if config.CPU_FEATURES is not None:
        return str(config.CPU_FEATURES).split(",")
    return str(binding.get_host_cpu_features().flatten()).split(",") if config.ENABLE_AVX else []


HAS_VBMI = "+avx512vbmi" in _target_features()


def kernel(function: F) -> F:
    """Compiled on first use, and cached on disk."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


@kernel
def to_byte(value: float) -> Any:
    return uint8(int32(min(max(value, float32(0)), float32(255))))


@intrinsic
def _load_64_bits(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), align=4)

    return types.uint64(types.uintp), emit


@kernel
def load_pair(words: Array, at: int) -> Any:
    """Two neighbouring 32-bit words in one load."""
    return _load_64_bits(words.ctypes.data + uint64(4 * at))


@intrinsic
def _look_up_lanes(typing: Any, table: Any, source: Any, target: Any) -> Any:
    """Takes addresses. A permutation looks 64 bytes up in half of the table, chosen by their top bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if not HAS_VBMI:
            return
        table, source, target = (builder.inttoptr(address, BYTES.as_pointer()) for address in arguments)
        permute = builder.module.declare_intrinsic(PERMUTE, fnty=ir.FunctionType(BYTES, [BYTES] * 3))
        quarters = [builder.load(builder.gep(table, [ir.IntType(64)(k)]), align=1) for k in range(4)]
        values = builder.load(source, align=1)
        low, high = (builder.call(permute, [quarters[k], values, quarters[k + 1]]) for k in (0, 2))
        builder.store(
            builder.select(builder.icmp_signed("<", values, BYTES(None)), high, low), target, align=1
        )

    return types.void(types.uintp, types.uintp, types.uintp), emit


@kernel
def look_up(table: Array, source: Array, target: Array) -> None:
    done = 0
    while HAS_VBMI and len(source) - done >= LANES:
        _look_up_lanes(
            table.ctypes.data, source.ctypes.data + uint64(done), target.ctypes.data + uint64(done)
        )
        done += LANES
    for p in range(done, len(source)):
        target[uint64(p)] = table[source[uint64(p)]]
