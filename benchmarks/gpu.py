"""Every CUDA test, and every GPU benchmark beside its peers, in under ten minutes and with no network.

    python benchmarks/gpu.py [--only JOB...] [--out build/gpu] [--tiny]

Inputs are made from a seed, and networks have random weights. Each job is a process of its own, so one that
crashes or hangs costs only its own rows. The table is written again after each job.

--tiny needs no GPU: the tests and toy-sized benchmarks run on a stand-in, and the figures mean nothing.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
TOTAL_S = 570
LIMITS_S = {"inputs": 60, "tests": 200, "images": 80, "audio": 50, "loader": 80, "teacher": 70}
LIMITS_S |= {"embedding": 50, "search": 30, "generate": 50, "diffusion": 150, "compiled": 200}
"""For each job, in order. The last gets what time is left."""
USES_CUDA = re.compile(r"mark\.cuda|\bon_cuda\b|def test_\w+\(.*\bgpu\b")
MACHINE = """
import torch
assert torch.cuda.is_available(), "There is no CUDA GPU here. `make gpu FLAGS=--tiny` needs none."
print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
"""


def test_command(report, tiny):
    """Only the files that hold CUDA tests are imported, since others need more libraries."""
    files = [
        path for path in HERE.parent.glob("tests/**/test_*.py") if USES_CUDA.search(path.read_text("utf-8"))
    ]
    side_by_side = ["--numprocesses", "6"] if find_spec("xdist") and not tiny else []
    chosen = ["-k", "stand-in"] if tiny else ["-m", "cuda"]
    options = [*chosen, "--tb=short", "--continue-on-collection-errors", f"--junitxml={report}"]
    return ["-m", "pytest", *options, f"--basetemp={report.parent / 'pytest'}", *side_by_side, *sorted(files)]


def test_rows(report):
    cases = [*ElementTree.parse(report).iter("testcase")] if report.exists() else []
    failed = [case for case in cases if case.find("failure") is not None or case.find("error") is not None]
    skipped = sum(case.find("skipped") is not None for case in cases)
    summary = f"{len(cases) - len(failed) - skipped} passed, {len(failed)} failed, {skipped} skipped"
    named = [{"job": "CUDA tests", "who": case.get("name"), "note": "FAILED"} for case in failed]
    return [{"job": "CUDA tests", "who": "all", "note": summary}, *named]


def run(arguments, environment, log, limit):
    """Why the process failed, if it did."""
    options = {
        "cwd": HERE.parent,
        "env": environment,
        "stdout": log,
        "stderr": log,
        "start_new_session": True,
    }
    with subprocess.Popen([sys.executable, *arguments], **options) as process:
        try:
            return process.wait(limit) and f"FAILED with status {process.returncode}: see the log"
        except subprocess.TimeoutExpired:
            return f"FAILED: stopped after {limit:.0f} s"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def table(rows):
    """A job's first row is Synth at its defaults. A target is a rate, or a ratio to that row's peer."""
    lines, first = ["| job | who | a second | the first row is | target | note |", "| --- " * 6 + "|"], {}
    for row in rows:
        rate, ours = row.get("rate"), first.setdefault(row["job"], row)
        ratio = ours["rate"] / rate if rate and ours.get("rate") and ours is not row else None
        target, reached = row.get("target"), rate if ours is row else ratio
        verdict = (
            target
            and f"{target:,}{'x' * (ours is not row)}: {'met' if (reached or 0) >= target else 'missed'}"
        )
        cells = [
            row["job"],
            row["who"],
            rate and f"{rate:,.{int(rate < 100)}f}",
            ratio and f"{ratio:.2f}x",
            verdict,
            row.get("note"),
        ]
        lines.append(f"| {' | '.join((cell or '').replace('|', '/') for cell in cells)} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=LIMITS_S, default=[*LIMITS_S], metavar="JOB")
    parser.add_argument("--out", type=Path, default=Path("build/gpu"))
    parser.add_argument("--tiny", action="store_true")
    given, began, rows, times = parser.parse_args(), time.monotonic(), [], []
    machine = "A stand-in on a CPU, at toy size: these figures mean nothing"
    if not given.tiny:
        asked = subprocess.run([sys.executable, "-c", MACHINE], capture_output=True, text=True)
        if asked.returncode:
            sys.exit(asked.stderr.strip().splitlines()[-1].removeprefix("AssertionError: "))
        machine = f"{asked.stdout.strip()}, {len(os.sched_getaffinity(0))} cores"
    given.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, (given.out / "log.txt").open("w", buffering=1) as log:
        environment = os.environ | {"SYNTH_CACHE": f"{scratch}/cache", "PYTHONUNBUFFERED": "1"}
        environment |= {"HF_HUB_OFFLINE": "1", "NO_ALBUMENTATIONS_UPDATE": "1", "TRITON_INTERPRET": "0"}
        for job in (job for job in LIMITS_S if job in ("inputs", *given.only)):
            results, start = Path(scratch, f"{job}.results"), time.monotonic()
            left = began + TOTAL_S - start
            print(f"{job}...", file=sys.stderr, flush=True)
            print(f"\n=== {job}", file=log)
            own = [HERE / "gpu_jobs.py", job, scratch, results, *["--tiny"] * given.tiny]
            arguments = test_command(results, given.tiny) if job == "tests" else own
            threads = {"OMP_NUM_THREADS": "2"} if job == "tests" else {}
            limit = None if given.tiny else min(LIMITS_S[job], left)
            failure = (
                run(arguments, environment | threads, log, limit)
                if given.tiny or left > 10
                else "no time was left"
            )
            if job == "tests":
                rows += test_rows(results)
            elif results.exists():
                rows += map(json.loads, results.read_text().splitlines())
            rows += [{"job": job, "who": "the whole job", "note": failure}] if failure else []
            times.append(f"{job} {time.monotonic() - start:.0f}")
            page = f"{machine}.\n\n{table(rows)}\n\nSeconds: {', '.join(times)}.\n"
            (given.out / "results.md").write_text(page)
    print(f"{page}The table and the log are in {given.out}.")
    sys.exit(any(row.get("note", "").startswith("FAILED") for row in rows))


if __name__ == "__main__":
    main()
