"""Process-wide settings. Only Synth's own processes get them, never a user's program."""

import atexit
import ctypes
import gc
import os
import platform
import sys

MALLOC_LIMITS = {-1: 256 << 20, -3: 32 << 20}
"""M_TRIM_THRESHOLD and M_MMAP_THRESHOLD."""
LAST_TESTED_ARROW = 27


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ImportError(name)


def tune_process() -> None:
    keep_freed_memory()
    _collect_less()
    _keep_pandas_unloaded()


def keep_freed_memory() -> None:
    """glibc would hand each batch's memory back to the system, and fault it in again page by page."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in MALLOC_LIMITS.items():
            ctypes.CDLL(None).mallopt(setting, size)


def _collect_less() -> None:
    """torch and transformers import a million lasting objects, which the collector would search many times
    as they pile up, and once more at exit.
    """
    gc.set_threshold(10_000, 100, 100)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """Extensions that are built with nanobind, such as Triton's, then list what was not collected as leaks.

    They do so after the program's last word, so standard error is silenced from here on.
    """
    gc.freeze()
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _keep_pandas_unloaded() -> None:
    """Where pandas is installed, Arrow imports it to ask whether its first array is pandas'.

    That is a third of a short command's time. Arrow asks once, and still imports it if it is ever needed.
    This is not documented, so it is relied on only up to `LAST_TESTED_ARROW`.
    """
    import pyarrow as pa

    if int(pa.__version__.partition(".")[0]) > LAST_TESTED_ARROW:
        return
    sys.meta_path.insert(0, _NoPandas)
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(_NoPandas)
