"""Wall time and peak memory of `synth --help` and of `synth kws yes no` at several sizes.

    python benchmarks/kws_cost.py [--clips N ...] [kws flags]

Run it once beforehand, so that the models are cached. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

CLASSES = 4


def cost(*arguments):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "synth", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"synth {' '.join(arguments)} failed")
    return f"{time.perf_counter() - start:.2f} s, {usage.ru_maxrss / 1e6:.2f} GB at the peak"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, nargs="+", default=[3200])
    args, flags = parser.parse_known_args()
    print(f"synth --help: {cost('--help')}")
    for clips in args.clips:
        with tempfile.TemporaryDirectory() as out:
            spent = cost("kws", "yes", "no", "--per-word", str(clips // CLASSES), "--out", out, *flags)
        print(f"{clips:,} clips: {spent}", flush=True)


if __name__ == "__main__":
    main()
