"""A hash of a user's function or class: its source, and the helpers and values that it refers to.

Installed libraries count by name alone. Comments, layout and the file's path do not count.
"""

import __future__

import ast
import dis
import hashlib
import linecache
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from synth.data.dataset import Dataset
from synth.data.digest import ID_LENGTH

SCALARS = (type(None), bool, int, float, complex, str, type(...))
BOOKKEEPING = ("_abc_impl", "model_config")


def source_hash(code: Any) -> str:
    """Equal in any process that defines the same function or class, with the same values around it."""
    own = str(code.__module__).partition(".")[0] if isinstance(code, FunctionType | type) else ""
    hashed, pending = hashlib.sha256(), [code]
    seen: dict[int, tuple[int, Any]] = {}
    while pending:
        value = pending.pop()
        if type(value) in SCALARS:
            hashed.update(f"{value!r},".encode(errors="surrogatepass"))
        elif isinstance(value, bytes | bytearray | memoryview):
            hashed.update(hashlib.sha256(value).digest())
        elif type(value) is tuple:
            pending += [*value, len(value)]
        elif id(value) in seen:
            pending.append(f"as {seen[id(value)][0]}")
        else:
            seen[id(value)] = len(seen), value  # held, so that no other value takes its id
            pending.append(_parts(value, own))
    return hashed.hexdigest()[:ID_LENGTH]


def _parts(value: Any, own: str) -> tuple[Any, ...]:
    if type(value) is list:
        return "list", *value
    if type(value) is dict:
        return "dict", *value.items()
    if isinstance(value, set | frozenset):
        return "set", *sorted(value, key=repr)
    if isinstance(value, Dataset):
        return (value.fingerprint,)
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, value.tolist() if value.dtype.hasobject else value.tobytes()
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        flat = value.detach().cpu().to_dense().contiguous().reshape(-1)
        return str(value.dtype), tuple(value.shape), flat.view(torch.uint8).numpy().data
    if isinstance(value, ModuleType):
        return (value.__name__,)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, value.co_consts
    if isinstance(value, FunctionType) and _is_users(value.__globals__, own):
        cells = [_contents(cell) for cell in value.__closure__ or ()]
        defaults = value.__defaults__, value.__kwdefaults__
        return _source(value.__code__) or value.__code__, defaults, cells, *_globals(value, own)
    if isinstance(value, type):
        module = sys.modules.get(value.__module__)
        is_users = module is None or _is_users(vars(module), own)
        return (value.__bases__, *_members(value)) if is_users else (value.__module__, value.__qualname__)
    return _state(value)


def _state(value: Any) -> tuple[Any, ...]:
    """What a decorator wraps, or else what pickle would store."""
    if isinstance(value, property):
        return (value.fget,)
    if isinstance(value, cached_property):
        return (value.func,)
    if isinstance(value, classmethod | staticmethod) or "__wrapped__" in getattr(value, "__dict__", ()):
        return (value.__wrapped__,)
    if isinstance(value, FunctionType):
        return value.__module__, value.__qualname__
    try:
        reduced = value.__reduce_ex__(4)
        return (
            (reduced,) if isinstance(reduced, str) else (*reduced[:3], *([*(i or ())] for i in reduced[3:5]))
        )
    except Exception:  # a lock, a file or a session has no state to read, and says so in its own way
        return (type(value),)


def _is_users(module: dict[str, Any], own: str) -> bool:
    package = str(module.get("__name__")).partition(".")[0]
    if package == "synth" or package in sys.stdlib_module_names:
        return False
    return package == own or not {"site-packages", "dist-packages"} & {
        *Path(module.get("__file__") or "").parts
    }


def _members(kind: type) -> list[tuple[str, Any]]:
    return [
        (name, member)
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType)
        or name == "__private_attributes__"
        or not (name.startswith("__") or name in BOOKKEEPING)
    ]


def _contents(cell: Any) -> Any:
    with suppress(ValueError):  # not assigned yet
        return cell.cell_contents


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _nested(inner)


def _globals(function: FunctionType, own: str) -> Iterator[tuple[str, Any]]:
    """The globals that it reads. Of the user's own modules, the members that it names."""
    steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    found = [(name, function.__globals__[name]) for name in sorted(read & function.__globals__.keys())]
    opened = set()
    for name, value in found:
        if isinstance(value, ModuleType) and value not in opened and _is_users(vars(value), own):
            opened.add(value)
            found += [(member, vars(value)[member]) for member in sorted(attributes & vars(value).keys())]
        yield name, value


def _source(code: CodeType) -> str | None:
    """None if there is none, or if the file has changed since this code was compiled from it."""
    linecache.checkcache(code.co_filename)
    flags = code.co_flags & __future__.annotations.compiler_flag
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        whole = ast.parse("".join(linecache.getlines(code.co_filename)))
        for statement in whole.body:
            found = [node for node in ast.walk(statement) if _defines(node, code)]
            units = (whole, ast.Module([statement], []))  # a notebook compiles each statement by itself
            compiled = (compile(unit, code.co_filename, "exec", flags, dont_inherit=True) for unit in units)
            if len(found) == 1 and any(code in _nested(unit) for unit in compiled):
                vars(found[0])["decorator_list"] = []
                return ast.unparse(found[0])
    return None


def _defines(node: ast.AST, code: CodeType) -> bool:
    if (
        not isinstance(node, ast.FunctionDef | ast.Lambda)
        or getattr(node, "name", "<lambda>") != code.co_name
    ):
        return False
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", ())]) == code.co_firstlineno
