"""Conceptual Captions' layout: a TSV file of captions and addresses, beside the images that were fetched."""

import csv
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from synth.errors import SynthError
from synth.formats.delimited import LINES_ABOVE_HEADER, split_lines
from synth.formats.file_column import FILE_COLUMNS, MEDIA_COLUMNS
from synth.formats.headings import HEADINGS
from synth.formats.listing import Entry, media_extension, settle_repeats, split_named_in
from synth.formats.source_file import read_file
from synth.formats.tables import Row, plain_name, read_text, tidy

ADDRESS = re.compile(r'\s*"?https?://\S+\s*', re.IGNORECASE)
KNOWN_HEADINGS = {*FILE_COLUMNS, *MEDIA_COLUMNS, *HEADINGS["text"]}
IMG2DATASET_DIGITS = 9
LONGEST_LINE = 100_000


@dataclass(frozen=True)
class _Layout:
    header: list[str]
    delimiter: str = "\t"
    skipped: int = 0
    """The lines above the rows."""

    @property
    def is_as_published(self) -> bool:
        return self.delimiter == "\t" and len(self.header) == 2


def is_conceptual(path: Path) -> bool:
    return _layout(path) is not None


def describes_its_folder(path: Path) -> bool:
    """Many tables hold addresses, so one that was saved anew counts only if it is named for a split."""
    layout = _layout(path)
    return bool(layout and (layout.is_as_published or split_named_in(path.name)))


def _layout(path: Path) -> _Layout | None:
    """A file with a header is an ordinary list. Only the published layout may have lines above its rows."""
    if path.suffix.lower() not in (".tsv", ".csv"):
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [_readings(line.rstrip()[:LONGEST_LINE]) for line in islice(file, LINES_ABOVE_HEADER)]
    for number, readings in enumerate(lines):
        for delimiter, cells in readings.items():
            if header := _header(cells):
                layout = _Layout(header, delimiter, number)
                if media_extension(cells[header.index("text")]):
                    return None  # a list of credits
                if layout.is_as_published and path.suffix.lower() == ".tsv":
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


def read_conceptual(path: Path, names: list[str]) -> list[Entry]:
    """`names` are the files below the list's folder. Nothing is fetched: with no images, rows are text."""
    layout = _layout(path) or _Layout(["text", "url"])
    rows = [*_rows(path, layout)]
    files = _files_for(path, [row.get("url") or "" for row in rows], names, layout.skipped)
    entries, pictured = [], any(files)
    for number, (row, found) in enumerate(zip(rows, files, strict=True)):
        entry = Entry(f"{path.name}/{number}", path, row, text_only=not pictured)
        if not pictured:
            entry.problem = None if row.get("text") else "no text"
        elif len(found) != 1:
            entry.problem = "several files fit its row" if found else "its image was not downloaded"
        else:
            entry.name, entry.path = found[0], path.parent / found[0]
            entry.extract = None if entry.extension else partial(read_file, entry.path)
        entries.append(entry)
    return settle_repeats(entries)


def _rows(path: Path, layout: _Layout) -> Iterator[Row]:
    for number, cells in split_lines(path, read_text(path), layout.delimiter, layout.header, layout.skipped):
        if not "".join(cells).strip():
            continue
        row = tidy(dict(zip(layout.header, cells, strict=False)))
        astray = not ADDRESS.fullmatch(row.get("url") or "") and any(map(ADDRESS.fullmatch, cells))
        if astray and not layout.is_as_published:
            raise SynthError(
                f"{path}, line {number} has its address in another column than the first row does. "
                f"Put quotes around text that holds {layout.delimiter!r}."
            )
        yield row


def _files_for(path: Path, addresses: list[str], names: list[str], skipped: int) -> list[list[str]]:
    """Each row's files, under the way of naming them that fits the most rows."""
    split, by_stem, by_number = split_named_in(path.name), defaultdict(list), defaultdict(list)
    for name in names:
        folder, _, file = name.rpartition("/")
        if (media_extension(file) or "." not in file) and split_named_in(folder) in (None, split or "train"):
            by_stem[stem := _stem(file)].append(name)
            if stem.isdecimal():
                by_number[int(stem)].append(name)
    tails = [_stem(unquote(re.split("[?#]", address)[0].rpartition("/")[2])) for address in addresses]
    owners = Counter(tail for tail, _ in {*zip(tails, addresses, strict=True)})
    by_address = [by_stem.get(tail, []) if owners[tail] == 1 else [] for tail in tails]
    by_checksum = [by_stem.get(f"{i}_{zlib.crc32(a.encode())}", []) for i, a in enumerate(addresses)]
    first = int(0 not in by_number and len(addresses) in by_number)
    by_row = [by_number.get(first + i, []) for i in range(len(addresses))]
    best = max(by_checksum, by_address, by_row, key=lambda files: sum(map(bool, files)))
    if best is by_row and skipped:
        raise SynthError(
            f"The images beside {path} are numbered by row, but its first line has no address, so it is "
            "unclear which row is the first. Remove that line, or give it an address."
        )
    if best is by_row and not first and 0 not in by_number:
        name = next(files[0] for files in by_row if files)
        if len(Path(name).stem) != IMG2DATASET_DIGITS:
            raise SynthError(
                f"The images beside {path} are numbered, but there is no 0 and no {len(addresses)}, so "
                f"{name} could belong to either of two rows. If they count from 0, add an empty file 0.jpg; "
                f"if from 1, {len(addresses)}.jpg."
            )
    return best


def _stem(file: str) -> str:
    return file.rpartition(".")[0] if media_extension(file) and "." in file else file
