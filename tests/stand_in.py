"""A stand-in for a GPU. It computes on the CPU, and refuses what CUDA or Apple's GPU would refuse.

A tensor is on the device if its storage is marked, so views, parameters and copies follow by themselves.
"""

import os
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MAY_MIX = {"copy_", "view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type", "__set__"}
PRODUCTS = {"mm", "bmm", "matmul", "__matmul__", "addmm", "addmm_"}
on_cuda = pytest.mark.parametrize(
    "gpu", ["stand-in-cuda", pytest.param("cuda", marks=pytest.mark.cuda)], indirect=True
)
"""For a test that takes the fixture `gpu`, and need not run on the stand-in for Apple's."""


def tensors_in(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def is_placed(tensor):
    return getattr(tensor.untyped_storage(), "on_stand_in", False)


class StandIn(TorchFunctionMode):
    """Takes the name `cuda` or `mps`."""

    made = 0
    """Tensors, on all stand-ins."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.device, self.process = kind, torch.device(kind, 0), os.getpid()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "__get__" and is_placed(args[0]):
            own = {"device": self.device, "is_cpu": False, f"is_{self.kind}": True}
            if (attribute := getattr(function.__self__, "__name__", "")) in own:
                return own[attribute]
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        if name == "_parse_to":
            return function(*args, **kwargs)
        given = [*tensors_in((args, kwargs))]
        placed, wanted = any(map(is_placed, given)), kwargs.get("device")
        if wanted is not None:
            placed = self._is_named(wanted)
            kwargs = kwargs | {"device": "cpu"} if placed else kwargs
        elif placed:
            self._check(name, args, given)
        if not placed:
            return function(*args, **kwargs)
        if name == "conv2d" and self.kind == "cuda" and args[0].dtype == torch.float32:
            args = (args[0].half().float(), args[1].half().float(), *args[2:])  # TF32 has as many digits
        result, on_host = function(*args, **kwargs), [t for t in given if not is_placed(t)]
        if isinstance(result, Tensor) and name in ("as_tensor", "asarray") and not any(map(is_placed, given)):
            result, on_host = result.clone(), []
        for tensor in tensors_in(result):
            if not any(tensor.untyped_storage() is other.untyped_storage() for other in on_host):
                self._place(tensor)
        return result

    def _is_named(self, device):
        return torch.device(device).type == self.kind

    def _place(self, tensor):
        if os.getpid() != self.process:
            raise RuntimeError("A forked process cannot use the GPU.")
        if self.kind == "mps" and tensor.dtype in (torch.float64, torch.complex128):
            raise TypeError("Apple's GPU has no float64.")
        tensor.untyped_storage().on_stand_in = True
        StandIn.made += 1
        return tensor

    def _moved(self, name, tensor, *args, device=None, **options):
        device, rest = {"cpu": "cpu", "cuda": "cuda"}.get(name, device), []
        for value in args:
            if isinstance(value, Tensor):
                device, options["dtype"] = self.device if is_placed(value) else value.device, value.dtype
            elif isinstance(value, str | torch.device):
                device = value
            elif isinstance(value, torch.dtype):
                options["dtype"] = value
            elif value is not None:
                rest.append(value)
        before = is_placed(tensor)
        after = before if device is None else self._is_named(device)
        if (
            (options.pop("non_blocking", False) or any(rest))
            and before != after
            and (before or self.kind == "mps")
        ):
            raise RuntimeError("This copy may not have finished when its memory is next used.")
        result = tensor.to(
            device=None if after else device, **options | {"copy": True} if before != after else options
        )
        return self._place(result) if after else result

    def _check(self, name, args, given):
        if name in ("numpy", "__array__"):
            raise TypeError(f"A tensor on {self.device} cannot become a NumPy array. Call .cpu() first.")
        if name in ("__getitem__", "__setitem__"):
            # Indices may stay on the host, and assigning to a slice is a copy.
            indices = [index for index in tensors_in(args[1]) if index.ndim]
            given = [*tensors_in(args[::2]), *filter(is_placed, indices)] if indices else []
        if name not in MAY_MIX and any(tensor.ndim and not is_placed(tensor) for tensor in given):
            raise RuntimeError(
                f"{name}: expected all tensors on one device, but found {self.device} and cpu."
            )
        if name in PRODUCTS and not (given[0].is_floating_point() or given[0].is_complex()):
            raise NotImplementedError(f"A GPU has no {name} for {given[0].dtype}.")
        if name in ("index_add", "index_add_") and given[0].is_floating_point():
            raise RuntimeError(f"On a GPU, {name} gives another result each time.")


@contextmanager
def stand_in(kind):
    """Here, and in threads that start here, there is one device of that kind. `auto` ignores it."""
    from synth.generators.image import gpu

    mode, run = StandIn(kind), threading.Thread.run

    def run_on_it(thread):
        with mode:
            run(thread)

    class Autocast(torch.autocast):
        def __init__(self, device_type, *args, **options):
            super().__init__("cpu", *args, **options)

    replaced = {
        "threading.Thread.run": run_on_it,
        "torch.autocast": Autocast,
        "torch.Event": lambda *args, **options: Mock(),
        f"torch.{kind}.device_count": lambda: 1,
        "torch.accelerator.synchronize": lambda device=None: None,
        "torch.cuda.is_available": lambda: False,  # once Lightning is imported, it asks `device_count`
        "torch.cuda.device_of": lambda tensor: nullcontext(),
        "torch.cuda.get_device_capability": lambda device=None: (9, 0),
        "torch.cuda.get_device_properties": lambda device: SimpleNamespace(name="a stand-in", total_memory=0),
    }
    if find_spec("torchcodec"):
        from torchcodec.decoders import decode_jpeg

        replaced["torchcodec.decoders.decode_jpeg"] = lambda files, mode, device: [
            image.to(device) for image in decode_jpeg(files, mode=mode)
        ]
    with ExitStack() as stack:
        for name, value in replaced.items():
            stack.enter_context(patch(name, value))
        stack.enter_context(patch.object(gpu, "triton_problem", lambda device: "this is a stand-in"))
        yield stack.enter_context(mode)


def allocations():
    """A count that rises whenever a GPU, or a stand-in, is used."""
    return StandIn.made + torch.cuda.memory_stats().get("allocation.all.allocated", 0)
