"""`synth doctor`'s list of the voices on this machine. Nothing is downloaded."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import constants

from synth.engine.checks import Finding, attempted
from synth.errors import some

from . import espeak, kokoro_voices, piper_catalogue
from .phonemes import ipa

SECTION = "Voices"


def findings(device: str) -> Iterator[Finding]:
    yield attempted(SECTION, "phonemes", lambda: f"'yes' is /{ipa('yes', 'en-us')}/")
    for name, repository, files in (
        ("Piper", piper_catalogue.REPOSITORY, "*.onnx"),
        ("Kokoro", kokoro_voices.REPOSITORY, "*.bin"),
    ):
        folder = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")
        voices = sorted({file.stem for file in folder.rglob(files)})
        yield Finding(SECTION, name, some(voices, 3) if voices else "none yet: voices download on first use")
    if shutil.which(espeak.PROGRAM):
        yield attempted(SECTION, "eSpeak NG", lambda: espeak.find("en").models[0].revision)
    else:
        yield Finding(SECTION, "eSpeak NG", f"not installed: the package {espeak.PROGRAM} adds its voices")
