"""Conceptual Captions' layout: a TSV file of captions and addresses, beside the images that were fetched."""

import csv
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from synth.errors import SynthError
from synth.formats.cell_table import CellTable, Spill, batches_of, rows_of
from synth.formats.delimited import LINES_ABOVE_HEADER, Delimited
from synth.formats.file_column import FILE_COLUMNS, MEDIA_COLUMNS
from synth.formats.headings import HEADINGS
from synth.formats.listing import Entry, media_extension, settle_repeats, split_named_in
from synth.formats.source_file import read_file
from synth.formats.tables import Row, plain_name, tidy

ADDRESS = re.compile(r'\s*"?https?://\S+\s*', re.IGNORECASE)
KNOWN_HEADINGS = {*FILE_COLUMNS, *MEDIA_COLUMNS, *HEADINGS["text"]}
IMG2DATASET_DIGITS = 9
LONGEST_LINE = 100_000


def _is_as_published(layout: Delimited) -> bool:
    return layout.delimiter == "\t" and len(layout.header) == 2


def is_conceptual(path: Path) -> bool:
    return _layout(path) is not None


def describes_its_folder(path: Path) -> bool:
    """Many tables hold addresses, so one that was saved anew counts only if it is named for a split."""
    layout = _layout(path)
    return bool(layout and (_is_as_published(layout) or split_named_in(path.name)))


def _layout(path: Path) -> Delimited | None:
    """A file with a header is an ordinary list. Only the published layout may have lines above its rows."""
    if path.suffix.lower() not in (".tsv", ".csv"):
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [_readings(line.rstrip()[:LONGEST_LINE]) for line in islice(file, LINES_ABOVE_HEADER)]
    for number, readings in enumerate(lines):
        for delimiter, cells in readings.items():
            if header := _header(cells):
                layout = Delimited(path, delimiter, header, number)
                if media_extension(cells[header.index("text")]):
                    return None  # a list of credits
                if _is_as_published(layout) and path.suffix.lower() == ".tsv":
                    return layout
                return None if number or any(map(_is_heading, lines)) else layout
        if _is_heading(readings):
            break
    return None


def _readings(line: str) -> dict[str, list[str]]:
    """The line's cells under each delimiter."""
    return {"\t": line.split("\t")} | {mark: next(csv.reader([line], delimiter=mark), []) for mark in ",;"}


def _is_heading(readings: dict[str, list[str]]) -> bool:
    cells = [cell for cells in readings.values() for cell in cells]
    known = any(plain_name(cell.strip('" ')) in KNOWN_HEADINGS for cell in cells)
    return known and not any(map(ADDRESS.fullmatch, cells))


def _header(cells: list[str]) -> list[str] | None:
    """Of a row with one address. The caption is the wordier of the cells beside it."""
    addresses = [place for place, cell in enumerate(cells) if ADDRESS.fullmatch(cell)]
    if len(addresses) != 1 or len(cells) < 2:
        return None
    [url] = addresses
    beside = [place for place in (url - 1, url + 1) if 0 <= place < len(cells)]
    text = max(beside, key=lambda place: " " in cells[place].strip())
    return [{url: "url", text: "text"}.get(place, f"column_{place + 1}") for place in range(len(cells))]


def read_conceptual(path: Path, names: list[str], spill: Spill) -> list[Entry]:
    """`names` are the files below the list's folder. Nothing is fetched: with no images, rows are text."""
    layout = _layout(path) or Delimited(path, "\t", ["text", "url"])
    table = CellTable.spilled(batches_of(_rows(layout)), spill)
    if not (files := _files_for(layout, table, names)):
        return [Entry(path.name, path, text_only=True, table=table)]
    entries, rows = [], (row for batch in table.slices(0, table.size) for row in rows_of(batch))
    for number, (row, found) in enumerate(zip(rows, files, strict=True)):
        entry = Entry(f"{path.name}/{number}", path, row)
        if len(found) != 1:
            entry.problem = "several files fit its row" if found else "its image was not downloaded"
        else:
            entry.name, entry.path = found[0], path.parent / found[0]
            entry.extract = None if entry.extension else partial(read_file, entry.path)
        entries.append(entry)
    return settle_repeats(entries)


def _rows(layout: Delimited) -> Iterator[Row]:
    for number, cells in layout.lines():
        if not "".join(cells).strip():
            continue
        row = tidy(dict(zip(layout.header, cells, strict=False)))
        is_astray = not _is_as_published(layout) and not ADDRESS.fullmatch(row.get("url") or "")
        if is_astray and any(map(ADDRESS.fullmatch, cells)):
            raise SynthError(
                f"{layout.path}, line {number} has its URL in a different column from the first row. "
                f"Put quotes around text that holds {layout.delimiter!r}."
            )
        yield row


def _files_for(layout: Delimited, table: CellTable, names: list[str]) -> list[list[str]] | None:
    """Each row's files, under the way of naming them that fits the most rows. None if no row has any."""
    path = layout.path
    split, by_stem, by_number = split_named_in(path.name), defaultdict(list), defaultdict(list)
    for name in names:
        folder, _, file = name.rpartition("/")
        if (media_extension(file) or "." not in file) and split_named_in(folder) in (None, split or "train"):
            by_stem[stem := _stem(file)].append(name)
            if stem.isdecimal():
                by_number[int(stem)].append(name)
    if not by_stem:
        return None
    addresses = (address or "" for address in table.cells("url"))
    owners = Counter(map(_tail, {address for address in addresses if _tail(address) in by_stem}))
    first = int(0 not in by_number and table.size in by_number)

    def by_checksum(number: int, address: str) -> list[str]:
        return by_stem.get(f"{number}_{zlib.crc32(address.encode())}", [])

    def by_address(number: int, address: str) -> list[str]:
        return by_stem[tail] if owners[tail := _tail(address)] == 1 else []

    def by_row(number: int, address: str) -> list[str]:
        return by_number.get(first + number, [])

    def files(naming: Callable[[int, str], list[str]]) -> Iterable[list[str]]:
        return (naming(number, address or "") for number, address in enumerate(table.cells("url")))

    best = max(by_checksum, by_address, by_row, key=lambda naming: sum(map(bool, files(naming))))
    if best is by_row and layout.skipped:
        raise SynthError(
            f"The images beside {path} are numbered by row, but its first line has no URL, so it is "
            "unclear which row is the first. Remove that line, or give it a URL."
        )
    if best is by_row and not first and 0 not in by_number:
        name = next(found[0] for found in files(by_row) if found)
        if len(Path(name).stem) != IMG2DATASET_DIGITS:
            raise SynthError(
                f"The images beside {path} are numbered, but there is no 0 and no {table.size}, so "
                f"{name} could belong to either of two rows. If they count from 0, add an empty file 0.jpg; "
                f"if from 1, {table.size}.jpg."
            )
    return [*files(best)] if any(files(best)) else None


def _tail(address: str) -> str:
    return _stem(unquote(re.split("[?#]", address)[0].rpartition("/")[2]))


def _stem(file: str) -> str:
    return file.rpartition(".")[0] if media_extension(file) and "." in file else file
