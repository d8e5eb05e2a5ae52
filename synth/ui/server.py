"""Serving the studio until it is stopped."""

import io
import os
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, chdir, redirect_stderr, suppress
from pathlib import Path
from types import FrameType
from unittest.mock import patch

from synth import progress
from synth.data.leases import scratch_folder
from synth.data.record import holds_record
from synth.data.storage import cache_root
from synth.errors import SynthError
from synth.ui.guard import Guard, is_loopback
from synth.ui.jobs import Jobs
from synth.ui.workspace import Workspace

PASSWORD = "SYNTH_PASSWORD"
USUAL_PORTS = range(7860, 7960)


def serve(root: Path, allowed: Sequence[Path], host: str, port: int | None) -> None:
    password = os.environ.get(PASSWORD)
    if not password and not is_loopback(host):
        raise SynthError(f"Other machines can reach {host}. Set a password in the variable {PASSWORD}.")
    if holds_record(root):
        raise SynthError(f"{root} is a dataset. Give the folder that holds it: synth ui {root.parent}")
    if missing := [folder for folder in allowed if not folder.is_dir()]:
        raise SynthError(f"--allow takes folders, and {missing[0]} is not one.")
    root.mkdir(parents=True, exist_ok=True)
    workspace = Workspace(root, allowed)
    with (
        _listening(host, port) as listener,
        tempfile.TemporaryDirectory(dir=scratch_folder(), ignore_cleanup_errors=True) as files,
        # Gradio serves and accepts files from this one folder, whatever the environment said.
        patch.dict(
            os.environ, GRADIO_TEMP_DIR=files, GRADIO_ALLOWED_PATHS="", GRADIO_ANALYTICS_ENABLED="False"
        ),
        patch.dict(os.environ, SYNTH_CACHE=str(cache_root())),
    ):
        from synth.ui.studio import make_app

        jobs = Jobs(workspace)
        app = Guard(make_app(workspace, jobs), password)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        progress.say(f"The studio is at {address} and works in {workspace.root}. Ctrl+C stops it.")
        try:
            with chdir(workspace.root), suppress(KeyboardInterrupt):
                _run(app, listener)
        finally:
            jobs.stop()


def _run(app: Guard, listener: socket.socket) -> None:
    import uvicorn

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            """Gradio prints a traceback for each request that stopping cuts short."""
            stopping.enter_context(redirect_stderr(io.StringIO()))
            super().handle_exit(sig, frame)

    with ExitStack() as stopping:
        Server(uvicorn.Config(app, log_level="critical", ws="none", timeout_graceful_shutdown=1)).run(
            [listener]
        )


def _listening(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for number in USUAL_PORTS if port is None else [port]:
        try:
            listener = socket.create_server((host, number), family=family)
        except OSError as error:
            cause = (error.strerror or "").partition(" (")[0]
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise SynthError(f"Cannot listen on {host}, port {number}: {cause}. See --host and --port.")
