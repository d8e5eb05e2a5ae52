"""Time `synth.open` on a table of text in memory, in a new process with an empty cache.

python benchmarks/open_in_memory.py TEXTS [--rows 100000]

TEXTS is a file with a text on each line. Lines are repeated, with a number added, to reach the size.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KINDS = ("arrow", "datasets", "pandas")


def measure(kind: str, texts: Path, rows: int) -> None:
    import pyarrow as pa

    import synth

    lines = [line.rpartition("\t")[2] for line in texts.read_text("utf-8").splitlines()]
    numbers = range(rows)
    columns = {"text": [f"{lines[n % len(lines)]} {n}" for n in numbers], "label": [n % 77 for n in numbers]}
    table = pa.table(columns)
    if kind == "datasets":
        import datasets

        datasets.disable_progress_bars()
        names = datasets.ClassLabel(names=[f"class {n}" for n in range(77)])
        table = datasets.Dataset(table).cast_column("label", names)
    elif kind == "pandas":
        table = table.to_pandas()
    for when in ("first", "again"):
        wall, cpu = time.perf_counter(), time.process_time()
        assert len(synth.open(table)) == rows
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{kind:<9}{when:<6}{wall:6.2f} s wall {cpu:6.2f} s CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--kind", choices=KINDS, help="measure this one, in this process")
    given = parser.parse_args()
    if given.kind:
        measure(given.kind, given.texts, given.rows)
    for kind in () if given.kind else KINDS:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, *sys.argv, "--kind", kind]
            subprocess.run(command, env=os.environ | {"SYNTH_CACHE": cache}, check=True)
