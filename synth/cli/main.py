"""`synth`: choose the stage, run it, and turn every failure that a user can fix into one line."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from synth.cli.overview import COMPLETION, command_names, generators, overview
from synth.engine import registry
from synth.engine.startup import tune_process
from synth.errors import RESUME, SynthError, one_line, unknown

HELP = ("-h", "--help", "help")
DEBUG = "--debug"
log = logging.getLogger(__name__)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status. With no `arguments`, this is the `synth` program itself."""
    if arguments is None and "_ARGCOMPLETE" in os.environ:
        from synth.cli.completion import complete

        complete()
    typed = list(sys.argv[1:] if arguments is None else arguments)
    if DEBUG not in typed[: typed.index("--") if "--" in typed else None]:
        return _run(typed, arguments is None)
    from synth.progress import debug_log

    typed.remove(DEBUG)
    with debug_log():
        return _run(typed, arguments is None)


def _run(arguments: list[str], own_process: bool) -> int:
    try:
        return _dispatch(arguments, own_process)
    except KeyboardInterrupt:
        status = _fail(f"Stopped. {RESUME}", 130)
        if own_process:  # threads may still be inside a network, and would hold up or abort the exit
            os._exit(status)
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (SynthError, OSError) as error:
        return _fail(one_line(error), 2 if isinstance(error, SynthError) else 1)


def _fail(message: str, status: int) -> int:
    log.debug("The command failed.", exc_info=True)
    if os.environ.get("RANK", "0") == "0":
        print(f"synth: {message}", file=sys.stderr)
    return status


def _dispatch(arguments: list[str], own_process: bool) -> int:
    if not arguments or arguments[0] in HELP:
        print(overview())
        return 0
    command, *rest = arguments
    if command == "--version":
        print(version("synth-studio"))
        return 0
    if command == COMPLETION:
        from synth.cli.completion import USAGE, script

        print(script(rest[0]) if rest and rest[0] not in HELP else USAGE)
        return 0
    if command not in command_names():
        if command in registry.registered(registry.GENERATORS):
            raise SynthError(f"'{command}' is a generator. Run `synth generate {command}`.")
        raise unknown("command", command, command_names())
    if command == "generate" and (not rest or rest[0] in HELP):
        print(generators())
        return 0
    if own_process:
        tune_process()
        if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe has a legacy code page
            sys.stdout.reconfigure(errors="backslashreplace")
    from synth.cli.command import run_command

    if command == "generate":
        from synth.engine.unpackaged import generator_class

        return run_command(f"synth generate {rest[0]}", generator_class(rest[0]), rest[1:])
    return run_command(f"synth {command}", registry.stage_class(command), rest)
