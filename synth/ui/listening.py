"""Trying a keyword model in the page, on a clip or on the microphone."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from synth.data import audio
from synth.errors import SynthError
from synth.formats.source_file import read_file
from synth.spotting.detector import MODEL_FILES, KeywordDetector
from synth.training.spectrograms import RATE
from synth.ui.markup import html
from synth.ui.workspace import Workspace

LONGEST_S = 40
"""Of what the microphone sends at once."""


def model_at(workspace: Workspace, path: str) -> Path:
    file = workspace.allowlist.check(workspace.root / path)
    if file.name not in MODEL_FILES or not file.is_file():
        raise SynthError("There is no such keyword model.")
    return file


def _detector(workspace: Workspace, path: str) -> KeywordDetector:
    file = model_at(workspace, path)
    return _opened(file, file.stat().st_mtime_ns)


@lru_cache(2)
def _opened(file: Path, written: int) -> KeywordDetector:
    return KeywordDetector.open(file)


def heard_in(workspace: Workspace, path: str, clip: Path) -> str:
    detector = _detector(workspace, path)
    try:
        wave = audio.decode(read_file(clip), RATE)
    except SynthError as error:
        raise SynthError(f"{clip.name}: {error}.") from None
    best = detector.best(wave)[detector.columns].tolist()
    odds = dict(sorted(zip(detector.keywords, best, strict=True), key=lambda pair: -pair[1]))
    return html("heard", odds=odds, detections=[*detector.detections([wave])], threshold=detector.threshold)


def latest_scores(workspace: Workspace, path: str, samples: bytes, rate: int, fresh: int) -> dict[str, Any]:
    """Each keyword's highest score that ends within the last `fresh` of these float32 samples."""
    if rate not in audio.RATES or len(samples) % 4 or not 0 < len(samples) <= 4 * LONGEST_S * rate:
        raise SynthError(f"Expected up to {LONGEST_S} seconds of float32 audio.")
    detector = _detector(workspace, path)
    wave = audio.resample(np.nan_to_num(np.frombuffer(samples, "<f4")), rate, RATE)
    new = min(round(fresh * RATE / rate) + detector.step, len(wave))
    wave = wave[-(detector.context + detector.span + new) :]
    scores = np.concatenate([*detector.scores([wave])])[:, detector.columns]
    early = len(wave) - (detector.start(np.arange(len(scores))) + detector.span)
    best = scores[(early >= 0) & (early <= new)].max(0, initial=0).tolist()
    return {
        "scores": dict(zip(detector.keywords, best, strict=True)),
        "threshold": detector.threshold,
        "rest_s": detector.rest * detector.step / RATE,
        "window_s": (detector.context + detector.span) / RATE,
    }
