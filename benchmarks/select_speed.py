"""Time each selection command with embeddings ready, and measure its peak memory.

python benchmarks/select_speed.py [--rows N] [--width N] [--classes N] [--only WORD]

The vectors are Gaussian classes that overlap about as CIFAR-10's do, with a tenth of the labels wrong. Each
command starts a new process with an empty cache. cleanlab gets the same vectors, and a five-fold probe.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import get_args

import numpy as np

import synth
from synth.curate.selection.query import Strategy
from synth.curate.selection.select import Method

CLEANLAB = """
import sys, numpy as np
from cleanlab import Datalab
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
vectors, labels = np.load(sys.argv[1]), np.load(sys.argv[2])
odds = cross_val_predict(LogisticRegression(C=1 / 300, tol=1e-3), vectors, labels, method="predict_proba")
lab = Datalab({"label": labels}, label_name="label")
lab.find_issues(features=vectors, pred_probs=odds, issue_types={"label": {}, "outlier": {}})
"""


def measure(name, arguments, cache):
    start, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, *arguments], env=os.environ | {"SYNTH_CACHE": cache}, **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    seconds, work = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    figures = f"{seconds:6.1f} s ({work:5.1f} s of CPU) {usage.ru_maxrss / 1e6:5.2f} GB"
    print(f"{name:36}", "failed" if status else figures, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--rows", 100_000), ("--width", 384), ("--classes", 10)):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--only", default="")
    args, random = parser.parse_args(), np.random.default_rng(0)
    truth = random.integers(args.classes, size=args.rows)
    labels = np.where(random.random(args.rows) < 0.1, random.permutation(truth), truth)
    centres = random.normal(0, 3 / args.width**0.5, (args.classes, args.width)).astype(np.float32)
    with tempfile.TemporaryDirectory() as scratch:
        vectors = f"{scratch}/vectors.npy"
        np.save(vectors, centres[truth] + random.standard_normal((args.rows, args.width), np.float32))
        np.save(f"{scratch}/labels.npy", labels)
        for name, known in (("all", args.rows), ("few", 1000)):
            rows = (
                {"text": f"row {i}", "label": f"c{c}" if i < known else None} for i, c in enumerate(labels)
            )
            Path(scratch, f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
            synth.ingest(f"{scratch}/{name}.jsonl", out=f"{scratch}/{name}")
        commands = [
            *(("all", f"select --method {method}") for method in get_args(Method)),
            ("all", "label-errors"),
            *(("few", f"query --method {strategy}") for strategy in get_args(Strategy)),
            *(("few", f"pseudo-label --method {method}") for method in ("propagation", "probe")),
        ]
        for number, (source, command) in enumerate(commands):
            flags = [f"{scratch}/{source}", "--embeddings", vectors, "--out", f"{scratch}/{number}"]
            if args.only in command:
                measure(command, ["-m", "synth", *command.split(), *flags], f"{scratch}/cache{number}")
        if args.only in "cleanlab":
            measure(
                "cleanlab, labels and outliers", ["-c", CLEANLAB, vectors, f"{scratch}/labels.npy"], scratch
            )


if __name__ == "__main__":
    main()
