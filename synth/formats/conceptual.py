"""Conceptual Captions' layout: a TSV file of captions and addresses, beside the images that were fetched."""

import re
import zlib
from collections import Counter, defaultdict
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from synth.errors import SynthError
from synth.formats.headings import HEADINGS
from synth.formats.listing import Entry, media_extension, read_file, split_named_in
from synth.formats.lists import FILE_COLUMNS, MEDIA_COLUMNS
from synth.formats.tables import LINES_ABOVE_HEADER, plain_name, read_text, split_lines, tidy

ADDRESS = re.compile(r'\s*"?https?://\S+\s*', re.IGNORECASE)
KNOWN_HEADINGS = {*FILE_COLUMNS, *MEDIA_COLUMNS, *HEADINGS["text"]}
IMG2DATASET_DIGITS = 9


def is_conceptual(path: Path) -> bool:
    return path.suffix.lower() == ".tsv" and _layout(path) is not None


def _layout(path: Path) -> tuple[int, list[str]] | None:
    """The lines above the rows, and the columns. A file with a header is an ordinary list."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(islice(file, LINES_ABOVE_HEADER)):
            cells = line.rstrip().split("\t")
            addresses = [bool(ADDRESS.fullmatch(cell)) for cell in cells]
            if sorted(addresses) == [False, True]:
                if media_extension(cells[addresses.index(False)]):
                    break  # a list of credits
                return number, ["url" if found else "text" for found in addresses]
            if any(plain_name(cell.strip('" ')) in KNOWN_HEADINGS for cell in cells):
                break
    return None


def read_conceptual(path: Path, names: list[str]) -> list[Entry]:
    """`names` are the files below the list's folder. Nothing is fetched: with no images, rows are text."""
    skipped, header = _layout(path) or (0, ["text", "url"])
    lines = split_lines(path, read_text(path), "\t", header, skipped)
    rows = [tidy(dict(zip(header, cells, strict=False))) for _, cells in lines if "".join(cells).strip()]
    files = _files_for(path, [row.get("url") or "" for row in rows], names, skipped)
    entries, seen, pictured = [], set(), any(files)
    for number, (row, found) in enumerate(zip(rows, files, strict=True)):
        entry = Entry(f"{path.name}/{number}", path, row, text_only=not pictured)
        if not pictured:
            entry.problem = None if row.get("text") else "no text"
        elif len(found) != 1:
            entry.problem = "several files fit its row" if found else "its image was not downloaded"
        elif found[0] in seen:
            entry.problem = "listed twice"
        else:
            entry.name, entry.path = found[0], path.parent / found[0]
            entry.extract = None if entry.extension else partial(read_file, entry.path)
            seen.add(found[0])
        entries.append(entry)
    return entries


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
