"""CPU time and peak memory of each command on many rows of text.

python benchmarks/ten_million.py [--rows 10000000] [--only split mix] [--work FOLDER]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

LOADER = """
import sys, synth
print(sum(len(batch["text"]) for batch in synth.loader(sys.argv[1], 256, workers=0)))
"""
STEPS = {
    "ingest": "ingest notes.csv --out ingest",
    "split": "split ingest --out split",
    "edits": "generate edits --from split --out edits",
    "mix": "mix --real split --synthetic edits --fraction 0.4 --out mix",
    "filter": "filter mix --min-words 7 --out filter",
    "export": "export filter --format parquet --out export",
    "loader": None,
    "dedup": "dedup ingest --method hash --out dedup",
}


def write_notes(path: Path, rows: int) -> None:
    """Sentences of 5 to 14 made-up words with Zipf's frequencies, in 20 classes. One in 100 is a copy."""
    random = np.random.default_rng(0)
    words = ["".join(random.choice([*"etaoinshrdlucmfw"], size)) for size in random.integers(2, 9, 30_000)]
    odds = 1 / np.arange(10, len(words) + 10)
    with path.open("w") as file:
        file.write("text,label\n")
        for start in range(0, rows, 100_000):
            count = min(100_000, rows - start)
            picks = random.choice(len(words), (count, 14), p=odds / odds.sum()).tolist()
            drawn = zip(picks, random.integers(5, 15, count), random.integers(20, size=count), strict=True)
            lines = [
                f"{' '.join(words[n] for n in own[:size])},class {label}\n" for own, size, label in drawn
            ]
            lines[99::100] = lines[: len(lines[99::100])]
            file.writelines(lines)


def measure(name: str, work: Path) -> str:
    arguments = ["-m", "synth", *STEPS[name].split()] if STEPS[name] else ["-c", LOADER, "filter"]
    shutil.rmtree(work / name, ignore_errors=True)
    environment, began = os.environ | {"SYNTH_CACHE": str(work / "cache")}, time.perf_counter()
    with (work / f"{name}.log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=work, env=environment, stdout=log, stderr=log
        )
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit((work / f"{name}.log").read_text())
    seconds = time.perf_counter() - began
    return f"| {name} | {seconds:.0f} | {used.ru_utime + used.ru_stime:.1f} | {used.ru_maxrss / 2**20:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument(
        "--only", nargs="+", choices=STEPS, default=STEPS, help="needs the steps before, in --work"
    )
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).absolute()
        work.mkdir(exist_ok=True)
        if not (work / "notes.csv").exists():
            write_notes(work / "notes.csv", options.rows)
        print(
            f"{options.rows:,} rows\n\n| step | seconds | CPU seconds | peak GB |\n| --- | --- | --- | --- |"
        )
        for name in options.only:
            print(measure(name, work), flush=True)


if __name__ == "__main__":
    main()
