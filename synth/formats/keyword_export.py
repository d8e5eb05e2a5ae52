"""Keyword clips where Speech Commands loaders, openWakeWord, microWakeWord and livekit-wakeword look."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from synth.data import audio
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.keys import KeySet
from synth.data.labels import SILENCE
from synth.data.lineage import LineageGraph, Link, id_keys, makers
from synth.data.rows import Rows
from synth.data.spare import set_aside
from synth.data.words import holds
from synth.errors import SynthError, some, unknown
from synth.formats.cell_table import Row
from synth.formats.export_rows import BATCH_ROWS, ExportLayout, ExportRows
from synth.formats.folder_export import write_file
from synth.formats.folder_names import folder_names
from synth.formats.folders import SPLIT_LISTS
from synth.formats.json_export import JsonRows

RATE, METADATA = 16_000, "metadata.jsonl"
PLAIN_SPEAKER = re.compile(r"[0-9a-z]{1,40}")


def write_speech_commands(export: ExportRows, folder: Path) -> ExportLayout:
    """`<label>/<speaker>_nohash_<take>.wav`, with the lists of validation and test files."""
    export, takes = _at_16_khz(export), Counter[str]()
    folders = folder_names(export.labels)
    lists: dict[str, list[str]] = {split: [] for split in SPLIT_LISTS.values()}

    def name(position: int, row: Row) -> str:
        group = row["group"] or row["id"]
        speaker = group if PLAIN_SPEAKER.fullmatch(group) else digest(group)
        stem = f"{folders[row['label']]}/{speaker}_nohash_"
        file = f"{stem}{takes[stem]}.wav"
        takes[stem] += 1
        lists.get(row["split"], []).append(file)
        return file

    usage = 'torchaudio.datasets.SPEECHCOMMANDS("path/to/this/folder", "", "", subset="training")'
    layout = _write(export, folder, name)
    for file, split in SPLIT_LISTS.items():
        (folder / file).write_text("".join(f"{line}\n" for line in lists[split]), "utf-8")
    notes = [
        f"{file} is empty: there are no {split} rows."
        for file, split in SPLIT_LISTS.items()
        if not lists[split]
    ]
    return replace(layout, notes=notes, usage=f"import torchaudio\n\ndataset = {usage}")


@dataclass(frozen=True)
class Trainer:
    """A wake-word trainer's folders. It learns one keyword, and tunes on validation clips."""

    folders: dict[str, str]
    """For each split, where a kind of clip goes."""
    advice: str
    silence: str = "negative"
    """The kind of clip that `_silence_` is."""
    pads: bool = False
    """Whether clips get silence before them: see `_padded`."""

    def __call__(self, export: ExportRows, folder: Path) -> ExportLayout:
        export, notes = _at_16_khz(export), list[str]()
        rows, keyword = export.rows, _keyword(export.labels, export.keyword)
        kinds = np.where(rows.equals("label", SILENCE), self.silence, "negative")
        kinds = np.where(rows.equals("label", keyword), "positive", kinds)
        splits = _with_validation(export, kinds, notes)
        places = [self.folders[split].format(kind) for split, kind in zip(splits, kinds, strict=True)]
        counts: Counter[str] = Counter()

        def name(position: int, row: Row) -> str:
            counts[places[position]] += 1
            return f"{places[position]}/clip_{counts[places[position]] - 1:06d}.wav"

        if rows.equals("generator", "audio").any():
            notes.append(
                "These clips already have reverb and noise, and the trainer will add its own. "
                "`synth kws` keeps clean speech in stages/clean."
            )
        layout = _write(export, folder, name, self.pads)
        return replace(layout, notes=[*notes, self.advice])


TRAINER_FOLDERS = {"train": "{}_train", "validation": "{}_test", "test": "held_out/{}"}
"""These trainers tune on what they call test clips, so real test rows go where they do not look."""
IN_PLACE = "Make this folder the `model_name` within the configuration's `output_dir`, and"
write_openwakeword = Trainer(TRAINER_FOLDERS, f"{IN_PLACE} run train.py with --augment_clips --train_model.")
write_livekit = Trainer(
    TRAINER_FOLDERS, f"{IN_PLACE} run `livekit-wakeword augment`, then `train`.", "background", pads=True
)
write_microwakeword = Trainer(
    {"train": "{}/training", "validation": "{}/validation", "test": "{}/testing"},
    "Give each folder to `Clips(folder, '*.wav')` without a split of its own, and store its features under "
    "the same name.",
)


def fit_to_train(dataset: Dataset, keyword: str | None) -> tuple[Array, list[str]]:
    """Which rows a wake-word trainer should get, and a note for each kind of row that it should not."""
    rows = dataset.rows
    _require_labelled_audio(rows)
    which, labels = rows.codes("label")
    keyword = _keyword(sorted(labels), keyword)
    holding = np.array([label != keyword and _is_word(label) and holds(label, keyword) for label in labels])
    unfit = {
        "stop in mid-word": _truncated(dataset),
        f"are of another keyword that has '{keyword}' in it": holding[which],
        "are digital silence (the final dataset of `synth kws` replaces them with noise)": _blank(dataset),
    }
    kept, notes = np.ones(len(rows), bool), []
    for reason, found in unfit.items():
        if count := (found & kept).sum():
            notes.append(f"Left out {count:,} clips that {reason}.")
        kept &= ~found
    if not (kept & rows.equals("label", keyword)).any():
        raise SynthError(f"No clip of '{keyword}' is fit for this trainer. {' '.join(notes)}")
    return kept, notes


def _truncated(dataset: Dataset) -> Array:
    """Of any label: were only the negatives cut, a trainer would learn the cut."""
    made = (maker.rows for maker in makers(dataset))
    cut = KeySet(id_keys(rows)[~rows.is_null("Truncate")] for rows in made if "Truncate" in rows.column_names)
    owners, ancestors = LineageGraph([dataset]).ancestors(id_keys(dataset.rows), Link.PARENT)
    return np.isin(np.arange(len(dataset)), owners[cut.contains(ancestors)])


def _blank(dataset: Dataset) -> Array:
    rows = dataset.rows
    blank = rows.equals("generator", "silence")
    unsure = rows.equals("label", SILENCE) & ~blank
    clips = (clip for batch in rows.subset(unsure).batches(size=BATCH_ROWS) for clip in dataset.read(batch))
    blank[unsure] = [not audio.decode(clip, RATE).any() for clip in clips]
    return blank


def _require_labelled_audio(rows: Rows) -> None:
    if not rows.equals("media", "audio").all() or rows.is_null("label").any():
        raise SynthError(
            "This layout is for audio clips that each have a label. --format folder takes any data."
        )


def _at_16_khz(export: ExportRows) -> ExportRows:
    _require_labelled_audio(export.rows)
    if export.sample_rate not in (None, RATE):
        raise SynthError(f"This layout's audio is always at {RATE} Hz. Leave out --sample-rate.")
    return replace(export, sample_rate=RATE)


def _is_word(label: str) -> bool:
    return not label[0] == label[-1] == "_"


def _keyword(labels: list[str], chosen: str | None) -> str:
    words = [*filter(_is_word, labels)]
    if chosen and chosen not in words:
        raise unknown("keyword", chosen, words)
    if not chosen and len(words) != 1:
        raise SynthError(f"This trainer learns one keyword. Choose it with --keyword, from {some(words)}.")
    return chosen or words[0]


def _with_validation(export: ExportRows, kinds: Array, notes: list[str]) -> Array:
    """Each row's split. Training rows stand in where the validation split lacks positives or negatives."""
    rows = export.rows
    splits = np.array(rows["split"].to_pylist(), object)

    def lacks(split: str) -> bool:
        return not {"positive", "negative"} <= {*kinds[splits == split]}

    if lacks("validation") and not lacks("train"):
        training = np.flatnonzero(splits == "train")
        aside = training[set_aside(rows.take(training, ["id", "parents", "group", "label", "origin"]))]
        splits[aside] = "validation"
        notes.append(f"{len(aside):,} training clips are set aside for the trainer to validate on.")
    if lacks("validation") or lacks("train"):
        raise SynthError("The trainer needs clips of the keyword and of other words, from several speakers.")
    return splits


def _padded(clip: bytes, name: str) -> bytes:
    """livekit-wakeword pads to two seconds: a positive ends 0 to 0.2 s before the end, and a negative is
    centred. It would learn that difference, which is gone when clips are 1.6 to 2 s long.
    """
    wave, length = audio.decode(clip, RATE), 2 * RATE - int(digest(name), 16) % (2 * RATE // 5)
    return audio.encode(np.pad(wave, (max(length - len(wave), 0), 0)), RATE).data


def _write(
    export: ExportRows, folder: Path, name: Callable[[int, Row], str], pads: bool = False
) -> ExportLayout:
    lines = JsonRows(export)
    with (folder / METADATA).open("w", encoding="utf-8") as metadata:
        for position, (row, clip) in enumerate(export.samples(export.rows)):
            assert clip is not None
            data = _padded(clip.data, row["id"]) if pads else clip.data
            file = write_file(folder, name(position, row), data)
            metadata.write(lines.line(row, {"file_name": file}) + "\n")
    return ExportLayout("folder", lines.schema, {"clips": METADATA}, {"clips": [METADATA]}, usage="")
