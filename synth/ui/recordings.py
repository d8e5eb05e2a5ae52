"""Clips that are recorded or uploaded in the page, kept as a plain folder that `synth kws` reads."""

from collections.abc import Sequence
from pathlib import Path

from synth.data.digest import sha256
from synth.data.media import inspect
from synth.data.storage import write_whole
from synth.data.words import word_pattern
from synth.errors import SynthError
from synth.formats.listing import media_extension
from synth.formats.source_file import read_file
from synth.ui.workspace import Workspace

FOLDER = "recordings"
WORD = word_pattern("'", also_letters=r"_\-")


def keep(workspace: Workspace, word: str | None, speaker: str, files: Sequence[Path]) -> None:
    """Each is named as in Speech Commands, so that its speaker becomes its group."""
    if not word:
        raise SynthError("Choose the word that was said, then add the clip again.")
    folder, clips = workspace.place(_plain(word), FOLDER), []
    for file in files:
        try:
            clips.append(inspect(read_file(file), media_extension(file.name) or "wav"))
            if clips[-1].kind != "audio":
                raise SynthError("not audio")
        except SynthError as error:
            raise SynthError(f"{file.name}: {error}. None of these clips was added.") from None
    for clip in clips:
        name = f"{_plain(speaker)[:60] or 'me'}_nohash_{sha256(clip.data)[:10]}.{clip.extension}"
        write_whole(folder / name, clip.data)


def latest(workspace: Workspace, count: int | None = None) -> list[str]:
    """Names within the folder, the newest first."""
    folder = workspace.root / FOLDER
    files = sorted(folder.glob("*/*_nohash_*"), key=lambda file: -file.lstat().st_mtime_ns)
    return [file.relative_to(folder).as_posix() for file in files[:count]]


def remove(workspace: Workspace, name: str) -> None:
    if name in latest(workspace):
        word, file = name.split("/")
        (workspace.place(word, FOLDER) / file).unlink()


def _plain(text: str) -> str:
    return " ".join(WORD.findall(text.replace("’", "'")))
