"""Clips that a manifest cuts from longer recordings, by `offset` and `duration` or by `start` and `end`."""

import io
import math
import re
import shutil
import tempfile
import threading
import weakref
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from synth.data.digest import ID_LENGTH, digest
from synth.data.leases import scratch_folder
from synth.data.lineage import ANCESTOR_HASHES
from synth.data.media import KINDS
from synth.errors import SynthError, some
from synth.formats.listing import Entry
from synth.formats.reading import Reading
from synth.formats.source_file import read_file
from synth.formats.split_names import strictest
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
TIME_HEADING = re.compile(
    r"(?:(?:segment|seg|clip|event|time|t)_?)?(?P<edge>offset|onset|start|begin|end|stop|duration)"
    r"(?:_?time)?(?:_?[(\[]?(?:s|secs?|seconds|(?P<milli>ms|msec))[)\]]?)?"
)
EDGES = {"begin": "start", "stop": "end"}
OVERLAP_MS = 20
"""Clips that overlap by less than this only touch: their times were rounded."""
RECORDING_HASH = "recording_hash"
Span = tuple[float, float | None]
"""The offset and the duration."""


@dataclass
class Clip:
    """Reads a part of a recording, and tells which other rows hold the same sound."""

    recordings: "_Recordings"
    path: Path
    span: Span
    starts: list[int] = field(default_factory=list)
    """Those of all the recording's clips, in milliseconds and in order."""
    stands_for_recording: bool = False
    """Whether it and the whole recording must stay on one side of a split."""

    def __call__(self) -> bytes:
        return self.recordings.read(self.path, self.span)

    def lineage(self, row: Row, recording: str, content: str, seconds: float) -> Row:
        """The row's hashes of instants in the recording, so that clips that overlap share one.

        Args:
            row: The clip's columns.
            recording: The SHA-256 of the recording.
            content: That of the clip.
            seconds: The clip's length.
        """
        if content == recording and len(self.starts) < 2:
            return {}
        start = round(1000 * self.span[0])
        end = max(start + round(1000 * seconds) - OVERLAP_MS, start + 1)
        instants = self.starts[bisect_left(self.starts, start) : bisect_left(self.starts, end)]
        # Whole seconds are the same instants in a manifest that is ingested apart from this one.
        instants += range(math.ceil(start / 1000) * 1000, end, 1000)
        hashes = [digest(recording, instant) for instant in sorted({*instants})]
        hashes += [recording[:ID_LENGTH]] * self.stands_for_recording
        listed = " ".join(filter(None, [row.get(ANCESTOR_HASHES), *hashes]))
        return {ANCESTOR_HASHES: listed, RECORDING_HASH: recording[:ID_LENGTH]}


def cut_segments(entries: list[Entry], rows: list[Row], is_manifest: bool, reading: Reading) -> None:
    """Make each entry read the part of its file that its row names."""
    pairs = zip(entries, rows, strict=True)
    audio = [(e, row) for e, row in pairs if not e.problem and KINDS.get(e.extension or "") == "audio"]
    times = _time_headings(audio, is_manifest, reading)
    recordings, spans = _Recordings(), dict[str, Span]()
    for entry, row in audio if times else ():
        try:
            offset = _seconds(row, times.get("start")) or 0.0
            duration = _seconds(row, times.get("duration")) or None
            if (end := _seconds(row, times.get("end"))) is not None:
                duration = _checked(end - offset)
        except ValueError:
            entry.problem = "its start or length is not a number of seconds from 0 up"
            continue
        if offset or duration is not None:
            span, whole = (offset, duration), entry.name
            entry.name += f"{MARK}{offset:.10g}" if offset else ""
            if spans.setdefault(entry.name, span) != span and duration:  # two events that start together
                entry.name = f"{whole}{MARK}{offset:.10g},{offset + duration:.10g}"
            entry.extract = Clip(recordings, entry.path, span)


def group_segments(entries: list[Entry], reading: Reading) -> None:
    """The clips of one recording share a group, unless the source gives them groups, or different splits."""
    cut = {
        e.path: e.name.rpartition(MARK)[0] for e in entries if isinstance(e.extract, Clip) and not e.extension
    }
    clips = defaultdict(list)
    for entry in entries if cut else ():
        if entry.path in cut and entry.columns.get("group") is None:
            clips[cut[entry.path]].append(entry)
    divided = [name for name, own in clips.items() if len({*map(_split, own)}) > 1]
    if divided:
        reading.note(f"The source puts clips of one recording in different splits: {some(divided)}.")
    for name, own in clips.items():
        is_divided = len({*map(_split, own)}) > 1
        for entry in own:
            entry.columns["group"] = f"{name} ({_split(entry)})" if is_divided else name
        reading.credit("group", "the recording that each clip is cut from")


def link_segments(entries: list[Entry]) -> None:
    """Tell each clip of its recording's other clips.

    Only clips that share their side of any split stand for the recording: two speakers may be parted.
    """
    by_recording = defaultdict(list)
    clips = {entry.path: entry.extract for entry in entries if isinstance(entry.extract, Clip)}
    for entry in entries if clips else ():
        if entry.path in clips and not entry.problem:
            entry.extract = entry.extract or Clip(clips[entry.path].recordings, entry.path, (0.0, None))
            if isinstance(entry.extract, Clip):
                by_recording[entry.path].append((entry, entry.extract))
    for own in by_recording.values():
        starts = sorted(round(1000 * clip.span[0]) for _, clip in own)
        held_out = strictest(_split(entry) for entry, _ in own)
        for entry, clip in own:
            is_ungrouped = entry.columns.get("group") in (None, entry.name.partition(MARK)[0])
            clip.starts = starts
            clip.stands_for_recording = _split(entry) == held_out and (held_out != "train" or is_ungrouped)


def _split(entry: Entry) -> str:
    return entry.columns.get("split") or "train"


def _time_headings(audio: list[tuple[Entry, Row]], is_manifest: bool, reading: Reading) -> dict[str, str]:
    """The headings of each clip's start, and of its end or duration.

    Clips that are cut already often keep their old times, so `start` counts only if files repeat.
    """
    found: dict[str, str] = {}
    for heading in dict.fromkeys(heading for _, row in audio for heading in row):
        if named := TIME_HEADING.fullmatch(plain_name(heading)):
            found.setdefault(EDGES.get(named["edge"], named["edge"]), heading)
    duration = {"duration": found["duration"]} if "duration" in found else {}
    if "onset" in found and (end := found.get("offset") or found.get("end")):
        return {"start": found["onset"], "end": end}
    length = duration or ({"end": found["end"]} if "end" in found else {})
    if (start := found.get("offset") or found.get("onset")) and (length or is_manifest):
        return {"start": start} | length
    if (start := start or found.get("start")) and length:
        spans = {(entry.name, str(row.get(start))) for entry, row in audio}
        if len(spans) > len({entry.name for entry, _ in audio}):
            return {"start": start} | ({"end": found["end"]} if "end" in found else duration)
    if start:
        reading.note(
            f"The column {start} is not used to cut clips, so each file is read whole. To cut clips, add the "
            "columns offset and duration, in seconds."
        )
    return duration if is_manifest else {}


def _seconds(row: Row, heading: str | None) -> float | None:
    if heading is None or (cell := row.get(heading)) is None:
        return None
    is_milli = (named := TIME_HEADING.fullmatch(plain_name(heading))) and named["milli"]
    return _checked(float(str(cell).replace(",", ".")) / (1000 if is_milli else 1))


def _checked(seconds: float) -> float:
    if not 0 <= seconds < math.inf:
        raise ValueError(seconds)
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
        folder = tempfile.mkdtemp(dir=scratch_folder())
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
        raise SynthError(audio.TOO_LONG)
    file.seek(min(round(offset * rate), file.frames - 1))
    frames = -1 if duration is None else max(round(duration * rate), 1)
    if file.subtype not in SEEKABLE:
        return audio.encode(file.read(frames, "float32"), rate).data
    soundfile.write(
        clip := io.BytesIO(), file.read(frames, "int32"), rate, SEEKABLE[file.subtype], format="WAV"
    )
    return clip.getvalue()
