"""An update after 1% more images, beside the first run of the same commands.

python benchmarks/update_speed.py FIRST MORE [--images 20000] [--added 200] [--work FOLDER]

FIRST and MORE are labelled images, such as CIFAR-10's training and test sets.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import synth

COMMANDS = [
    "dedup photos --out distinct",
    "split distinct --out split",
    "generate randaugment --from split --views 5 --out views",
    "mix --real split --synthetic views --out mix",
]


def write_images(table: Path, folder: Path, count: int, prefix: str) -> None:
    for number, sample in zip(range(count), synth.open(table), strict=False):
        (folder / sample["label"]).mkdir(parents=True, exist_ok=True)
        (folder / sample["label"] / f"{prefix}{number}.{sample['extension']}").write_bytes(sample.data)


def seconds(command: str, work: Path) -> float:
    environment, began = os.environ | {"SYNTH_CACHE": str(work / "cache")}, time.perf_counter()
    arguments = [sys.executable, "-m", "synth", *command.split()]
    subprocess.run(arguments, cwd=work, env=environment, check=True, capture_output=True)
    print(f"| {command} | {(taken := time.perf_counter() - began):.1f} |", flush=True)
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("more", type=Path)
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--added", type=int, default=200)
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).absolute()
        write_images(options.table, work / "photos", options.images, "first-")
        print("| command | seconds |\n| --- | --- |")
        first = sum(seconds(command, work) for command in COMMANDS)
        write_images(options.more, work / "photos", options.added, "added-")
        update = seconds("update mix", work)
        print(f"\nThe update takes {update / first:.1%} of the first run's {first:.0f} s.")
        print(synth.open(work / "mix").record.changes)


if __name__ == "__main__":
    main()
