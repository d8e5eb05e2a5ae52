"""The primitives on a GPU: in Triton where it runs, and otherwise in plain torch."""

import logging
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synth.data.columns import Array
from synth.devices import exclusive

from . import torch_kernels

log = logging.getLogger(__name__)


def run(images: Tensor, program: Array) -> Tensor:
    with exclusive(images.device):
        result: Tensor = _kernels(images.device).run(images.contiguous(), program)
    return result


def paste(images: Tensor, sources: Tensor, which: Array, boxes: Array) -> Tensor:
    """Triton's kernel has no gradient."""
    with exclusive(images.device):
        kernels = torch_kernels if images.requires_grad or sources.requires_grad else _kernels(images.device)
        result: Tensor = kernels.paste(images.contiguous(), sources, which, boxes)
    return result


def _kernels(device: torch.device) -> Any:
    if triton_problem(device):
        return torch_kernels
    from . import cuda

    return cuda


@cache
def triton_problem(device: torch.device) -> str | None:
    """Why Triton cannot run there, if it cannot.

    It needs Linux, a recent GPU, a C compiler, Python's headers and a cache that it can write to, and fails
    in a different way for each. So a small kernel is launched to find out.
    """
    if device.type != "cuda":
        return "Triton runs only on CUDA"
    image = torch.zeros(1, 3, 32, 32, dtype=torch.uint8, device=device)
    try:
        from . import cuda

        cuda.paste(image, image, np.zeros(1, int), np.zeros((1, 4), int))
    except Exception as error:
        log.debug("Image transforms run in plain torch, since Triton failed.", exc_info=True)
        return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
    return None
