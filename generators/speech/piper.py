"""Piper voices, with the noise that their graphs draw made an input, so that a seed reaches it."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from synth.data.columns import Array, Columns
from synth.data.digest import digest, file_sha256
from synth.data.record import Model
from synth.errors import SynthError
from synth.models.hub import fetch
from synth.models.onnx_session import onnx_session

from .engine import (
    FAST_VOCODER,
    Encoded,
    FoundVoices,
    Pin,
    Request,
    Spoken,
    Utterances,
    VocodedVoice,
    draw_speakers,
)
from .phonemes import espeak_name
from .piper_catalogue import REPOSITORY, configuration, flaw, hub_pin, licence_of, obstacle
from .piper_graph import FRAMES, LATENTS, NOISE_POOL, REACH, skip_lead_in, take_noise_as_input
from .subgraph import subgraph
from .vocoder.hifigan import HifiGan, is_hifigan, nodes_after
from .voice_licences import restriction

KEPT_VOICES = 4
"""So many stay loaded on a CPU for later stages and calls."""
SLOW_SHARE, MAX_SPEAKER_SHARE = 0.35, 16
LEAD_INS = (
    "the word is,",
    "and then she said,",
    "the next one is,",
    "now say the",
    "it was a",
    "and I said to",
)
OTHER_LEAD_INS = ("1 2,", "3 4,", "10 20,")
"""Every language can say numbers."""
LEAD_IN_SHARE, FADE_IN_S = 0.8, 0.03
"""These voices garble a lone word, so most words end a sentence that is cut off."""


def find(name: str, language: str) -> FoundVoices:
    pin: Pin
    if name.lower().endswith(".onnx"):
        pin = {"name": Path(name).stem, "path": name, "revision": _local_revision(Path(name))}
    else:
        pin = hub_pin(name)
    config, voice = configuration(pin), f"The voice {pin['name']}"
    if config["spoken"] not in (language, espeak_name(language)):
        raise SynthError(f"{voice} speaks '{config['spoken']}', not '{language}'. Set --language.")
    if reason := obstacle(config):
        raise SynthError(f"{voice} {reason}.")
    licence, speakers = licence_of(pin), config["num_speakers"]
    _model_file(pin)
    pin |= {"speakers": speakers, "language": language} | FAST_VOCODER
    if config["phoneme_type"] != "espeak":
        pin["phoneme_type"] = config["phoneme_type"]
    share = min(speakers, MAX_SPEAKER_SHARE) * (SLOW_SHARE if config["audio"].get("quality") == "high" else 1)
    model = Model(name=f"piper/{pin['name']}", revision=pin["revision"], licence=licence)
    notes = [f"{voice} {caveat}." for caveat in (flaw(pin["name"]), restriction(licence)) if caveat]
    return FoundVoices(pin, [model], share, notes)


def _local_revision(model: Path) -> str:
    for file in (model, Path(f"{model}.json")):
        if not file.is_file():
            raise SynthError(f"The voice file {file} does not exist.")
    return digest(file_sha256(model), file_sha256(Path(f"{model}.json")))


def _model_file(pin: Pin) -> Path:
    """The pinned model, with its configuration beside it."""
    if "path" not in pin:
        fetch(REPOSITORY, f"{pin['file']}.json", pin["revision"])
        return fetch(REPOSITORY, pin["file"], pin["revision"]).path
    if _local_revision(Path(pin["path"])) != pin["revision"]:
        raise SynthError(f"The voice {pin['path']} has changed since this dataset was begun.")
    return Path(pin["path"])


class Piper(VocodedVoice):
    @property
    def _reads_letters(self) -> bool:
        """Such a voice knows neither capitals nor digits."""
        return self.pin.get("phoneme_type") == "text"

    def draw(self, utterances: Utterances) -> Columns:
        draws = utterances.draws
        led = draws.chance("led", 0 if self._reads_letters else LEAD_IN_SHARE)
        choices = LEAD_INS if self.pin["language"] == "en" else OTHER_LEAD_INS
        lead_ins = [
            choices[i] if is_led else None
            for i, is_led in zip(draws.integers("lead_in", len(choices)), led, strict=True)
        ]
        return draw_speakers(self.pin, utterances.speakers) | {
            "noise_scale": draws.uniform("noise_scale", 0.4, 1.0),
            "duration_noise": draws.uniform("duration_noise", 0.4, 1.0),
            "lead_in": lead_ins,
            "overlap_s": draws.uniform("overlap_s", 0.01, 0.05),
        }

    def encode(self, request: Request, device: str) -> Encoded:
        (voice, _), (text, delivery, draws) = self.once("model", device, self._load), request
        text = text.lower() if self._reads_letters else text
        before, phonemes = _phonemes(voice, delivery["lead_in"] or ""), _phonemes(voice, text)[:-1]
        ids, rate = voice.phonemes_to_ids(before + phonemes), voice.config.sample_rate
        scales = [
            delivery["noise_scale"],
            voice.config.length_scale / delivery["tempo"],
            delivery["duration_noise"],
        ]
        # The last two ids of the lead-in are the blank before the word, and the end mark.
        led = len(voice.phonemes_to_ids(before)) - 2 if before else 0
        inputs = {
            "lead_in": (np.arange(len(ids)) < led).astype(np.float32),
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
            "noise": draws.normal("noise", NOISE_POOL)[0].astype(np.float32),
        }
        if self.pin["speakers"] > 1:
            inputs["sid"] = np.array([delivery["speaker"]], np.int64)
        *outputs, frames = voice.session.run(None, inputs)

        def finish(wave: Array) -> Spoken:
            if before:
                lead_in = frames.ravel()[:led].sum()
                skipped = max(lead_in - REACH, 0)
                share = (lead_in - skipped) / (frames.sum() - skipped)
                wave = wave[max(0, round(share * len(wave) - delivery["overlap_s"] * rate)) :]
                wave = wave * np.minimum(np.arange(len(wave), dtype=np.float32) / (FADE_IN_S * rate), 1) ** 2
            return Spoken(wave, rate, "".join(phonemes))

        return Encoded(outputs, finish)

    def decode(self, inputs: Sequence[Sequence[Array]], device: str) -> list[Array]:
        """Where there is no separate vocoder, the graph has made the wave already."""
        _, vocoder = self.once("model", device, self._load)
        return vocoder.decode(inputs) if vocoder else [outputs[0].ravel() for outputs in inputs]

    def _load(self, device: str) -> tuple[Any, HifiGan | None]:
        file = _model_file(self.pin)
        if device == "cpu":
            return _kept_voice(file, self.is_fast, self.pin["revision"])
        return _voice(file, self.is_fast, device)


@lru_cache(KEPT_VOICES)
def _kept_voice(file: Path, is_fast: bool, _revision: str) -> tuple[Any, HifiGan | None]:
    return _voice(file, is_fast, "cpu")


def _voice(file: Path, is_fast: bool, device: str) -> tuple[Any, HifiGan | None]:
    import onnx
    from piper import PiperConfig, PiperVoice

    try:
        model = onnx.load(file, load_external_data=False)
        take_noise_as_input(model.graph)
        skip_lead_in(model.graph)
        vocoder = None
        if is_fast and is_hifigan(nodes := nodes_after(model.graph, LATENTS)):
            vocoder = HifiGan(model.graph, nodes, device)
            inputs = [value.name for value in model.graph.input]
            model = subgraph(model, inputs, [*vocoder.inputs, FRAMES])
        session = onnx_session(model, "cpu" if vocoder else device)
        config = PiperConfig.from_dict(json.loads(Path(f"{file}.json").read_text(encoding="utf-8-sig")))
    except Exception as error:
        raise SynthError(f"{file} is not a usable Piper voice: {error}") from error
    return PiperVoice(session, config), vocoder


def _phonemes(voice: Any, text: str) -> list[str]:
    return [phoneme for sentence in voice.phonemize(text) for phoneme in (*sentence, " ")] if text else []
