"""The docstrings under a class's fields.

pydantic's `use_attribute_docstrings` tokenises each class in Python, which was a quarter of start-up time.
"""

import ast
import inspect
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise


def field_docstrings(kind: type) -> dict[str, str]:
    """By field name. A class that has no source file has none."""
    return _of_module(kind.__module__).get(kind.__name__, {}) if inspect.get_annotations(kind) else {}


@lru_cache(4)
def _of_module(name: str) -> dict[str, dict[str, str]]:
    try:
        tree = ast.parse(inspect.getsource(sys.modules[name]))
    except (KeyError, OSError, TypeError):
        return {}
    return {node.name: dict(_described(node)) for node in tree.body if isinstance(node, ast.ClassDef)}


def _described(node: ast.ClassDef) -> Iterator[tuple[str, str]]:
    for pair in pairwise(node.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                yield name, inspect.cleandoc(text)
