"""What differs between a CPU, a CUDA GPU and Apple's GPU. Importing this does not import torch."""

from __future__ import annotations

import sys
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
Device: TypeAlias = "str | torch.device"
DEVICE_PATTERN = r"^(auto|cpu|mps|cuda(:\d+)?)$"
OUT_OF_MEMORY = (
    "out of memory",  # CUDA and Metal
    "can't allocate memory",  # torch on a CPU
    "_alloc_failed",  # cuBLAS, cuDNN, cuFFT and cuSOLVER
    "_allocation_failed",  # cuDNN 9
    "failed to allocate memory",  # ONNX Runtime
    "is smaller than requested bytes",
    "bad_alloc",
    "bad allocation",
)
"""Only torch's own allocator has a class of error for it."""
_gpu_lock = threading.RLock()


def device_type(device: Device) -> str:
    """cpu, cuda or mps."""
    return str(device).partition(":")[0]


def for_device(values: Mapping[str, T], device: Device) -> T:
    """The value under `cpu` or, for any GPU, that under `cuda`."""
    return values["cpu" if device_type(device) == "cpu" else "cuda"]


def to_device(tensor: torch.Tensor, device: Device) -> torch.Tensor:
    """Only a copy to CUDA is left to run on: Metal could read the source after it has been freed."""
    return tensor.to(device, non_blocking=device_type(device) == "cuda")


def float64_device(device: Device) -> str:
    """Where float64 is computed. Apple's GPU has none."""
    return "cpu" if device_type(device) == "mps" else str(device)


def exclusive(device: Device) -> AbstractContextManager[Any]:
    """Lets one thread at a time use a GPU, which would hold every thread's tensors and be no faster."""
    return nullcontext() if device_type(device) == "cpu" else _gpu_lock


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(words in str(error).lower() for words in OUT_OF_MEMORY)


def release_cached_memory() -> None:
    """Give back the GPU memory that torch keeps for reuse, which cuBLAS and ONNX Runtime cannot take."""
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
