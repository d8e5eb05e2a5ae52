"""Recipes as YAML. Every value is read as text, so that `no`, `on` and `007` stay what was typed."""

from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from synth.errors import SynthError
from synth.formats.tables import read_text

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_NESTING = 32
NOTHING = ("", "~", "null")


def ready_recipes() -> dict[str, Path]:
    paths = sorted(Path(str(item)) for item in files("synth.configs").iterdir())
    return {path.stem: path for path in paths if path.suffix == ".yaml"}


def locate(recipe: Path) -> Path:
    """The user's file or, failing that, the built-in recipe that `NAME` or `configs/NAME.yaml` means."""
    if recipe.is_file():
        return recipe
    ready = ready_recipes()
    if recipe.stem in ready and str(recipe) in (recipe.stem, str(Path("configs", f"{recipe.stem}.yaml"))):
        return ready[recipe.stem]
    raise SynthError(f"There is no recipe file {recipe}. Built-in recipes: {', '.join(sorted(ready))}.")


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise SynthError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a recipe.")
    recipe = parse_inline(read_text(path), str(path))
    if not isinstance(recipe, dict):
        raise SynthError(f"{path} is not a recipe: it needs a list under 'stages'.")
    return recipe


def parse_inline(text: str, origin: str = "The value") -> Any:
    _refuse_early(text, origin)
    try:
        root = yaml.compose(text.replace("\N{NO-BREAK SPACE}", " "), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        where = f"{origin}, line {mark.line + 1}" if mark else origin
        raise SynthError(f"{where} is not valid YAML: {problem or str(error).splitlines()[0]}.") from error
    except RecursionError:
        raise _beyond_limits(origin) from None
    return root and _Builder(origin).value(root, 0)


def _beyond_limits(origin: str) -> SynthError:
    return SynthError(f"{origin} is over {MAX_NESTING} levels deep or {MAX_VALUES:,} values long.")


def _refuse_early(text: str, origin: str) -> None:
    """libyaml counts in a moment what PyYAML's own parser, whose messages are better, takes long to read."""
    depth = values = 0
    with suppress(yaml.YAMLError, UnicodeError):
        for event in yaml.parse(text, yaml.CBaseLoader):
            values += isinstance(event, yaml.NodeEvent)
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING + 1 or values > 2 * MAX_VALUES:  # here, keys count too
                raise _beyond_limits(origin)


class _Builder:
    """Counts what aliases repeat, too."""

    def __init__(self, origin: str) -> None:
        self.origin, self.values = origin, 0

    def value(self, node: yaml.Node, depth: int) -> Any:
        self.values += 1
        if depth > MAX_NESTING or self.values > MAX_VALUES:
            raise _beyond_limits(self.origin)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            return node.value
        mapping: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in mapping:
                raise SynthError(f"{self.origin}, line {key.start_mark.line + 1}: this key is given twice.")
            blank = isinstance(item, yaml.ScalarNode) and item.style is None and item.value in NOTHING
            mapping[key.value] = None if blank else self.value(item, depth + 1)
        merged = mapping.pop("<<", None)
        return (merged if isinstance(merged, dict) else {}) | mapping
