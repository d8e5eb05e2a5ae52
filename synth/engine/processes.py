"""The processes that share a run: one, or as many as `accelerate launch` or `torchrun` started."""

import atexit
import ctypes
import logging
import os
import runpy
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import cache
from importlib.metadata import distribution
from typing import Any, TypeVar

from synth.errors import SynthError

T = TypeVar("T")
TIMEOUT = timedelta(days=30)
log = logging.getLogger(__name__)


class Processes:
    """This process alone."""

    rank, count = 0, 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def device(self, wanted: str) -> str:
        """This process's device, for a `--device` of auto, cpu, cuda, cuda:N or mps."""
        if wanted == "cpu" or (wanted == "auto" and "torch" not in sys.modules and _has_no_driver()):
            return "cpu"
        import torch

        if wanted == "auto":
            return self._gpu() if torch.cuda.is_available() else "cpu"
        present = torch.mps.device_count() if wanted == "mps" else torch.cuda.device_count()
        if int(wanted.partition(":")[2] or 0) >= present:
            raise SynthError(f"There is no device {wanted} here. Use --device cpu or auto.")
        return self._gpu() if wanted == "cuda" else wanted

    def _gpu(self) -> str:
        return "cuda"

    def on_each(self, work: Callable[[], T]) -> list[T]:
        """Do the work in every process, wait for all, and give all the results, or the first error."""
        return [work()]

    def on_main(self, work: Callable[[], T]) -> T:
        """Do the work in the main process and give every process the result, or the error."""
        results: list[Any] = self.on_each(lambda: work() if self.is_main else None)
        result: T = results[0]
        return result

    def together(self, work: Callable[[], T]) -> T:
        """Do the work in every process and wait for all. Each keeps its own result, and all get an error."""
        own: list[T] = []
        self.on_each(lambda: own.append(work()))
        return own[0]

    def send(self, value: object, target: int) -> None:
        """Send a value to one other process, which calls `receive`."""
        raise NotImplementedError

    def receive(self, source: int) -> Any:
        raise NotImplementedError


class Launched(Processes):
    """Several processes, placed on their devices by Accelerate."""

    def __init__(self) -> None:
        import torch
        from accelerate import PartialState

        self._state = PartialState(cpu=not torch.cuda.is_available())
        self.rank, self.count = self._state.process_index, self._state.num_processes
        # Shards end hours apart, which NCCL's watchdog would take for a hang.
        self._group: Any = torch.distributed.new_group(backend="gloo", timeout=TIMEOUT)
        # Left to the interpreter's shutdown, gloo's threads now and then abort the process.
        atexit.register(self._state.destroy_process_group)

    def _gpu(self) -> str:
        return str(self._state.device)

    def on_each(self, work: Callable[[], T]) -> list[T]:
        import torch

        outcome: T | Exception
        try:
            outcome = work()
        except (SynthError, OSError) as error:
            outcome = error
        outcomes: list[Any] = [None] * self.count
        torch.distributed.all_gather_object(outcomes, outcome, self._group)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return outcomes

    def send(self, value: object, target: int) -> None:
        import torch

        torch.distributed.send_object_list([value], target, self._group)

    def receive(self, source: int) -> Any:
        import torch

        received: list[Any] = [None]
        torch.distributed.recv_object_list(received, source, self._group)
        return received[0]


@cache
def current() -> Processes:
    return Launched() if int(os.environ.get("WORLD_SIZE", 1)) > 1 else Processes()


@cache
def _has_no_driver() -> bool:
    """Whether the library through which torch would reach a GPU is absent.

    Importing torch to ask takes seconds, and many stages need it for nothing else.
    """
    with suppress(OSError, ImportError):
        if runpy.run_path(str(distribution("torch").locate_file("torch/version.py"))).get("hip"):
            return False
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        log.debug("Using the CPU, since there is no CUDA driver: %s", error)
        return True
    return False
