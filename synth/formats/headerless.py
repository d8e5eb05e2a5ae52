"""Lists with no header that name a file on each line, such as split lists and LJSpeech's transcripts."""

import csv
import re
from itertools import islice
from pathlib import Path
from statistics import median

from synth.formats.delimited import LINES_ABOVE_HEADER, Delimited, open_text
from synth.formats.file_column import KEY_COLUMNS, SAMPLE_ROWS, FileColumn
from synth.formats.listing import has_media_ending, media_extension
from synth.formats.reading import Reading
from synth.formats.split_names import split_mentioned
from synth.formats.tables import Row, plain_name, read_lines, read_text, tidy

LIST_SUFFIXES = (".txt", ".lst", ".list", ".token")
LIBRISPEECH = re.compile(r"(\d+)-\d+\.trans\.txt")
NUMBERS = re.compile(r"[-+]?\.?\d[-+\d.eE]*([\s,]+[-+]?\.?\d[-+\d.eE]*)+")
MAX_LABEL_WORDS = 3


def read_headerless(path: Path, reading: Reading) -> list[tuple[str, Row]] | None:
    """The rows, under headings of ours. None if the file is not such a list."""
    if path.suffix.lower() not in (*LIST_SUFFIXES, ".csv", ".tsv"):
        return None
    if path.name == "train_test_split.txt" and path.with_name("images.txt").is_file():
        return _numbered_splits(path, reading)
    if not (found := _first_row(path, reading)):
        return None
    skipped, delimiter, file_place = found
    written = read_text(path).split("\n")[skipped:]
    if delimiter in ",;":
        lines = [*Delimited(path, delimiter, [""] * len(_cells(written[0], delimiter)), skipped).lines()]
    else:
        lines = [(number, _cells(line, delimiter)) for number, line in enumerate(written, skipped + 1)]
    lines = [
        (number, cells[::-1] if file_place else cells) for number, cells in lines if "".join(cells).strip()
    ]
    header = _header(path, delimiter, [cells for _, cells in lines])
    if header is None:
        if not split_mentioned(path.name):
            return None
        reading.note(f"Not used: the numbers after each name in {path.name}.")
    speaker = {"speaker": chapter[1]} if (chapter := LIBRISPEECH.fullmatch(path.name)) else {}
    rows = ((number, dict(zip(header or ["file"], cells, strict=False))) for number, cells in lines)
    return [(f"{path}, line {number}", tidy(row) | speaker) for number, row in rows]


def _numbered_splits(path: Path, reading: Reading) -> list[tuple[str, Row]]:
    """As CUB-200 and NABirds have them: one list numbers the files, and 1 in the other means training."""
    numbered = path.with_name("images.txt")
    files, flags = (dict(line.partition(" ")[::2] for line in read_lines(each)) for each in (numbered, path))
    reading.used.add(reading.name_of(numbered))
    rows = ((key, {"file": files.get(key), "is_train": flag}) for key, flag in flags.items())
    return [(f"{path}, image {key}", row) for key, row in rows]


def _first_row(path: Path, reading: Reading) -> tuple[int, str, int] | None:
    """The number of lines above it, its delimiter, and the place of its file, unless a header comes first."""
    is_list = path.suffix.lower() in LIST_SUFFIXES
    column = FileColumn(path, "file", reading.files if is_list else reading.files.nearby, searches=True)
    # A folder may hold only some of the files that its split lists name.
    tried = None if is_list and split_mentioned(path.name) else LINES_ABOVE_HEADER
    with open_text(path) as file:
        lines = [line.removesuffix("\n") for line in islice(file, tried)]
    for number, line in enumerate(lines):
        annotations = "" if LIBRISPEECH.fullmatch(path.name) else "|\t;,"
        delimiter = next((mark for mark in annotations if mark in line), " " if is_list else ",")
        cells = _cells(line, delimiter)
        if any(plain_name(cell) in KEY_COLUMNS for cell in cells) and not any(map(has_media_ending, cells)):
            return None
        place = int(len(cells) == 2 and has_media_ending(cells[1]) and not re.search(r"[\d.]", cells[0]))
        found = column.find({"file": cells[place] or None})
        if not found or not media_extension(found[0].name):
            continue
        if cells[place].isdecimal() and not column.may_number(found, len(read_text(path).splitlines())):
            return None
        for earlier in reversed(range(number)):
            above = _cells(lines[earlier], delimiter)
            if not any(above):
                continue
            name = above[place] if place < len(above) else ""
            if not has_media_ending(name) and not re.search(r"[\d/]", name):
                return None if delimiter != " " and _is_header(above, cells) else (number, delimiter, place)
            if len(above) != len(cells):
                break
            number = earlier
        return number, delimiter, place
    return None


def _is_header(above: list[str], first_row: list[str]) -> bool:
    """A title is one cell. A header need not be as wide as a row, which may leave out its last cells."""
    return sum(map(bool, above)) > 1 or len(above) == len(first_row) == 1


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.strip(" \r")
    if delimiter in ",;":
        cells = csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
        return [cell.strip() for cell in next(cells, None) or [""]]
    if delimiter != " ":
        return [_unquoted(cell.strip()) for cell in line.split(delimiter)]
    if has_media_ending(line) or not line.strip():
        return [line]
    last = line.rsplit(maxsplit=1)
    return last if has_media_ending(last[0]) else line.split(maxsplit=1)


def _unquoted(cell: str) -> str:
    """A transcript's own quotes stay. Those that a spreadsheet added have doubled ones between them."""
    is_quoted = re.fullmatch(r'"([^"]|"")*"', cell) and ('""' in cell or " " not in cell)
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _header(path: Path, delimiter: str, rows: list[list[str]]) -> list[str] | None:
    """None for lines of several numbers, which are coordinates, scores or codes."""
    width = max(map(len, rows))
    if width == 1:
        return ["file"]
    if all(NUMBERS.fullmatch(" ".join(cells[1:]).strip()) for cells in rows[:SAMPLE_ROWS] if cells[1:]):
        return None
    words = [median(len(cells[i].split()) for cells in rows if i < len(cells)) for i in range(1, width)]
    if width == 3 and words[0] == 1 < words[1] and delimiter == "|":
        return ["file", "speaker", "text"]
    if width == 3 and delimiter == "|":
        return ["file", "text", "normalized_text"]
    is_text = delimiter == "|" or LIBRISPEECH.fullmatch(path.name) or words[0] > MAX_LABEL_WORDS
    return ["file", "text" if is_text else "label", *(f"column_{i + 1}" for i in range(2, width))]
