"""A stage's options as command-line arguments."""

import argparse
import inspect
from typing import Any, NoReturn

from argcomplete.completers import ChoicesCompleter

from synth.engine.fields import Option
from synth.engine.recipe_file import parse_inline
from synth.engine.stage import Stage
from synth.errors import SynthError, unknown


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SynthError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parse(program: str, stage: type[Stage], arguments: list[str]) -> dict[str, Any]:
    """The options that were typed, `out` and `json` among them. The stage checks their values."""
    parser = Parser(program, description=inspect.getdoc(stage), allow_abbrev=False)
    flags = add_options(parser, stage)
    for argument in arguments[: arguments.index("--") if "--" in arguments else None]:
        typed = argument.partition("=")[0]
        if typed.startswith("--") and typed not in flags and typed.replace("--no-", "--", 1) not in flags:
            raise unknown("option", typed, flags)
    return vars(parser.parse_intermixed_args(arguments))


def add_options(parser: argparse.ArgumentParser, stage: type[Stage]) -> list[str]:
    """Add the stage's arguments, and give their flags."""
    common = parser.add_argument_group("options of every command")
    flags = ["--help", "--out", "--json", "--debug"]
    common.add_argument("--out", metavar="PATH", help="The folder, file or URL to write the result to.")
    common.add_argument("--json", action="store_true", help="Print the result as JSON.")
    common.add_argument(  # `main` acts on it, before the stage is loaded
        "--debug", action="store_true", default=argparse.SUPPRESS, help="Show the log and full tracebacks."
    )
    for option in stage.declared_options():
        name, field = option.name, option.field
        if name == "where" and not field.is_required() and not stage.reads_datasets():
            continue
        settings = _settings(option)
        settings |= {"default": argparse.SUPPRESS, "help": describe(option).replace("%", "%%")}
        if option.is_positional:
            if not field.is_required():
                settings["nargs"] = "*" if "nargs" in settings else "?"
            settings["metavar"] = name.upper()
            action = parser.add_argument(name, **settings)
        else:
            flags.append(option.flag)
            group = common if name in Stage.model_fields and name != "where" else parser
            action = group.add_argument(option.flag, dest=name, **settings)
        if option.choices:
            vars(action)["completer"] = ChoicesCompleter(option.choices)
    return flags


def describe(option: Option) -> str:
    text, default = option.help, option.default
    if not all(choice in text for choice in option.choices):
        text += f" One of: {', '.join(option.choices)}."
    if default is None or default is False or default == []:
        return text
    return f"{text} Default: {' '.join(map(str, default)) if isinstance(default, list | tuple) else default}."


def _settings(option: Option) -> dict[str, Any]:
    if option.shape == "switch":
        return {"action": argparse.BooleanOptionalAction}
    if option.shape == "yaml":
        return {"type": parse_inline, "metavar": "YAML"}
    kinds = option.kinds
    metavar = "N" if int in kinds else "X" if float in kinds else option.key.upper()
    several = option.shape in ("list", "choices")
    return {"metavar": metavar} | ({"nargs": "+", "action": "extend"} if several else {})
