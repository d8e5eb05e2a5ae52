"""`synth`: choose the stage, run it, and turn every failure that a user can fix into one line."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from synth import api
from synth.engine import registry
from synth.engine.startup import tune_process
from synth.errors import RESUME, SynthError, one_line, unknown

HELP = ("-h", "--help", "help")
DEBUG = "--debug"
log = logging.getLogger(__name__)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status. With no `arguments`, this is the `synth` program itself."""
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
        print(_overview())
        return 0
    command, *rest = arguments
    if command == "--version":
        print(version("synth-studio"))
        return 0
    if command != "generate" and command not in registry.registered(registry.COMMANDS):
        if command in registry.registered(registry.GENERATORS):
            raise SynthError(f"'{command}' is a generator. Run `synth generate {command}`.")
        raise unknown("command", command, ["generate", *registry.registered(registry.COMMANDS)])
    if command == "generate" and (not rest or rest[0] in HELP):
        print(_generators())
        return 0
    if own_process:
        tune_process()
        if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe has a legacy code page
            sys.stdout.reconfigure(errors="backslashreplace")
    from synth.cli.command import run_command

    if command == "generate":
        return run_command(f"synth generate {rest[0]}", registry.load(rest[0], registry.GENERATORS), rest[1:])
    return run_command(f"synth {command}", registry.stage_class(command), rest)


def _overview() -> str:
    commands = {"generate", *registry.registered(registry.COMMANDS)}
    functions = {name.replace("_", "-"): function for name, function in vars(api).items()}
    lines = [_line(name, function.__doc__) for name, function in functions.items() if name in commands]
    lines += [_line(name, "(a plug-in)") for name in sorted(commands - {*functions})]
    return "\n".join(
        [
            "usage: synth COMMAND [options]\n",
            "Make training data that can be traced, made again and measured.\n",
            *lines,
            "\nTry:  synth kws yes no --out data/yes-no",
            "`synth COMMAND --help` lists a command's options.",
        ]
    )


def _generators() -> str:
    names = registry.registered(registry.GENERATORS)
    lines = [_line(name, registry.stage_class(name).__doc__) for name in names]
    return "\n".join(["usage: synth generate NAME [options]\n", *lines])


def _line(name: str, doc: str | None) -> str:
    return f"  {name:<16}{(doc or '').strip().partition(chr(10))[0]}"
