"""Clips that a manifest cuts from longer recordings, by `offset` and `duration` or by `start` and `end`."""

import io
import math
import shutil
import tempfile
import threading
import weakref
from collections import defaultdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from synth.data.digest import digest
from synth.data.media import KINDS
from synth.data.storage import cache_folder
from synth.errors import SynthError
from synth.formats.listing import Entry
from synth.formats.reading import Reading
from synth.formats.source_file import read_file
from synth.formats.tables import Row, plain_name

MARK = "#t="
"""In a name, what stands before the offset in seconds, as in a media fragment's address."""
SLACK_SECONDS = 0.1
"""Manifests round their durations, and decoders differ over the padding of compressed audio."""
SEEKABLE = {
    "PCM_S8": "PCM_16",
    "PCM_U8": "PCM_16",
    "PCM_16": "PCM_16",
    "PCM_24": "PCM_24",
    "PCM_32": "PCM_32",
}
"""Encodings that are cut where they lie, and that of the clip."""
SPANS = (("start", "end"), ("start_time", "end_time"), ("begin", "end"), ("start", "stop"))
Span = tuple[float, float | None]
"""The offset and the duration."""


def cut_segments(entries: list[Entry], rows: list[Row], is_manifest: bool) -> None:
    """Make each entry read the part of its file that its row names."""
    headings = {plain_name(heading): heading for heading in {heading for row in rows for heading in row}}
    start, end = _span_headings(headings, entries, rows)
    if not end and not is_manifest and not {"offset", "duration"} <= headings.keys():
        return
    recordings = _Recordings()
    for entry, row in zip(entries, rows, strict=True):
        if entry.problem or KINDS.get(entry.extension or "") != "audio":
            continue
        try:
            offset = _seconds(row.get(start)) or 0.0
            duration = _seconds(row.get(end or headings.get("duration", "")))
            duration = _seconds(duration - offset) if end and duration is not None else duration or None
        except ValueError:
            entry.problem = "its start or length is not a number of seconds from 0 up"
            continue
        if offset or duration is not None:
            entry.name += f"{MARK}{offset:.10g}" if offset else ""
            entry.extract = partial(recordings.read, entry.path, (offset, duration))


def group_segments(entries: list[Entry], reading: Reading) -> None:
    """The clips of one recording share a group, unless the source gives them one."""
    cut = {e.path: e.name.rpartition(MARK)[0] for e in entries if e.extract and not e.extension}
    for entry in entries if cut else ():
        if entry.path in cut and entry.columns.get("group") is None:
            entry.columns["group"] = cut[entry.path]
            reading.credit("group", "the recording that each clip is cut from")


def _span_headings(headings: dict[str, str], entries: list[Entry], rows: list[Row]) -> tuple[str, str | None]:
    """Clips that are cut already often keep their old times, so `start` counts only if files repeat."""
    for start, end in SPANS:
        if start in headings and end in headings and "offset" not in headings:
            spans = {
                (entry.name, str(row.get(headings[start]))) for entry, row in zip(entries, rows, strict=True)
            }
            if len(spans) > len({entry.name for entry in entries}):
                return headings[start], headings[end]
    return headings.get("offset", ""), None


def _seconds(cell: object) -> float | None:
    if cell is None:
        return None
    if not 0 <= (seconds := float(str(cell).replace(",", "."))) < math.inf:
        raise ValueError(cell)
    return seconds


class _Recordings:
    """A compressed recording is decoded once, into a file that lasts as long as the listing does."""

    def __init__(self) -> None:
        self.locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)
        self.guard = threading.Lock()

    def read(self, path: Path, span: Span) -> bytes:
        """The clip as WAV, or the file as it is if the clip is all of it."""
        import soundfile

        with self.guard:
            lock, copy = self.locks[path], self._folder / digest(str(path))
        with lock:
            source = path if _is_seekable(path) else copy
            try:
                if not source.exists():
                    _decode(path, copy)
                with soundfile.SoundFile(source) as file:
                    clip = _cut(file, span)
            except soundfile.LibsndfileError as error:
                raise SynthError(f"unreadable audio: {error.error_string.rstrip('.')}") from error
            if clip is None:
                copy.unlink(missing_ok=True)
        return clip or read_file(path)

    @cached_property
    def _folder(self) -> Path:
        folder = tempfile.mkdtemp(dir=cache_folder("decoded"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)


def _is_seekable(path: Path) -> bool:
    import soundfile

    try:
        return path.suffix.lower() != ".mp3" and soundfile.info(path).subtype in SEEKABLE
    except soundfile.LibsndfileError:
        return False


def _decode(path: Path, copy: Path) -> None:
    import soundfile

    from synth.data import audio, audio_tracks

    draft = copy.with_suffix(".draft")
    with io.BytesIO(read_file(path)) as file:
        rate = audio_tracks.tracks_in(file)[0].rate
        with soundfile.SoundFile(draft, "w", rate, 1, "FLOAT", format="W64") as decoded:
            for block in audio.stream(file, rate):
                decoded.write(block)
    draft.replace(copy)


def _cut(file: Any, span: Span) -> bytes | None:
    """From an open `SoundFile`. None if the span is all of it."""
    import soundfile

    from synth.data import audio

    (offset, duration), rate = span, file.samplerate
    length = file.frames / rate
    if not offset and (duration is None or duration >= length - SLACK_SECONDS):
        return None
    if offset >= length or offset + (duration or 0) > length + SLACK_SECONDS:
        raise SynthError("the clip ends after its recording does")
    if (duration or length - offset) > audio.MAX_SECONDS:
        raise SynthError(f"too long: over the limit of {audio.MAX_SECONDS // 60} minutes")
    file.seek(min(round(offset * rate), file.frames - 1))
    frames = -1 if duration is None else max(round(duration * rate), 1)
    if file.subtype not in SEEKABLE:
        return audio.encode(file.read(frames, "float32"), rate).data
    soundfile.write(
        clip := io.BytesIO(), file.read(frames, "int32"), rate, SEEKABLE[file.subtype], format="WAV"
    )
    return clip.getvalue()
