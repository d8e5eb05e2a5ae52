"""HTML from templates. Jinja escapes every value, so a user's text is never markup."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from synth.report.page import with_code
from synth.report.schema import brief
from synth.ui.failures import in_words
from synth.ui.pictures import COLOURS

P = ParamSpec("P")


templates = Environment(loader=PackageLoader("synth.ui"), autoescape=True, trim_blocks=True)
templates.filters |= {"brief": brief, "commas": "{:,}".format, "percent": "{:.0%}".format}
templates.filters["bracketed"] = lambda cell: cell.partition(" (")
templates.filters["with_code"] = lambda note: Markup(with_code(note))
templates.globals |= {"colours": COLOURS}


def html(template: str, /, **values: Any) -> str:
    return templates.get_template(f"{template}.html").render(values)


def notice(text: str, kind: str = "hint") -> str:
    return html("notice", text=text, kind=kind)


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
