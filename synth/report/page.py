"""Reports and samples as HTML. The same templates draw them for a page, for the app and for a notebook."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape
from pydantic import BaseModel

from synth.report.elements import COLOURS, Chart, brief, data_address

if TYPE_CHECKING:
    from jinja2 import Environment


def page(report: BaseModel) -> str:
    """One HTML page that needs no other file, and runs and fetches nothing."""
    return environment().get_template("page.html").render(report=report)


def cell_output(template: str, /, **values: Any) -> str:
    """A template as a notebook shows it: with its styles and media inside, and no script."""
    return environment().get_template("cell.html").render(values, template=f"{template}.html")


@cache
def environment() -> "Environment":
    """Jinja escapes every value, so a user's text is never markup."""
    from jinja2 import Environment, PackageLoader

    templates = Environment(loader=PackageLoader("synth.report"), autoescape=True, trim_blocks=True)
    templates.filters |= {"with_code": with_code, "plotted": _plotted, "brief": brief}
    templates.filters |= {"commas": "{:,}".format, "percent": "{:.0%}".format}
    templates.globals |= {"colours": COLOURS, "in_app": False}
    return templates


def with_code(note: str) -> Markup:
    """What stands between backticks becomes code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(note))))


def _plotted(chart: Chart) -> str:
    from synth.report.plots import svg

    return data_address("image/svg+xml", svg(chart))
