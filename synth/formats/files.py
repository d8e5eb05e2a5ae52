"""The files below a folder, and the search for the one that a table's cell means."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from synth.data.record import holds_record
from synth.formats.listing import media_extension, split_named_in, tidy_name
from synth.formats.split_names import is_container, split_mentioned, words_in

EXPORT_MARK = ".synth-export"
CLUTTER = re.compile(
    r"(readme|licen[cs]e|copying|citation|changelog)\b.*|thumbs\.db|desktop\.ini|croissant\.json|.*\.md",
    re.IGNORECASE,
)
ABSOLUTE = re.compile(r"([A-Za-z]:|~)?/")


def list_files(root: Path) -> list[str]:
    return sorted(_walk(root, "", frozenset()))


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
    """Names of files, leaving out hidden ones and whatever Synth itself has written below the root."""
    real = folder.resolve()
    if real in above or (prefix and (holds_record(folder) or (folder / EXPORT_MARK).exists())):
        return
    with os.scandir(folder) as found:
        for item in found:
            if item.name.startswith((".", "__MACOSX")):
                continue
            if item.is_dir():
                yield from _walk(Path(item.path), f"{prefix}{item.name}/", above | {real})
            else:
                yield prefix + item.name


def is_clutter(name: str) -> bool:
    return not media_extension(name) and bool(CLUTTER.fullmatch(name.rpartition("/")[2]))


def as_written(folder: Path, written: str) -> Path | None:
    """The file at that path, if there is one. Files from a Mac have their accents apart."""
    forms = dict.fromkeys([written, unicodedata.normalize("NFD", written)])
    return next((folder / form for form in forms if _is_file(folder / form)), None)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a name that is too long, or a folder that may not be read
        return False


class FileIndex:
    """The media files below `root`. Unless `names` are given, the folder is walked at the first search."""

    def __init__(self, root: Path, names: list[str] | None = None, nearby_only: bool = False) -> None:
        self.root, self._names, self._nearby_only = root, names, nearby_only

    @cached_property
    def nearby(self) -> "FileIndex":
        """Only folders such as `images` and `train`: a table of text may lie among a user's other files."""
        return self if self._names is not None else FileIndex(self.root, nearby_only=True)

    @cached_property
    def media(self) -> list[str]:
        return [name for name in self._search() if media_extension(name)]

    @cached_property
    def folder_sizes(self) -> Counter[Path]:
        counts = Counter(name.rpartition("/")[0] for name in self.media)
        return Counter({self.root / folder: count for folder, count in counts.items()})

    def _search(self) -> list[str]:
        if self._names is not None:
            return self._names
        names = []
        for path in self.root.iterdir():
            likely = split_mentioned(path.name) or any(map(is_container, words_in(path.name)))
            with suppress(OSError):
                if not path.is_dir():
                    names.append(path.name)
                elif (likely or not self._nearby_only) and not path.name.startswith("."):
                    names += _walk(path, f"{path.name}/", frozenset())
        return sorted(names)

    @cached_property
    def _by_end(self) -> dict[str, list[str]]:
        """Each file under its name, and its folder and name, with and without the extension."""
        found = defaultdict(list)
        for name in self.media:
            parts = _key(name).split("/")
            for end in {parts[-1], "/".join(parts[-2:])}:
                found[end].append(name)
                found[end.rpartition(".")[0]].append(name)
            if (number := parts[-1].rpartition(".")[0]).startswith("0") and number.isdecimal():
                found[f"{number.lstrip('0') or 0}/"].append(name)
        return dict(found)

    @cached_property
    def _splits(self) -> set[str | None]:
        return {_split_of(name) for name in self.media}

    def moved(self, folder: Path, written: str) -> Path | None:
        """The longest end of a path that exists, from the table's folder or from one above it."""
        parts = [part for part in written.split("/") if part not in ("", ".", "..")]
        starts = [folder, *(parent for parent in folder.parents if parent.is_relative_to(self.root))]
        # In a relative path, the file's own folder tells it from others of its name.
        shortest = 1 if ABSOLUTE.match(written) or parts[-2:-1] == [folder.absolute().name] else 2
        ends = ("/".join(parts[-length:]) for length in range(len(parts), shortest - 1, -1))
        return next(filter(None, (as_written(start, end) for end in ends for start in starts)), None)

    def ending_in(
        self, written: str, folder: Path, split: str | None, hints: Collection[object]
    ) -> list[Path]:
        """The files whose paths end so. Of several, those that best fit the table and the row's cells."""
        end = _key(written).removeprefix("./")
        names = self._by_end.get("/".join(end.split("/")[-2:]), [])
        if not names and end.isdecimal():  # a spreadsheet drops the zeros of 007
            names = self._by_end.get(f"{end}/", [])
        if end.count("/") > 1:
            names = [name for name in names if f"/{end}" in f"/{_key(name)}"]
        if split and split in self._splits:
            names = [name for name in names if _split_of(name) in (split, None)]

        def fit(name: str) -> tuple[int, ...]:
            hinted = sum(part in hints for part in PurePosixPath(name).parent.parts)
            return (self.root / name).is_relative_to(folder), hinted, _split_of(name) == (split or "train")

        if len(names) > 1:
            best = max(map(fit, names))
            names = [name for name in names if fit(name) == best]
        return [self.root / name for name in names]


def _key(name: str) -> str:
    return tidy_name(name).casefold()


def _split_of(name: str) -> str | None:
    return split_named_in(name.rpartition("/")[0])
