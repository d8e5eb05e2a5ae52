"""Images are torch tensors or, in a stage on a CPU, NumPy arrays, which spare it the import of torch."""

from typing import Any

import numpy as np

from synth.data.columns import Array
from synth.devices import to_device


def is_on_cpu(images: Any) -> bool:
    return isinstance(images, np.ndarray) or bool(images.is_cpu)


def is_uint8(images: Any) -> bool:
    return (
        bool(images.dtype == np.uint8)
        if isinstance(images, np.ndarray)
        else str(images.dtype) == "torch.uint8"
    )


def on_device(values: Array, like: Any) -> Any:
    """The values as an array or as a tensor, whichever `like` is, and on its device."""
    if isinstance(like, np.ndarray):
        return values
    import torch

    return to_device(torch.from_numpy(values), like.device)
