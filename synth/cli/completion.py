"""Shell completion, by argcomplete: the script for a shell, and the answer to each press of Tab."""

import argparse
import os

import argcomplete

from synth.cli.overview import COMPLETION, command_names, command_summary
from synth.engine import registry
from synth.errors import unknown

SHELLS = ("bash", "zsh", "fish", "powershell")
USAGE = """\
usage: synth completion SHELL

Add the line for your shell to its start-up file:

  bash        eval "$(synth completion bash)"
  zsh         eval "$(synth completion zsh)"
  fish        synth completion fish | source
  powershell  synth completion powershell | Out-String | Invoke-Expression"""


def script(shell: str) -> str:
    if shell not in SHELLS:
        raise unknown("shell", shell, SHELLS)
    return argcomplete.shellcode(["synth"], shell=shell)


def complete() -> None:
    """Answer the shell, and end the process. Only the stage that the line names is loaded."""
    typed = os.environ["COMP_LINE"].split()[1:]
    parser = argparse.ArgumentParser("synth")
    commands = parser.add_subparsers()
    parsers = {name: commands.add_parser(name, help=command_summary(name)) for name in command_names()}
    parsers.pop(COMPLETION).add_argument("shell", choices=SHELLS)
    generators = parsers.pop("generate").add_subparsers()
    if typed[:1] == ["generate"]:
        parsers = {name: generators.add_parser(name) for name in registry.registered(registry.GENERATORS)}
        typed = typed[1:]
    if typed and typed[0] in parsers:
        from synth.cli.flags import add_options

        add_options(parsers[typed[0]], registry.stage_class(typed[0]))
    argcomplete.autocomplete(parser, always_complete_options=False)
