"""Settling which voices speak, and how often."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, ValidationInfo

from synth.engine.generator import Prepared
from synth.engine.options import COMMAS, LocalPath, Options, Role, scope_of
from synth.errors import SynthError
from synth.models.pins import ModelName

from . import espeak, kokoro, kokoro_voices, neural, piper
from .engine import FoundVoices, Voice
from .words import Language

ENGINES: dict[str, type[Voice]] = {
    "piper": piper.Piper,
    "kokoro": kokoro.Kokoro,
    "espeak": espeak.Espeak,
    "transformers": neural.Neural,
}
SHARES = {"piper": 0.35, "kokoro": 0.5, "espeak": 0.15, "transformers": 0.5}


def _locate(name: str, info: ValidationInfo) -> str:
    is_file = name.lower().endswith(".onnx")
    return str(scope_of(info).locate(name)) if is_file else name


class VoiceSelection(Options):
    """The options that choose voices."""

    language: Language = "en"
    """The language of the words, as a code. It is never guessed."""
    engines: Annotated[list[Literal["piper", "kokoro", "espeak", "transformers"]] | None, COMMAS] = None
    """By default piper and, in English, kokoro and espeak, less one that cannot be had; and any whose
    voices you name."""
    voices: Annotated[list[Annotated[str, AfterValidator(_locate)]] | None, COMMAS, Role.PINNED] = None
    """Piper voices: hub names such as en_US-john-medium, or .onnx files with their .onnx.json beside them."""
    kokoro_voices: Annotated[LocalPath | None, Role.PINNED] = None
    """A folder of Kokoro voice files (*.bin), to use in place of the hub's."""
    tts_models: Annotated[list[ModelName] | None, COMMAS, Role.PINNED] = None
    """transformers text-to-speech models (VITS, MMS, SpeechT5) in this language: hub names or folders."""
    speaker_embeddings: Annotated[LocalPath | None, Role.PINNED] = None
    """For SpeechT5: a .npy file with one x-vector a row."""
    vocoder: Annotated[ModelName | None, Role.PINNED] = None
    """For SpeechT5: its HiFi-GAN. By default, microsoft/speecht5_hifigan."""

    def cast(self, phonemes: bool = False) -> Prepared:
        """Pin every voice that can be had. Only a default may be left out, and a note says so."""
        named = {"piper": self.voices, "kokoro": self.kokoro_voices, "transformers": self.tts_models}
        usual = ["piper", "kokoro", *["espeak"] * (not phonemes)] if self.language == "en" else ["piper"]
        engines = [
            *(self.engines or usual),
            *(engine for engine in named if named[engine] and not self.engines),
        ]
        if unused := [engine for engine in named if named[engine] and engine not in engines]:
            raise SynthError(f"Voices are given for {unused[0]}, but --engines leaves it out.")
        if deaf := [engine for engine in engines if phonemes and not ENGINES[engine].reads_phonemes]:
            raise SynthError(f"The engine {deaf[0]} cannot speak a string of phonemes. Give a spelling.")
        prepared, errors = Prepared({"voices": []}, notes=[f"Language: {self.language}"]), []
        for engine in (engine for engine in ENGINES if engine in engines):
            found: list[FoundVoices] = []
            for name, find in self._candidates(engine).items():
                try:
                    found.append(find())
                except SynthError as error:
                    if named.get(engine):
                        raise
                    errors.append(error)
                    prepared.notes.append(f"Going on without {name}. {error}")
            if self.engines and not found:
                raise errors[-1]
            for voice in found:
                share = SHARES[engine] * voice.share / sum(other.share for other in found)
                prepared.values["voices"].append({"engine": engine, "share": share, "pin": voice.pin})
                prepared.models += voice.models
        if not prepared.models:
            raise errors[0]
        return prepared

    def _candidates(self, engine: str) -> dict[str, Callable[[], FoundVoices]]:
        if engine == "piper":
            names = self.voices or piper.default_names(self.language)
            return {name: partial(piper.find, name, self.language) for name in names}
        if engine == "kokoro":
            return {"Kokoro": partial(kokoro_voices.find, self.kokoro_voices, self.language)}
        if engine == "transformers":
            if not self.tts_models:
                raise SynthError("Name the models of the transformers engine with --tts-models.")
            return {
                n: partial(neural.find, n, self.vocoder, self.speaker_embeddings) for n in self.tts_models
            }
        return {"eSpeak NG": partial(espeak.find, self.language)}
