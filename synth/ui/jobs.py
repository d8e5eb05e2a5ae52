"""Runs that belong to the studio and not to a browser tab. Each has a process, so it can be stopped."""

import json
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from synth.errors import SynthError
from synth.progress import is_debugging
from synth.ui.workspace import Workspace

Worker = subprocess.Popen[str]


@dataclass(frozen=True)
class Task:
    """One stage to run. `out` starts from the workspace."""

    stage: str
    options: dict[str, Any]
    out: str


@dataclass
class Job:
    title: str
    tasks: Sequence[Task]
    process: Worker
    settle: Callable[[bool], None] | None = None
    """Is told at the end whether the job worked. Such a job cannot be resumed."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    step: str = "starting"
    done: int = 0
    total: int = 0
    message: str = ""
    dataset: str = ""
    """The last that it has finished."""
    export: str = ""
    finished: bool = False

    @property
    def outs(self) -> set[str]:
        return {task.out for task in self.tasks}


class Jobs:
    """The process of a finished job waits for the next, which then starts with its libraries imported."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.ended = 0
        """How many have ended. A view looks again when this changes."""
        self._jobs: dict[str, Job] = {}
        self._idle: Worker | None = None
        self._lock = threading.Lock()

    def listed(self) -> list[Job]:
        return [*self._jobs.values()]

    def warm_up(self) -> None:
        with self._lock:
            self._idle = self._worker()

    def _worker(self) -> Worker:
        idle, self._idle = self._idle, None
        if idle and idle.poll() is None:
            return idle
        # -P: the worker runs in the workspace, and must import nothing from it.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "synth.ui.worker", *["--debug"] * is_debugging()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self.workspace.root,
            text=True,
            start_new_session=True,  # Ctrl-C stops the studio, which then stops its workers
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the same on Windows
        )

    def start(self, title: str, *tasks: Task, settle: Callable[[bool], None] | None = None) -> Job:
        """It takes the place, in the list, of finished jobs and of earlier tries."""
        with self._lock:
            outs = {task.out for task in tasks}
            self.check_free(outs)
            job = Job(title, tasks, self._worker(), settle)
            for old in self.listed():
                if old.state == "done" or (
                    old.state != "running" and (outs & old.outs or old.title == title)
                ):
                    del self._jobs[old.id]
            self._jobs[job.id] = job
        threading.Thread(target=self._follow, args=[job], daemon=True).start()
        return job

    def busy(self) -> set[str]:
        """The folders that are being written."""
        return {out for job in self.listed() if job.state == "running" for out in job.outs}

    def check_free(self, outs: set[str]) -> None:
        if taken := outs & self.busy():
            raise SynthError(f"Another run is writing {min(taken)}. Wait for it, or cancel it.")

    def resume(self, key: str) -> None:
        if (job := self._jobs.get(key)) and job.state != "running" and not job.settle:
            self.start(job.title, *job.tasks)

    def _follow(self, job: Job) -> None:
        order = {"folders": self.workspace.allowlist.folders, "tasks": [*map(asdict, job.tasks)]}
        process = job.process
        assert process.stdin and process.stdout
        with suppress(OSError):  # a closed pipe, which Windows reports as EINVAL
            print(json.dumps(order, default=str), file=process.stdin, flush=True)
        while not job.finished and (line := process.stdout.readline()):
            with suppress(ValueError):  # a library may print as it is imported
                vars(job).update(json.loads(line))
        if job.settle:
            with suppress(OSError):
                job.settle(job.finished)
        with self._lock:
            if job.finished and job.state == "running" and self._idle is None:
                self._idle = process
            else:
                _end(process)
            if job.state == "running":
                job.state = "done" if job.finished else "failed"
            if job.state == "failed" and not job.message:
                job.message = f"The run ended with status {process.returncode}. The terminal may say more."
            self.ended += 1

    def dismiss(self, key: str) -> None:
        """Cancel a run, or take one that has ended off the list."""
        with self._lock:
            if (job := self._jobs.get(key)) and job.state == "running":
                job.state = "cancelled"
                job.process.kill()
                job.process.wait()
            else:
                self._jobs.pop(key, None)

    def stop(self) -> None:
        for job in self.listed():
            self.dismiss(job.id)
        if self._idle:
            _end(self._idle)


def _end(process: Worker) -> None:
    with suppress(OSError), process:
        process.kill()
    process.wait()
