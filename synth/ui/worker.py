"""The process behind a job. It reads its tasks from standard input, and answers in lines of JSON."""

import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any

from synth import progress
from synth.data.dataset import Dataset
from synth.engine.stage import Run, Stage
from synth.engine.startup import keep_pandas_unloaded
from synth.ui.failures import in_words
from synth.ui.workspace import Workspace

TELL_EVERY_S = 0.2
BY_JOB = "{job}"
"""In a task's `out`, it stands for the stage's job, which an earlier task's result may decide."""


def settled(out: str, stage: Stage) -> str:
    return out.replace(BY_JOB, stage.job()[:10])


class Channel:
    """Takes standard output for itself: what a library prints goes to standard error."""

    def __init__(self) -> None:
        self._file, self._told = os.fdopen(os.dup(1), "w", buffering=1), 0.0
        os.dup2(2, 1)

    def tell(self, **fields: Any) -> None:
        self._file.write(f"{json.dumps(fields)}\n")

    def watch(self, title: str, done: float, total: int) -> None:
        if done in (0, total) or time.monotonic() > self._told + TELL_EVERY_S:
            self._told = time.monotonic()
            self.tell(step=title, done=int(done), total=total)


def _end_with_studio() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> int:
    keep_pandas_unloaded()
    channel, order = Channel(), json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_studio, daemon=True).start()
    progress.watchers.append(channel.watch)
    root, *allowed = map(Path, order["folders"])
    workspace = Workspace(root, allowed)
    try:
        for task in order["tasks"]:
            channel.tell(step=task["stage"], done=0, total=0)
            stage = workspace.stage(task["stage"], task["options"])
            result = stage.run(Run(root / settled(task["out"], stage)))
            if isinstance(result, Dataset):
                channel.tell(dataset=task["out"], message=f"{len(result):,} samples")
            else:
                channel.tell(message=result.title)
    except Exception as error:
        channel.tell(message=in_words(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
