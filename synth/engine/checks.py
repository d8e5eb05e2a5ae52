"""What `synth doctor` reports. An entry point in `synth.checks` is a function from a device to findings."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from synth.data.columns import Array

CHECKS = "synth.checks"
GPU_PATHS = "GPU against CPU"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    section: str
    name: str
    detail: str
    ok: bool = True
    """False only for what is broken. Something optional may be absent."""


def attempted(section: str, name: str, check: Callable[[], str]) -> Finding:
    """`check` gives the detail, or raises."""
    try:
        return Finding(section, name, check())
    except Exception as error:
        log.debug("The check of %s failed.", name, exc_info=True)
        return Finding(section, name, f"{type(error).__name__}: {error}".strip().splitlines()[0], ok=False)


def compared(
    name: str,
    compute: Callable[[str], Any],
    device: str,
    tolerance: float,
    over_rows: Callable[[Array], Any] = np.max,
) -> Finding:
    """Compute something on the CPU and on the device.

    Args:
        name: What is checked.
        compute: Takes a device, and gives an array or a tensor.
        device: A GPU.
        tolerance: The greatest mean difference in a row, as a share of the mean size of the CPU's values.
        over_rows: Which row decides. By default, the worst.
    """

    def check() -> str:
        expected, found = (_as_rows(compute(each)) for each in ("cpu", device))
        difference = over_rows(np.abs(found - expected).mean(1)) / np.abs(expected).mean()
        if not difference <= tolerance:
            raise ArithmeticError(f"differs by {difference:.2g}, over the limit of {tolerance:g}")
        return f"differs by {difference:.2g}"

    return attempted(GPU_PATHS, name, check)


def _as_rows(values: Any) -> Array:
    values = values.float().cpu().numpy() if hasattr(values, "cpu") else values
    return np.asarray(values, np.float64).reshape(len(values), -1)
