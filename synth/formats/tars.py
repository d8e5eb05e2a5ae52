"""WebDataset shards: tar files in which the members of one sample share a name up to its first dot."""

import tarfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from synth.errors import SynthError
from synth.formats.annotations import Marks
from synth.formats.headings import to_columns
from synth.formats.listing import Entry, media_extension, read_file
from synth.formats.tables import Row, parse_json, tidy

TEXT_MEMBERS = {"cls": "cls", "label": "label", "txt": "text"}
MAX_TEXT_BYTES = 16 << 20
MAX_PADDING = 1 << 20


def read_tar(path: Path, name: str, label_column: str | None) -> list[Entry]:
    """One entry a sample. A class comes from `.json`, from `.cls`, or else from the member's folder."""
    media: dict[str, tarfile.TarInfo] = {}
    rows: dict[str, Row] = {}
    masks: dict[str, Marks] = {}
    try:
        with tarfile.open(path, "r:") as tar:
            for member in tar:
                folder, _, file = member.name.removeprefix("./").rpartition("/")
                if not member.isfile() or file.startswith("."):
                    continue
                stem, _, suffix = file.lower().partition(".")
                key = f"{folder}/{file[: len(stem)]}".lstrip("/")
                if suffix == "mask.png":
                    masks[key] = Marks(mask=_entry(path, name, member))
                elif media_extension(file):
                    key = member.name if key in media else key
                    media[key] = member
                elif suffix in (*TEXT_MEMBERS, "json") and member.size <= MAX_TEXT_BYTES:
                    data = read_file(path, member.offset_data, member.size)
                    rows.setdefault(key, {}).update(_fields(suffix, data, f"{path}, {member.name}"))
            _check_end(path, tar.offset)
    except tarfile.TarError as error:
        raise SynthError(
            f"{path} is not a whole, uncompressed tar file: {error}. Copy it again, or decompress it."
        ) from error
    keys = list(dict.fromkeys([*media, *rows, *masks]))
    described = to_columns([(f"{path}, {key}", tidy(rows.get(key, {}))) for key in keys], label_column)
    entries = []
    for key, columns in zip(keys, described, strict=True):
        if columns.get("label") is None:
            columns["label"] = columns.pop("cls", None) or ["", *key.split("/")][-2] or None
        if key in media:
            entries.append(replace(_entry(path, name, media[key]), columns=columns, marks=masks.get(key)))
        else:
            problem = "the sample has no image or audio" if media or not columns.get("text") else None
            entries.append(Entry(f"{name}/{key}", path, columns, problem, text_only=not media))
    return entries


def _check_end(path: Path, offset: int) -> None:
    """`tarfile` takes a damaged or missing header for the end, which is really marked by zeros."""
    if set(read_file(path, offset, MAX_PADDING)) != {0}:
        raise tarfile.ReadError(f"it breaks off at byte {offset:,}")


def _entry(path: Path, name: str, member: tarfile.TarInfo) -> Entry:
    return Entry(
        f"{name}/{member.name}", path, extract=partial(read_file, path, member.offset_data, member.size)
    )


def _fields(suffix: str, data: bytes, place: str) -> Row:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SynthError(f"{place} is not UTF-8 text.") from error
    value = parse_json(text, place) if suffix == "json" else {TEXT_MEMBERS[suffix]: text}
    return value if isinstance(value, dict) else {"json": value}
