"""Shortening the start of a command."""

import sys


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ImportError(name)


def keep_pandas_unloaded() -> None:
    """Where pandas is installed, Arrow imports it to ask whether its first array is pandas'.

    That is a third of a short command's time. Arrow asks once, and still imports it if it is ever needed.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, _NoPandas)
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(_NoPandas)
