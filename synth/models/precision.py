"""The fastest number formats that a device has."""

import torch
from torch import Tensor
from torch.torch_version import TorchVersion

INT8_BEFORE_TORCH = "2.15"


def fast_dtype(device: str) -> torch.dtype:
    """bfloat16 where the hardware computes in it, float16 on other GPUs, and float32 on other CPUs."""
    if device.startswith("mps"):
        return torch.float16
    if device.startswith("cuda"):
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    return torch.bfloat16 if _uses_avx512("avx512_bf16") else torch.float32


def has_fast_int8() -> bool:
    """Whether `int8_matmul` may be used on this CPU."""
    tested = TorchVersion(torch.__version__) < INT8_BEFORE_TORCH
    return tested and _uses_avx512("avx512_vnni")


def _uses_avx512(extension: str) -> bool:
    """Whether the CPU has it, and ATEN_CPU_CAPABILITY does not hold torch to less."""
    allowed = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return allowed and bool(torch.cpu.get_capabilities().get(extension))


def int8_matmul(left: Tensor, right: Tensor) -> Tensor:
    """The int32 product of two int8 matrices.

    This calls `torch._int_mm`, a private name, since torch has no public one and the search for near
    duplicates is much faster with it. From `INT8_BEFORE_TORCH` on, the search uses `fast_dtype` instead:
    raise that bound once the tests of the search pass with the new release.
    """
    return torch._int_mm(left, right)
