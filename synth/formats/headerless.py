"""Lists with no header whose lines start with a file, such as split lists and LJSpeech's transcripts."""

import re
from pathlib import Path

from synth.formats.delimited import split_lines
from synth.formats.file_column import KEY_COLUMNS, SAMPLE_ROWS, FileColumn
from synth.formats.files import FileIndex
from synth.formats.listing import media_extension
from synth.formats.split_names import split_mentioned
from synth.formats.tables import Row, plain_name, read_text, tidy

LIST_SUFFIXES = (".txt", ".lst", ".list")
LIBRISPEECH = re.compile(r"(\d+)-\d+\.trans\.txt")
NUMBERS = re.compile(r"[-+\d.eE]+([\s,]+[-+\d.eE]+)+")
MAX_LABEL_WORDS = 3


def read_headerless(path: Path, files: FileIndex) -> list[tuple[str, Row]] | None:
    """The rows, under headings of ours. None if the file is not such a list."""
    is_list = path.suffix.lower() in LIST_SUFFIXES
    if not is_list and path.suffix.lower() not in (".csv", ".tsv"):
        return None
    text = read_text(path)
    top = [line.strip() for line in text.lstrip().split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]]
    delimiter = next((mark for mark in "|\t;," if mark in top[0]), " ")
    if LIBRISPEECH.fullmatch(path.name) or (not is_list and delimiter == " "):
        delimiter = " " if is_list else ","
    if any(plain_name(cell.strip('"')) in KEY_COLUMNS for cell in top[0].split(delimiter)):
        return None
    # A folder may hold only some of the files that its split lists name.
    tried = text.splitlines() if is_list and split_mentioned(path.name) else top[:1]
    column = FileColumn(path, "file", files if is_list else files.nearby, searches=True)
    if not any(_names_media(column, _cells(line, delimiter)[0].strip('"')) for line in tried):
        return None
    if delimiter in ",;":
        lines = [*split_lines(path, text, delimiter, [""] * (top[0].count(delimiter) + 1))]
    else:
        lines = [(number, _cells(line, delimiter)) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(number, cells) for number, cells in lines if cells[0].strip()]
    header = _header(path, delimiter, [cells for _, cells in lines])
    if header is None:
        return None
    speaker = {"speaker": chapter[1]} if (chapter := LIBRISPEECH.fullmatch(path.name)) else {}
    return [
        (f"{path}, line {n}", tidy(dict(zip(header, cells, strict=False))) | speaker) for n, cells in lines
    ]


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.strip()
    if delimiter != " ":
        return line.split(delimiter)
    if media_extension(line) or not line:
        return [line]
    last = line.rsplit(maxsplit=1)
    return last if media_extension(last[0]) else line.split(maxsplit=1)


def _names_media(column: FileColumn, cell: str) -> bool:
    found = column.find({"file": cell or None})
    return bool(found and media_extension(found[0].name))


def _header(path: Path, delimiter: str, rows: list[list[str]]) -> list[str] | None:
    """None for lines of several numbers, which are coordinates or scores."""
    width = max(map(len, rows))
    if width == 1:
        return ["file"]
    if any(NUMBERS.fullmatch(" ".join(cells[1:]).strip()) for cells in rows[:SAMPLE_ROWS]):
        return None
    words = [max(len(cells[i].split()) for cells in rows if i < len(cells)) for i in range(1, width)]
    if delimiter == "|" and width == 3:
        is_speaker = words[0] == 1 < words[1]
        return ["file", "speaker", "text"] if is_speaker else ["file", "text", "normalized_text"]
    is_text = delimiter == "|" or LIBRISPEECH.fullmatch(path.name) or words[0] > MAX_LABEL_WORDS
    return ["file", "text" if is_text else "label", *(f"column_{i + 1}" for i in range(2, width))]
