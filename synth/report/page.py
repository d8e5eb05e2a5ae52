"""A report as one HTML page that needs no other file, and runs and fetches nothing."""

import re
from html import escape

from synth.report.schema import Chart, Exhibit, Gallery, Report, Table, data_address

POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 1120px;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.4rem } h2 { font-size: 1.05rem; margin: 1.8rem 0 .4rem }
.verdict { background: #eef6fb; border-left: 4px solid #0072b2; padding: .8rem 1rem; font-size: 1.05rem }
.charts { display: grid; gap: 0 2rem;
  grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)) }
.charts img { width: 100% }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { text-align: left; padding: .25rem 1.4rem .25rem 0; border-bottom: 1px solid #e8eaed }
th { border-color: #a6adb4 }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(165px, 1fr)); gap: 1rem }
.paired { grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)) }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: .5rem; padding: .5rem; border: 1px solid #e8eaed }
figure { margin: 0; font-size: .85rem } audio { width: 100% } code, li { color: #57606a }
figure img { width: 100%; height: 140px; object-fit: contain; background: #f6f8fa }
"""


def page(report: Report) -> str:
    pictured = {gallery.title for gallery in report.galleries}
    body = [
        f"<h1>{escape(report.title)}</h1>",
        *(f'<p class="verdict">{with_code(note)}</p>' for note in report.notes[-1:]),
        *map(_table, report.tables[:1]),
        f'<div class="charts">{"".join(map(_chart, report.charts))}</div>',
        *(_table(table) for table in report.tables[1:] if table.title not in pictured),
        *map(_gallery, report.galleries),
    ]
    if report.notes[:-1]:
        notes = "".join(f"<li>{with_code(note)}</li>" for note in report.notes[:-1])
        body.append(f"<h2>Notes</h2><ul>{notes}</ul>")
    head = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(report.title)}</title><style>{STYLE}</style>",
    ]
    return "\n".join([*head, *body, "</html>\n"])


def with_code(note: str) -> str:
    """The note as HTML, in which what stood between backticks is code."""
    return re.sub("`([^`]+)`", r"<code>\1</code>", escape(note))


def _each(tag: str, texts: list[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _table(table: Table) -> str:
    rows = "".join(f"<tr>{_each('td', row)}</tr>" for row in table.rows)
    grid = f"<table><tr>{_each('th', table.headings)}</tr>{rows}</table>"
    return f'<h2>{escape(table.title)}</h2><div class="table">{grid}</div>'


def _chart(chart: Chart) -> str:
    from synth.report.plots import svg

    title, address = escape(chart.title), data_address("image/svg+xml", svg(chart))
    return f'<section><h2>{title}</h2><img alt="{title}" src="{address}"></section>'


def _gallery(gallery: Gallery) -> str:
    shown, kind = [*map(_exhibit, gallery.exhibits)], "gallery"
    if gallery.paired:
        shown = [f'<div class="pair">{"".join(shown[i : i + 2])}</div>' for i in range(0, len(shown), 2)]
        kind += " paired"
    return f'<h2>{escape(gallery.title)}</h2><div class="{kind}">{"".join(shown)}</div>'


def _exhibit(exhibit: Exhibit) -> str:
    address, media = escape(exhibit.media), ""
    if address.startswith("data:image/"):
        media = f'<img alt="" src="{address}">'
    elif address.startswith("data:audio/"):
        media = f'<audio controls src="{address}"></audio>'
    text = f"<p>{escape(exhibit.text)}</p>" if exhibit.text else ""
    caption = f"{escape(exhibit.caption)}<br><code>{escape(exhibit.id)}</code>"
    return f"<figure>{media}{text}<figcaption>{caption}</figcaption></figure>"
