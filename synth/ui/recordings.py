"""Clips that are recorded or uploaded in the page, kept as a plain folder that `synth kws` reads."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from synth.data.digest import sha256
from synth.data.media import inspect
from synth.data.storage import write_whole
from synth.data.words import word_pattern
from synth.errors import SynthError
from synth.formats.folders import SPEAKER
from synth.formats.listing import media_extension
from synth.formats.source_file import read_file
from synth.ui.workspace import Workspace, numbered

REMOVED, MARK = ".removed", "_nohash_"
OWN_FILE = re.compile(rf"[^/]+/[^/]+{MARK}[0-9a-f]{{10}}\.\w+")
WORD = word_pattern("'", also_letters=r"_\-")


class Recordings:
    """`WORD/SPEAKER_nohash_HASH.wav`, as in Speech Commands, so that a clip's speaker becomes its group."""

    def __init__(self, workspace: Workspace) -> None:
        """The folder is `recordings`, unless that holds something else."""
        self._workspace = workspace
        own = (path.name for path in sorted(workspace.root.glob("recordings*")) if _is_ours(path))
        names = numbered("recordings")
        self.name = next(own, None) or next(name for name in names if not (workspace.root / name).exists())
        self._folder = workspace.root / self.name

    def clips(self, within: str = "") -> list[str]:
        """Names within the folder, the newest first."""
        files = sorted((self._folder / within).glob(f"[!.]*/*{MARK}*"), key=lambda f: -f.lstat().st_ctime_ns)
        return [file.relative_to(self._folder / within).as_posix() for file in files]

    def keep(self, word: str | None, speaker: str | None, files: Sequence[Path]) -> int:
        """Returns how many were there already. A speaker in a file's name comes before the one given."""
        if not _plain(word or ""):
            raise SynthError("Choose the word that was said, then add the clip again.")
        clips = []
        for file in files:
            try:
                clips.append(inspect(read_file(file), media_extension(file.name) or "wav"))
                if clips[-1].kind != "audio":
                    raise SynthError("not audio")
            except SynthError as error:
                raise SynthError(f"{file.name}: {error}. None of these clips was added.") from None
        known, repeats = {_parts(name)[2] for name in self.clips()}, 0
        for file, clip in zip(files, clips, strict=True):
            named, ending = SPEAKER.fullmatch(file.name), f"{sha256(clip.data)[:10]}.{clip.extension}"
            repeats += ending in known
            if ending not in known:
                write_whole(self._path(word or "", named[1] if named else speaker or "", ending), clip.data)
            known.add(ending)
        return repeats

    def correct(self, names: Sequence[str], word: str, speaker: str) -> None:
        """What is left empty stays as it is."""
        for name in {*names} & {*self.clips()}:
            old_word, old_speaker, ending = _parts(name)
            _move(self._folder / name, self._path(_plain(word) or old_word, speaker or old_speaker, ending))

    def remove(self, names: Sequence[str]) -> None:
        for name in {*names} & {*self.clips()}:
            _move(self._folder / name, self._folder / REMOVED / name)

    def restore(self) -> None:
        """Those that were removed last, within one second. One that was added again is dropped."""
        times = {name: (self._folder / REMOVED / name).lstat().st_ctime for name in self.clips(REMOVED)}
        known = {_parts(name)[2] for name in self.clips()}
        for name in [name for name in times if times[name] > max(times.values()) - 1]:
            file = self._folder / REMOVED / name
            file.unlink() if _parts(name)[2] in known else _move(file, self._folder / name)

    def empty_bin(self) -> None:
        shutil.rmtree(self._folder / REMOVED, ignore_errors=True)

    def _path(self, word: str, speaker: str, ending: str) -> Path:
        who = _plain(speaker).replace(MARK, " ")[:60] or "me"
        return self._workspace.place(_plain(word), self.name) / f"{who}{MARK}{ending}"


def _is_ours(folder: Path) -> bool:
    if not re.fullmatch(r"recordings(-\d+)?", folder.name) or not folder.is_dir() or folder.is_symlink():
        return False
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())
    return all(OWN_FILE.fullmatch(name) or name.startswith(".") or "/." in name for name in names)


def _parts(name: str) -> tuple[str, str, str]:
    """The word, the speaker, and the hash with the extension."""
    word, _, file = name.partition("/")
    speaker, _, ending = file.rpartition(MARK)
    return word, speaker, ending


def _move(old: Path, new: Path) -> None:
    new.parent.mkdir(parents=True, exist_ok=True)
    old.replace(new)


def _plain(text: str) -> str:
    return " ".join(WORD.findall(text.replace("’", "'")))
