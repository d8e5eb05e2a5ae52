import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

from synth.report.page import page
from synth.report.schema import Chart, Exhibit, Gallery, Report, Series, Table

TEXT = '"><script>$\\x$ 猫'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def test_a_page_stands_alone_and_shows_text_as_text():
    bars = Series(name="x", x=[TEXT, "bell\a"], y=[1, 2], low=[0, 1], high=[2, 3])
    report = Report(
        title=TEXT,
        data={},
        tables=[Table(title=TEXT, headings=[TEXT], rows=[[TEXT]])],
        notes=[TEXT, TEXT],
        charts=[Chart(title=TEXT, kind="bars", series=[bars])],
        galleries=[
            Gallery(title=TEXT, exhibits=[Exhibit(id="1", caption=TEXT, text=TEXT, media="other.png")])
        ],
    )
    parsed = Parsed(page(report))
    assert "script" not in parsed.tags
    assert parsed.texts.count(TEXT) == 12
    (source,) = parsed.sources
    plot = ElementTree.fromstring(
        base64.b64decode(re.fullmatch(r"data:image/svg\+xml;base64,(.*)", source)[1])
    )
    assert TEXT in plot.itertext()
