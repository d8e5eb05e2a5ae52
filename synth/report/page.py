"""Reports as HTML. `templates/report.html` draws them, both for a page and for the app."""

import re
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from synth.report.schema import Chart, Report, data_address

if TYPE_CHECKING:
    from jinja2 import Environment


def page(report: Report) -> str:
    """One HTML page that needs no other file, and runs and fetches nothing."""
    return environment().get_template("page.html").render(report=report)


@cache
def environment() -> "Environment":
    """Jinja escapes every value, so a user's text is never markup."""
    from jinja2 import Environment, PackageLoader

    templates = Environment(loader=PackageLoader("synth.report"), autoescape=True, trim_blocks=True)
    templates.filters |= {"with_code": _with_code, "plotted": _plotted}
    return templates


def _with_code(note: str) -> Markup:
    """What stands between backticks becomes code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(note))))


def _plotted(chart: Chart) -> str:
    from synth.report.plots import svg

    return data_address("image/svg+xml", svg(chart))
