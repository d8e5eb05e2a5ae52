"""Finding and pinning Kokoro's voice files."""

from pathlib import Path

import numpy as np

from synth.data.columns import Array
from synth.data.digest import digest, file_sha256
from synth.data.record import Model
from synth.errors import SynthError
from synth.models.hub import fetch, snapshot

from .engine import FAST_VOCODER, FoundVoices, Pin

REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
MODEL, TOKENIZER = "onnx/model.onnx", "tokenizer.json"
STYLE_SIZE = 256


def find(folder: Path | None, language: str) -> FoundVoices:
    if language != "en":
        raise SynthError(f"Kokoro is used for English only, not for '{language}'.")
    revision = fetch(REPOSITORY, TOKENIZER).revision
    pin = {"name": "kokoro", "revision": revision, "folder": str(folder) if folder else None}
    files = _voice_files(pin)
    fetch(REPOSITORY, MODEL, revision)
    voices = Model(name=f"kokoro/{len(files)} voices", revision=_hash(files), licence="Apache-2.0")
    model = Model(name=REPOSITORY, revision=revision, licence="Apache-2.0")
    return FoundVoices(pin | {"voices": voices.revision} | FAST_VOCODER, [model, voices])


def _voice_files(pin: Pin) -> list[Path]:
    if pin["folder"]:
        folder, missing = Path(pin["folder"]), f"There are no Kokoro voice files (*.bin) in {pin['folder']}."
    else:
        folder = snapshot(REPOSITORY, pin["revision"], ["voices/*.bin"])
        missing = "The model hub does not offer Kokoro's voices; name a folder of them with --kokoro-voices."
    files = sorted(folder.glob("[!.]*.bin")) or sorted(folder.glob("voices/[!.]*.bin"))
    if not files:
        raise SynthError(missing)
    for file in files:
        if not file.stat().st_size or file.stat().st_size % (4 * STYLE_SIZE):
            raise SynthError(f"{file} is not a Kokoro voice: it is not rows of {STYLE_SIZE} float32 values.")
    return files


def _hash(files: list[Path]) -> str:
    return digest([(file.stem, file_sha256(file)) for file in files])


def styles(pin: Pin) -> dict[str, Array]:
    """For each voice, a style vector for each length of text."""
    files = _voice_files(pin)
    if _hash(files) != pin["voices"]:
        raise SynthError(f"The Kokoro voices in {files[0].parent} have changed since this dataset was begun.")
    return {file.stem: np.fromfile(file, "<f4").reshape(-1, STYLE_SIZE) for file in files}
