"""Captions, transcripts and columns in files that are named after a picture or a clip."""

from pathlib import Path

from synth.errors import SynthError, some
from synth.formats.headerless import NUMBERS
from synth.formats.headings import to_columns
from synth.formats.listing import Entry, media_extension
from synth.formats.reading import Reading
from synth.formats.tables import Row, read_json, read_text, tidy, tidy_cell

SIDECARS = {"txt": "text", "caption": "text", "lab": "text", "normalized.txt": "text", "cls": "label"}
"""Endings, and the column that each fills. `.json` fills any."""


def find_sidecars(names: list[str]) -> dict[str, dict[str, str]]:
    """For each media file that has any, its sidecars by their endings: `a.txt` or `a.jpg.txt` for `a.jpg`."""
    others = {name.lower(): name for name in names if not media_extension(name)}
    found: dict[str, dict[str, str]] = {}
    for name in filter(media_extension, names if others else ()):
        for ending in (*SIDECARS, "json"):
            for start in (name.lower(), name.lower().rpartition(".")[0]):
                if sidecar := others.get(f"{start}.{ending}"):
                    found.setdefault(name, {})[ending] = sidecar
    return found


def read_sidecars(entries: dict[str, Entry], sidecars: dict[str, dict[str, str]], reading: Reading) -> None:
    """Add to the entries, which are given by their files' names. A bad sidecar rejects its row."""
    root, nested = reading.root, set[str]()
    described = [(entries[name], own) for name, own in sidecars.items() if name in entries]
    rows: list[tuple[str, Row]] = []
    for entry, own in described:
        try:
            fields = _fields(root / own["json"], nested) if "json" in own else {}
        except SynthError:
            fields, entry.problem = {}, "its .json file is not valid JSON"
        if fields is None:
            del own["json"]
        rows.append((str(root / own.get("json", "")), fields or {}))
    for (entry, own), columns in zip(described, to_columns(rows, reading), strict=True):
        entry.columns |= {name: value for name, value in columns.items() if value is not None}
        reading.used.update(name for ending, name in own.items() if _use(entry, ending, name, reading))
    if nested:
        reading.note(f"Not used: the fields {some(sorted(nested))} of the .json files beside the media.")


def _use(entry: Entry, ending: str, name: str, reading: Reading) -> bool:
    """False if it holds coordinates, or another text than the entry has already."""
    if not (column := SIDECARS.get(ending)):
        return True
    try:
        stated = tidy_cell(read_text(reading.root / name))
    except SynthError:
        stated, entry.problem = None, f"its .{ending} file is not UTF-8 text"
    if stated and column not in entry.columns and not _are_coordinates(stated):
        entry.columns[column] = stated
        reading.headings.update({column} & {"label"})
        reading.credit(column, f"the .{ending} file beside each")
    return column == "label" or stated in (None, entry.columns.get(column))


def _fields(path: Path, nested: set[str]) -> Row | None:
    """Nested values are left out: they are mostly coordinates, which would go stale in a changed picture."""
    document = read_json(path)
    if not isinstance(document, dict):
        return None
    for name, value in document.items():
        if isinstance(value, dict) or (
            isinstance(value, list) and not all(isinstance(v, str) for v in value)
        ):
            nested.add(name)
    return tidy({name: value for name, value in document.items() if name not in nested})


def _are_coordinates(text: str) -> bool:
    first = text.partition("\n")[0].strip()
    return "." in first and len(first.split()) > 3 and bool(NUMBERS.fullmatch(first))
