"""The text of synth/__init__.pyi: each function of `synth.api`, with its stage's options for `**options`.

make_reference.py writes it.
"""

import ast
import re
from collections import defaultdict
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator

from synth import api
from synth.data.dataset import Dataset
from synth.data.remote import RemotePath
from synth.engine import registry
from synth.engine.generator import Augmenter
from synth.engine.options import HEIGHT_FIRST, WIDTH_FIRST
from synth.generators.teacher.settings import CacheLoaderOptions
from synth.loading.transform import Transform

HEADER = "# `python docs/make_reference.py` writes this file from the stages' options. Do not edit it."
PLAIN = {
    bool: "bool",
    int: "int",
    float: "float",
    str: "str",
    Path: "PathLike",
    Dataset: "Data",
    RemotePath: "Data",
}
MEMBER = ["Transform", "str", "Mapping[str, Any]"]
"""Of a chain."""
HOMES = {"Transform": "synth.loading.transform", "Mapping": "collections.abc", "overload": "typing"}


def accepted(kind, marks=()):
    """The types that may be given for an option, which are more than the one that it ends as."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return accepted(inner[0], [*marks, *inner[1:]])
    if origin in (Union, UnionType):
        return [name for each in inner if each is not NoneType for name in accepted(each, marks)]
    if origin is Literal:
        return [f"Literal[{', '.join(map(repr, inner))}]"]
    if origin is dict:
        return [f"Mapping[str, {union(accepted(inner[1]))}]"]
    if origin in (list, tuple):
        one = accepted(inner[0])
        alone = one if any(isinstance(mark, BeforeValidator) for mark in marks) else []
        return [*alone, f"Sequence[{union(one)}]", *["str"] * (HEIGHT_FIRST in marks or WIDTH_FIRST in marks)]
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return MEMBER if issubclass(kind, Transform) else ["Mapping[str, Any]"]
    if kind is str and any("locate" in getattr(mark, "func", accepted).__name__ for mark in marks):
        return ["PathLike"]
    return [PLAIN.get(kind, "Any")]


def union(names):
    return "Any" if "Any" in names else " | ".join(dict.fromkeys(names))


def parameter(name, field, takes_none=True):
    names = accepted(field.annotation, field.metadata)
    if name == "transforms":
        names = [*MEMBER, f"Sequence[{union(MEMBER)}]"]
    if field.is_required():
        return f"{name}: {union(names)}"
    shown = repr(field.default) if isinstance(field.default, bool | int | float | NoneType) else "..."
    takes_none = takes_none or NoneType in get_args(field.annotation)
    return f"{name}: {union([*names, *['None'] * takes_none])} = {shown}"


def own_parameters(function):
    """By name, as the function declares them. `*` stands before those that are keywords only."""
    arguments, found = function.args, {}
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    listed = [*zip(arguments.args, defaults, strict=True), (arguments.vararg, ...)]
    for argument, default in [*listed, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)]:
        if default is ...:
            found[argument.arg if argument else "*"] = f"*{ast.unparse(argument)}" if argument else "*"
        else:
            found[argument.arg] = ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")
    return found


def with_options(own, fields, takes_none=True):
    """An option is a keyword under its recipe key, unless the function names it itself."""
    parameters = dict(own)
    for name, field in fields.items():
        key = name if field.alias == "from" or name in own else field.alias or name
        if key not in own or "Literal" in parameter(key, field):
            parameters[key] = parameter(key, field, takes_none)
    return parameters


def definition(function, parameters, decorator=""):
    listed = [*parameters.values()]
    lines = [f"    {each}," for each in (listed[:-1] if listed[-1] == "*" else listed)]
    return "\n".join(
        [f"{decorator}def {function.name}(", *lines, f") -> {ast.unparse(function.returns)}: ..."]
    )


def stage_fields(name):
    stage = registry.stage_class(name)
    return {
        key: field for key, field in stage.model_fields.items() if key != "where" or stage.reads_datasets()
    }


def generate_overloads(function):
    """One for each of Synth's generators, one for a plug-in's name, and one for a function or a class."""
    own = own_parameters(function)
    for name, point in registry.registered(registry.GENERATORS).items():
        if point.module.startswith("synth."):
            fields = stage_fields(name)
            named = {key: text for key, text in own.items() if key in ("name", "*", "out", *fields)}
            if "source" in fields:
                named["source"] = parameter("source", fields["source"])
            yield with_options(named | {"name": f"name: Literal[{name!r}]"}, fields)
    yield with_options(own | {"name": "name: str"}, Augmenter.model_fields)
    code = own | {"name": "name: Callable[..., Any]"}
    yield with_options(code, Augmenter.model_fields) | {"options": "**options: Any"}


def definitions(function):
    own, command = own_parameters(function), function.name.replace("_", "-")
    if command == "generate":
        return [definition(function, each, "@overload\n") for each in generate_overloads(function)]
    if command == "loader":
        parameters = with_options(own, CacheLoaderOptions.model_fields, takes_none=False)
        parameters["workers"] = parameter("workers", CacheLoaderOptions.model_fields["workers"])
        return [definition(function, parameters | {"device": "device: Any = ..."})]
    fields = stage_fields(command)
    if command == "recipe":
        del fields["recipe"]  # the function calls it `name`
    if getattr(registry.stage_class(command), "saves_report", False):
        own.setdefault("out", "out: PathLike | None = None")
    return [definition(function, with_options(own, fields))]


def imports(body, module, unchanged):
    """Each name comes from where `synth.api` has it."""
    homes = {name: "synth.api" for name in vars(api) if name[0].isupper()} | HOMES
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom):
            homes |= {alias.name: node.module for alias in node.names if alias.name[0].isupper()}
    lines = defaultdict(list)
    for name in sorted({*re.findall(r"\w+", body)} & homes.keys()):
        lines[homes[name]].append(name)
    lines["synth.api"] += [f"{name} as {name}" for name in unchanged]
    lines["synth.errors"] = ["SynthError as SynthError"]
    return [f"from {home} import {name}" for home, names in sorted(lines.items()) for name in names]


def stub():
    module = ast.parse(Path(api.__file__).read_text("utf-8"))
    public = [node for node in module.body if isinstance(node, ast.FunctionDef) and node.name in api.__all__]
    expanded = [function for function in public if function.args.kwarg and function.name != "stage"]
    body = "\n".join(text for function in expanded for text in definitions(function))
    unchanged = sorted({*api.__all__} - {function.name for function in expanded})
    return "\n".join([HEADER, *imports(body, module, unchanged), "", body, ""])
