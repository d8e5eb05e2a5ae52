"""Finding the image that an annotation means, among files that may share a name."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from synth.data.media import KINDS
from synth.formats.listing import media_extension, split_named_in, tidy_name

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img", "bmp")
IMAGES = re.compile(rf"(?<![^\W_])({'|'.join(IMAGE_FOLDERS)})(?![^\W_])", re.IGNORECASE)
PLAIN_WORDS = {*IMAGE_FOLDERS, "annotations", "labels", "data"}


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def file_of(name: str) -> str:
    return name.rpartition("/")[2]


def stem_of(name: str) -> str:
    return tidy_name(file_of(name).rpartition(".")[0])


def ending_in(names: Iterable[str], *endings: str) -> list[str]:
    return [name for name in names if name.lower().endswith(endings)]


@dataclass(frozen=True)
class ImageReference:
    """An annotation file's reference to an image."""

    source: str
    written: str

    @cached_property
    def beside(self) -> str:
        return posixpath.normpath(posixpath.join(folder_of(self.source), self.written))


class ImageFiles:
    def __init__(self, root: Path, names: list[str]) -> None:
        self.root = root
        self.names = [name for name in names if KINDS.get(media_extension(name) or "") == "image"]
        self.closeness = cache(_closeness)

    @cached_property
    def folders(self) -> set[str]:
        return {*map(folder_of, self.names)}

    @cached_property
    def _tidied(self) -> dict[str, str]:
        return {tidy_name(name): name for name in self.names}

    @cached_property
    def _by_file(self) -> dict[str, list[str]]:
        """By file name, by that name without its ending, and by folder and name."""
        found = defaultdict(list)
        for name in self.names:
            found[tidy_name(file_of(name)).lower()].append(name)
            found[stem_of(name).lower()].append(name)
            if "/" in name:
                found[_last_two(name)].append(name)
        return found

    def has_stem(self, stem: str) -> bool:
        return stem.lower() in self._by_file

    def candidates(self, claim: ImageReference) -> list[str]:
        """The files that fit the reference best."""
        if exact := self._tidied.get(tidy_name(claim.beside)):
            return [exact]
        file = tidy_name(file_of(claim.written)).lower()
        keys = _last_two(claim.written), file, unquote(file)
        named: list[str] = next(filter(None, map(self._by_file.get, keys)), [])
        if len(named) < 2:
            return named
        fits = {name: self._fit(claim, name) for name in named}
        best = max(fits.values())
        return [name for name in named if fits[name] == best]

    def _fit(self, claim: ImageReference, name: str) -> tuple[int, ...]:
        shared = (
            shared_end(claim.written, name) if "/" in claim.written else int(file_of(name) == claim.written)
        )
        return name == claim.beside, shared, *self.closeness(claim.source, folder_of(name))

    def like(self, annotated: Iterable[str]) -> list[str]:
        """The images that lie where annotated ones do: below an `images`, or in a folder with one of them."""
        folders = {*map(folder_of, annotated)}
        folders |= {folder for folder in self.folders if parallel_folders(folder, ("",))}
        return [name for name in self.names if folder_of(name) in folders]

    def partners(self, files: list[str], folders: tuple[str, ...]) -> dict[str, str]:
        """Each image's own annotation file: in one of `folders` in place of `images`, beside it, or else
        anywhere if no other image and no other such file has that name."""
        if not files:
            return {}
        by_place = {(folder_of(name).lower(), stem_of(name)): name for name in files}
        found = {}
        for image in self.names:
            places = (*parallel_folders(folder_of(image).lower(), folders), folder_of(image).lower())
            if own := next(filter(None, (by_place.get((place, stem_of(image))) for place in places)), None):
                found[image] = own
        taken, stems = {*found.values()}, Counter(map(stem_of, files))
        spare = {stem_of(name): name for name in files if name not in taken and stems[stem_of(name)] == 1}
        for stem, name in spare.items():
            images = [image for image in self._by_file.get(stem.lower(), ()) if stem_of(image) == stem]
            images = [image for image in images if "segmentation" not in folder_of(image).lower()]
            if len(images) == 1:
                found.setdefault(images[0], name)
        return found


@cache
def parallel_folders(folder: str, others: tuple[str, ...]) -> tuple[str, ...]:
    """The folder with its innermost `images` replaced by each of the others, as in `train_images` too."""
    found = [*IMAGES.finditer(folder)]
    whole = [match for match in found if match[0] in folder.split("/")]
    last = (whole or found)[-1:]
    return tuple(
        folder[: match.start()] + other + folder[match.end() :] for match in last for other in others
    )


def _last_two(path: str) -> str:
    return tidy_name("/".join(path.split("/")[-2:])).lower()


def shared_end(first: str, second: str) -> int:
    return len(posixpath.commonprefix([tidy_name(path).split("/")[::-1] for path in (first, second)]))


def home(source: str) -> list[str]:
    """The folders down to the set that an annotation file belongs to."""
    return [*takewhile(lambda part: part.lower() != "annotations", source.split("/")[:-1])]


def _closeness(source: str, folder: str) -> tuple[int, ...]:
    """How well a folder of images goes with an annotation file: by place, by split, then by name."""
    depth = len(posixpath.commonprefix([home(source), folder.split("/")]))
    own, words = ({*re.findall(r"[^\W_]+", path.lower())} for path in (source, folder))
    same_split = split_named_in(source) is not None and split_named_in(folder) == split_named_in(source)
    plain = split_named_in(folder) is None, not words.isdisjoint(IMAGE_FOLDERS)
    return depth, same_split, len(own & words - PLAIN_WORDS), 2 * plain[0] + plain[1]
