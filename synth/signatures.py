"""The stub's signatures on the running functions. A notebook completes from those, and reads no stub."""

import ast
from collections.abc import Iterator
from inspect import Parameter, Signature, signature
from pathlib import Path

from synth import api


def show_options() -> None:
    """A function with overloads offers the options of them all."""
    for node in ast.parse(Path(__file__).with_name("__init__.pyi").read_text("utf-8")).body:
        if isinstance(node, ast.FunctionDef):
            function = getattr(api, node.name)
            own = signature(function)
            known = {name: each for name, each in own.parameters.items() if each.kind != each.VAR_KEYWORD}
            added = [each for each in _keywords(node) if each.name not in known]
            function.__signature__ = Signature(
                [*known.values(), *added], return_annotation=own.return_annotation
            )


def _keywords(node: ast.FunctionDef) -> Iterator[Parameter]:
    for argument, default in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True):
        shown = default.value if isinstance(default, ast.Constant) and not node.decorator_list else ...
        kind = ast.unparse(argument.annotation) if argument.annotation else Parameter.empty
        yield Parameter(argument.arg, Parameter.KEYWORD_ONLY, default=shown, annotation=kind)
