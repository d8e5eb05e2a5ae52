"""The process behind jobs. It reads each from standard input, and answers in lines of JSON."""

import gc
import json
import os
import shutil
import sys
import threading
import time
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NoReturn

from synth import progress
from synth.data.dataset import Dataset
from synth.devices import release_cached_memory
from synth.engine.command import execute
from synth.engine.stage import Run, Stage
from synth.engine.startup import tune_process
from synth.errors import SynthError
from synth.ui.markup import in_words
from synth.ui.workspace import Workspace

PROGRESS_EVERY_S = 0.2
SLOW_IMPORTS = ("torch", "numba", "sklearn.linear_model", "matplotlib.figure", "transformers.modeling_utils")
"""They are done while there is no job."""
BY_JOB = "{job}"
"""In a task's `out`, it stands for the stage's job, which an earlier task's result may decide."""


def settled(out: str, stage: Stage) -> str:
    return out.replace(BY_JOB, stage.job()[:10])


class Channel:
    """Takes standard output for itself: what a library prints goes to standard error."""

    def __init__(self) -> None:
        self._file, self._sent = os.fdopen(os.dup(1), "w", buffering=1, encoding="ascii"), 0.0
        os.dup2(2, 1)

    def send(self, **fields: Any) -> None:
        self._file.write(f"{json.dumps(fields)}\n")

    def watch(self, title: str, done: float, total: int) -> None:
        if done in (0, total) or time.monotonic() > self._sent + PROGRESS_EVERY_S:
            self._sent = time.monotonic()
            self.send(step=title, done=int(done), total=total)


def _listen(orders: SimpleQueue[str]) -> None:
    """The input ends when the studio does, however it ends."""
    for line in sys.stdin:
        orders.put(line)
    os._exit(1)


def _run_job(order: dict[str, Any], channel: Channel) -> None:
    root, *allowed = map(Path, order["folders"])
    workspace = Workspace(root, allowed)
    for task in order["tasks"]:
        channel.send(step=task["stage"], done=0, total=0)
        stage = workspace.stage(task["stage"], task["options"])
        out = root / settled(task["out"], stage)
        was_there = out.exists()
        try:
            takes_out = getattr(stage, "saves_report", True)
            result = execute(stage, Run(out if takes_out else None, admit=workspace.allowlist.admit))
        except SynthError:
            if not was_there and _has_nothing_to_resume(out, stage):
                shutil.rmtree(out, ignore_errors=True)
            raise
        if isinstance(result, Dataset):
            record = result.record
            version = f" Version {record.version}: {record.changes.partition(';')[0]}." * (record.version > 1)
            channel.send(dataset=task["out"], message=f"{len(result):,} samples.{version}")
        else:
            channel.send(message=result.title.replace(f"{root}{os.sep}", ""))
            channel.send(export=task["out"] * (stage.name == "export"))


def _has_nothing_to_resume(out: Path, stage: Stage) -> bool:
    return stage.name == "ingest" or not any(out.rglob("*.parquet"))


def _release_memory() -> None:
    gc.collect()
    release_cached_memory()


def main() -> NoReturn:
    """A failure ends the process, so that no job inherits what another left half done."""
    tune_process()
    channel, orders = Channel(), SimpleQueue[str]()
    threading.Thread(target=_listen, args=[orders], daemon=True).start()
    progress.watchers.append(channel.watch)
    try:
        while True:
            for module in SLOW_IMPORTS:
                if orders.empty():
                    import_module(module)
            _run_job(json.loads(orders.get()), channel)
            channel.send(finished=True)
            _release_memory()
    except Exception as error:
        channel.send(message=in_words(error))
    os._exit(1)  # the usual exit would wait for the thread that holds the input


if __name__ == "__main__":
    with progress.debug_log() if "--debug" in sys.argv else nullcontext():
        main()
