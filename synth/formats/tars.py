"""WebDataset shards: tar files in which the members of one sample share a name up to its first dot."""

import re
import tarfile
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from synth.errors import SynthError, some
from synth.formats.annotations import Annotations
from synth.formats.archives import MAX_PADDING
from synth.formats.files import is_clutter
from synth.formats.folder_layout import FolderLayout
from synth.formats.folders import DOCUMENTS, place_entries
from synth.formats.headings import to_columns
from synth.formats.listing import Entry, media_extension, split_named_in
from synth.formats.reading import Reading
from synth.formats.source_file import read_file
from synth.formats.tables import TABLE_SUFFIXES, Row, parse_json, tidy

TEXT_MEMBERS = {
    **dict.fromkeys(("cls", "cls2", "class"), "cls"),
    **dict.fromkeys(("txt", "text", "transcript", "caption"), "text"),
    "label": "label",
}
JSON_MEMBERS = ("json", "jsn")
MASK_MEMBERS = ("mask.png", "seg.png", "segmentation.png")
MAX_TEXT_BYTES = 16 << 20
Samples = dict[str, dict[str, tarfile.TarInfo]]
"""Members by their sample's key, and by what follows it in their names."""


def list_samples(path: Path) -> Samples:
    members = []
    try:
        with tarfile.open(path, "r:") as tar:
            for member in tar:
                hidden = member.name.rpartition("/")[2].startswith(".") or is_clutter(member.name)
                if member.isfile() and not hidden:
                    members.append(member)
            _check_end(path, tar.offset)
    except tarfile.TarError as error:
        raise SynthError(
            f"{path} is not a whole, uncompressed tar file: {error}. Copy it again, or decompress it."
        ) from error
    samples: Samples = {}
    for member in members:
        folder, _, file = member.name.removeprefix("./").rpartition("/")
        stem, _, suffix = file.partition(".")
        if re.search(r"\d", suffix.rpartition(".")[0]):  # `cat.1.jpg` is not a part of the sample `cat`
            stem, _, suffix = file.rpartition(".")
        key = f"{folder}/{stem}".lstrip("/")
        while suffix.lower() in samples.get(key, ()):
            key += "~"
        samples.setdefault(key, {})[suffix.lower()] = member
    return samples


def is_packed_folder(samples: Samples) -> bool:
    """Whether files apart from the media describe it, as a table or a folder of labels does."""
    pictured = [parts for parts in samples.values() if any(map(media_extension, parts))]
    apart = [part for parts in samples.values() if not any(map(media_extension, parts)) for part in parts]
    if not pictured:
        return any(f".{part}".endswith(TABLE_SUFFIXES) for part in apart)
    has_masks = any("masks" in key.lower().split("/") for key in samples)
    are_samples = 2 * sum(len(parts) > 1 for parts in pictured) > len(pictured)
    has_boxes = any("xml" in parts for parts in pictured)
    return has_boxes or (
        not are_samples and (has_masks or any(f".{part}".endswith(DOCUMENTS) for part in apart))
    )


def read_tar(path: Path, samples: Samples, reading: Reading) -> list[Entry]:
    """One entry a sample. A class comes from `.json`, from `.cls`, or else from the member's folder."""
    name, unread = reading.name_of(path), set[str]()
    media = {key: main for key, parts in samples.items() if (main := _main_part(parts))}
    rows = {key: _row(path, samples[key], media.get(key), unread) for key in {**media, **samples}}
    if unread:
        reading.note(f"Not used: the tar members that end in {some(sorted(unread))}.")
    described = to_columns([(f"{path}, {key}", tidy(row)) for key, row in rows.items()], reading)
    entries = []
    for key, columns in zip(rows, described, strict=True):
        if columns.get("label") is None:
            columns["label"] = None if reading.chosen.label else columns.pop("cls", None)
            if columns["label"] is not None:
                reading.credit("label", "each sample's .cls member")
        if key in media:
            mask = next((samples[key][part] for part in MASK_MEMBERS if part in samples[key]), None)
            annotations = Annotations(mask=_entry(path, name, mask)) if mask else None
            entries.append(
                replace(
                    _entry(path, name, samples[key][media[key]]), columns=columns, annotations=annotations
                )
            )
        elif rows[key] or not media:
            problem = "the sample has no image or audio" if media or not columns.get("text") else None
            entries.append(Entry(f"{name}/{key}", path, columns, problem, text_only=not media))
    _place(entries, f"{name}/", reading)
    return entries


def _place(entries: list[Entry], prefix: str, reading: Reading) -> None:
    """The folders within the tar file say what they would on a disk."""
    layout = FolderLayout(entry.name.removeprefix(prefix) for entry in entries if entry.extension)
    if layout.ambiguity and not all(entry.columns.get("label") for entry in entries):
        reading.refusals.append(f"In {prefix[:-1]}, {layout.ambiguity}")
    # Keys often keep the folder of the split that a shard was made from.
    named_for_split = split_named_in(prefix[:-1]) and len({*layout.split_folders.values()}) < 2
    place_entries(entries, layout, reading, ("split",) if named_for_split else (), prefix)


def _main_part(parts: Iterable[str]) -> str | None:
    """The sample's picture or sound: `jpg` before `depth.png`."""
    media = [part for part in parts if media_extension(part) and part not in MASK_MEMBERS]
    return min(media, key=lambda part: "." in part, default=None)


def _row(path: Path, parts: dict[str, tarfile.TarInfo], main: str | None, unread: set[str]) -> Row:
    row: Row = {}
    for part, member in parts.items():
        ending = part.rpartition(".")[2]
        if ending in (*TEXT_MEMBERS, *JSON_MEMBERS) and member.size <= MAX_TEXT_BYTES:
            row |= _fields(part, read_file(path, member.offset_data, member.size), f"{path}, {member.name}")
        elif part != main and not (main and part in MASK_MEMBERS):
            unread.add(f".{part}")
    return row


def _check_end(path: Path, offset: int) -> None:
    """`tarfile` takes a damaged or missing header for the end, which is really marked by zeros."""
    if set(read_file(path, offset, MAX_PADDING)) != {0}:
        raise tarfile.ReadError(f"it breaks off at byte {offset:,}")


def _entry(path: Path, name: str, member: tarfile.TarInfo) -> Entry:
    return Entry(
        f"{name}/{member.name}", path, extract=partial(read_file, path, member.offset_data, member.size)
    )


def _fields(part: str, data: bytes, place: str) -> Row:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SynthError(f"{place} is not UTF-8 text.") from error
    stem, _, ending = part.rpartition(".")
    value = parse_json(text, place) if ending in JSON_MEMBERS else {stem or TEXT_MEMBERS[ending]: text}
    return value if isinstance(value, dict) else {stem or "json": value}
