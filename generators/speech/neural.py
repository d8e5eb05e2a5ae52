"""Text-to-speech models of the transformers library: VITS, MMS, SpeechT5 and the like."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from synth.data.columns import Columns
from synth.data.digest import file_sha256
from synth.data.record import Model
from synth.engine.draws import Draws
from synth.errors import SynthError
from synth.models.pins import pinned
from synth.models.pretrained import Pretrained

from .engine import FoundVoices, Pin, Spoken, Utterances, Voice, draw_speakers
from .voice_licences import restriction

VOCODER = "microsoft/speecht5_hifigan"


def find(name: str, vocoder: str | None, speakers: Path | None) -> FoundVoices:
    pretrained = Pretrained.find(name)
    config = json.loads((pretrained.folder / "config.json").read_bytes())
    pin: Pin = {"name": Path(pretrained.model.name).name, "model": pretrained.model.model_dump()}
    pin |= {"speakers": config.get("num_speakers", 1)}
    notes = [f"The voice {name} {caveat}."] if (caveat := restriction(pretrained.model.licence)) else []
    if config.get("model_type") != "speecht5":
        return FoundVoices(pin, [pretrained.model], notes=notes)
    if speakers is None:
        raise SynthError(f"{name} needs --speaker-embeddings: a .npy file with one x-vector a row.")
    try:
        vectors = np.load(speakers, allow_pickle=False).reshape(-1, config["speaker_embedding_dim"])
    except (OSError, ValueError) as error:
        raise SynthError(
            f"{speakers} does not hold rows of {config['speaker_embedding_dim']} numbers."
        ) from error
    found = Pretrained.find(vocoder or VOCODER)
    voices = Model(name=f"{len(vectors)} speaker embeddings", revision=file_sha256(speakers))
    pin |= {"vocoder": found.model.model_dump(), "speakers": len(vectors), "embeddings": vectors.tolist()}
    return FoundVoices(pin, [pretrained.model, found.model, voices], notes=notes)


class Neural(Voice):
    reads_phonemes = False

    def draw(self, utterances: Utterances) -> Columns:
        return draw_speakers(self.pin, utterances.speakers)

    def speak(self, text: str, delivery: dict[str, Any], draws: Draws, device: str) -> Spoken:
        import torch

        from .host_noise import host_noise

        network, processor, vocoder = self.once("model", device, self._load)
        with host_noise(int(draws.keys[0])), torch.inference_mode():
            inputs = processor(text=text, return_tensors="pt").to(device)
            if not inputs["input_ids"].numel():
                return Spoken(np.zeros(0, np.float32), 16_000, "")
            if vocoder is not None:
                speaker = torch.tensor([self.pin["embeddings"][delivery["speaker"]]], device=device)
                wave = network.generate_speech(inputs["input_ids"], speaker, vocoder=vocoder)
            elif network.can_generate():
                wave = network.generate(**inputs)
            elif network.config.model_type == "vits":
                speaker_id = delivery["speaker"] if self.pin["speakers"] > 1 else None
                wave = network(**inputs, speaker_id=speaker_id, speaking_rate=delivery["tempo"]).waveform
            else:
                wave = network(**inputs).waveform
        configs = (vocoder and vocoder.config, network.config, getattr(network, "generation_config", None))
        rates = (getattr(config, key, None) for config in configs for key in ("sampling_rate", "sample_rate"))
        return Spoken(wave.float().cpu().numpy().ravel(), next(filter(None, rates)), "")

    def _load(self, device: str) -> tuple[Any, Any, Any]:
        pretrained, vocoder = pinned(self.pin["model"], Pretrained), None
        if "vocoder" in self.pin:
            vocoder = pinned(self.pin["vocoder"], Pretrained).network(device, "SpeechT5HifiGan", exact=True)[
                0
            ]
        kind = "AutoModelForTextToWaveform" if vocoder is None else "AutoModelForTextToSpectrogram"
        return pretrained.network(device, kind, exact=True)[0], pretrained.processor("AutoProcessor"), vocoder
