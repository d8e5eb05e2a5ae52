"""Messages name an option by its flag. Each other face respells the flag as its own callers know it."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from synth.errors import SynthError

QUOTED = r"""`[^`]*`|(?<!\w)'[^']*'(?!\w)|"[^"]*\""""
"""A whole command, or the user's own text."""
FLAG = r"(?<![^\s(])--(?P<off>no-)?(?P<name>[a-z][a-z\d]*(?:-[a-z\d]+)*)(?![\w/-])"
LEADS = re.compile(r"(\.\w+)*: ")
Spelling = Callable[[str, str | bool | None], str | None]
"""From an option's key, and the value that follows its flag, to its name. None leaves the flag."""


def as_keyword(key: str, value: str | bool | None) -> str:
    name = "source" if key == "from" else key
    written = f'"{value}"' if isinstance(value, str) and not value[0].isdigit() else value
    return f"`{name}`" if value is None else f"`{name}={written}`"


def as_recipe_key(key: str, value: str | bool | None) -> str:
    return f"`{key}`" if value is None else f"`{key}: {str(value).lower()}`"


def as_field(key: str, value: str | bool | None) -> str:
    label = {"out": "name", "from": "your data"}.get(key, key.replace("_", " "))
    return f"“{label}”" if value is None else f"“{label}” set to {value or 'no'}"


def respelled(message: str, spell: Spelling, choices: Collection[str] = ()) -> str:
    """The message with each flag spelt anew. A number or one of `choices` after a flag is its value."""
    values = "|".join([r"\d+(?:\.\d+)?", "cpu", *map(re.escape, choices)])

    def respell(found: re.Match[str]) -> str:
        name = found["name"] and spell(found["name"].replace("-", "_"), not found["off"] and found["value"])
        return found[0] if not name else name.strip("`“”") if LEADS.match(message, found.end()) else name

    return re.sub(rf"{QUOTED}|{FLAG}(?: (?P<value>{values})(?![\w-]))?", respell, message)


@contextmanager
def errors_spelt(spell: Spelling, choices: Collection[str] = ()) -> Iterator[None]:
    """Respell the flags in any error that leaves the block."""
    try:
        yield
    except SynthError as error:
        error.args = (respelled(str(error), spell, choices),)
        raise
