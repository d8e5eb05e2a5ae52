"""Time `synth mix` on a million rows, as a function and as a command.

python benchmarks/mix_speed.py [--rows N]

Mixing reads no media, so the inputs are rows alone: a tenth real, and the rest their children.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

import synth
from synth.data.columns import STORAGE, with_columns
from synth.data.manifest import hashed_parts, list_parts
from synth.data.parts import write_rows
from synth.data.record import Record
from synth.engine.output import commit

PART = 4096


def hashes(count, length, random):
    return pa.array(np.frombuffer(random.bytes(count * length // 2).hex().encode(), f"S{length}")).cast(
        pa.string()
    )


def rows_of(count, origin, random, **columns):
    same = {"split": "train", "origin": origin, "depth": 0, "weight": 1.0, "media": "image"}
    filled = {name: pa.repeat(value, count) for name, value in same.items()}
    filled |= {"id": hashes(count, 20, random), "sha256": hashes(count, 64, random)}
    return with_columns(pa.table({f.name: pa.nulls(count, f.type) for f in STORAGE}), filled | columns)


def write(folder, rows, kind, inputs=()):
    parts = {f"{start:08}": rows.slice(start, PART) for start in range(0, len(rows), PART)}
    for name, part in parts.items():
        write_rows(folder, name, part)
    record = Record(kind=kind, stage=kind, job=folder.name, inputs=[d.fingerprint for d in inputs])
    record.write(folder)
    list_parts(record, folder, hashed_parts(folder, parts), folder.name)
    commit(folder, record, inputs)
    return synth.open(folder)


def make_inputs(folder, total):
    random, count = np.random.default_rng(0), total // 10
    labels, groups = (random.integers(stop, size=count) for stop in (100, count // 5))
    splits = np.where(groups % 10, "train", "test")
    real = rows_of(count, "real", random, label=labels.astype(str), group=groups.astype(str), split=splits)
    parents = real.take(random.choice(np.flatnonzero(splits == "train"), total - count))
    lists = pa.ListArray.from_arrays(np.arange(len(parents) + 1), parents["id"].combine_chunks())
    made = rows_of(
        len(parents), "augmented", random, label=parents["label"], group=parents["group"], parents=lists
    )
    write(folder / "made", made, "generator", [write(folder / "real", real, "ingest")])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    total = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        make_inputs(folder, total)
        real, made = folder / "real", folder / "made"
        for name, options in {"overall": {}, "by class": {"by_class": True}}.items():
            start = time.perf_counter()
            synth.mix(real=real, synthetic=made, fraction=0.8, out=folder / name, **options)
            print(f"synth.mix, {total:,} rows, {name}: {time.perf_counter() - start:.2f} s")
        flags = ["--real", real, "--synthetic", made, "--fraction", "0.8", "--out", folder / "command"]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "synth", "mix", *flags], check=True, capture_output=True)
        print(f"synth mix, with start-up and the summary: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
