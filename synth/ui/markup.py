"""HTML from templates. Jinja escapes every value, so a user's text is never markup."""

import logging
import traceback
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

from jinja2 import ChoiceLoader, PackageLoader
from rich.filesize import decimal

from synth.errors import SynthError, one_line
from synth.option_names import as_field, respelled
from synth.report.page import environment, with_code
from synth.ui.address import link

P = ParamSpec("P")
log = logging.getLogger(__name__)
templates = environment().overlay(
    loader=ChoiceLoader([PackageLoader("synth.ui"), PackageLoader("synth.report")])
)
templates.globals = templates.globals | {"in_app": True, "link": link}
templates.filters = templates.filters | {
    "with_code": lambda note: with_code(respelled(note, as_field)),
    "size": decimal,
}


def html(template: str, /, **values: Any) -> str:
    return templates.get_template(f"{template}.html").render(values)


def notice(text: str, kind: str = "hint") -> str:
    return html("notice", text=text, kind=kind)


def in_words(error: Exception) -> str:
    """A failure that the user cannot fix also leaves its traceback in the terminal."""
    if isinstance(error, SynthError | OSError):
        log.debug("A step failed.", exc_info=error)
        return respelled(one_line(error), as_field)
    traceback.print_exception(error)
    return f"Synth failed, and the terminal has the details. {type(error).__name__}: {error}"


def failure(error: Exception) -> str:
    return notice(in_words(error), "error")


def explained(draw: Callable[P, str]) -> Callable[P, str]:
    """What goes wrong is shown in place of what would have been drawn."""

    @wraps(draw)
    def safely(*arguments: P.args, **keywords: P.kwargs) -> str:
        try:
            return draw(*arguments, **keywords)
        except Exception as error:
            return failure(error)

    return safely
