"""Keeping the annotations of an absent image off another that has its name."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

from synth.formats.image_files import ImageFiles, ImageReference, file_of, folder_of, home, shared_end
from synth.formats.listing import Entry, entry_for


def entries_for(images: ImageFiles, claims: Iterable[ImageReference]) -> dict[ImageReference, Entry]:
    """References to one file share an entry. One to an absent file does not take its namesake."""
    found = {claim: images.candidates(claim) for claim in claims}
    located = {claim: names[0] for claim, names in found.items() if len(names) == 1}
    namesakes = _in_other_folders(images, located) | _of_other_sources(images, located)
    shared: dict[str, Entry] = {}
    entries = {}
    for claim, names in found.items():
        name = claim.beside if claim in namesakes else located.get(claim, claim.beside)
        entries[claim] = shared.setdefault(name, entry_for(images.root, name))
        if len(names) > 1:
            entries[claim].problem = "several files have this name, and nothing says which is meant"
    return entries


def _in_other_folders(images: ImageFiles, located: dict[ImageReference, str]) -> set[ImageReference]:
    """References such as `night/1.png` that found `day/1.png`, though `night` and `day` are known apart.

    A folder that is only written differently, as on the machine that made the file, is no such case.
    """
    written_as = defaultdict(set)
    for claim, name in located.items():
        written_as[claim.source, folder_of(name)].add(folder_of(claim.written))
    claimed = Counter((claim.source, name) for claim, name in located.items())

    @cache
    def is_elsewhere(source: str, written: str, folder: str) -> bool:
        is_known = any(_agree(written, other) for other in images.folders if other)
        return is_known or any(other and _agree(other, folder) for other in written_as[source, folder])

    found = set()
    for claim, name in located.items():
        written, folder = folder_of(claim.written), folder_of(name)
        if name == claim.beside or _agree(written, folder):
            continue
        if claimed[claim.source, name] > 1 or is_elsewhere(claim.source, written, folder):
            found.add(claim)
    return found


def _of_other_sources(images: ImageFiles, located: dict[ImageReference, str]) -> set[ImageReference]:
    """References that found a file in a folder that goes better with another annotation file."""
    folders, sources, rivals = defaultdict(set), defaultdict(set), defaultdict(set)
    for claim, name in located.items():
        folders[claim.source].add(folder_of(name))
        sources[folder_of(name)].add(claim.source)
        rivals[name].add(claim.source)

    def fit(source: str, folder: str) -> tuple[int, ...]:
        return images.closeness(source, folder)[:-1]

    own_best = {source: max(fit(source, folder) for folder in own) for source, own in folders.items()}
    any_best = cache(lambda source: max(fit(source, folder) for folder in images.folders))
    owner = {folder: max(fit(source, folder) for source in own) for folder, own in sources.items()}
    found = set()
    for claim, name in located.items():
        source, folder = claim.source, folder_of(name)
        here = fit(source, folder)
        is_named = file_of(folder) in claim.written.replace("_", "/").split("/")
        if name == claim.beside or (is_named and here[0] == own_best[source][0]):
            continue
        is_stray = here[0] < own_best[source][0] or here < min(own_best[source], owner[folder])
        is_outdone = any(fit(rival, folder) > here for rival in rivals[name])
        is_away = here[0] < len(home(source)) and owner[folder][0] > here[0]
        if is_stray or (is_outdone and (is_away or here < any_best(source))):
            found.add(claim)
    return found


@cache
def _agree(written: str, folder: str) -> bool:
    """Whether one of two folders' paths ends with the other."""
    parts = [part for part in written.split("/") if part not in ("", ".", "..")]
    return shared_end("/".join(parts), folder) >= min(len(parts), folder.count("/") + 1) or not folder
