"""Choosing the voices, and the share of the utterances that each speaks."""

from collections.abc import Callable
from functools import partial

from synth.engine.generator import Prepared
from synth.errors import SynthError
from synth.models.speech_options import VoiceOptions

from . import espeak, kokoro, kokoro_voices, neural, piper, piper_catalogue
from .engine import FoundVoices, Voice

ENGINES: dict[str, type[Voice]] = {
    "piper": piper.Piper,
    "kokoro": kokoro.Kokoro,
    "espeak": espeak.Espeak,
    "transformers": neural.Neural,
}
SHARES = {"piper": 0.35, "kokoro": 0.5, "espeak": 0.15, "transformers": 0.5}


class VoiceSelection(VoiceOptions):
    """Finds and pins the voices that the options name."""

    def find_voices(self, phonemes: bool = False) -> Prepared:
        """Pin every available voice. Only a default may be left out, and a note says so."""
        named = {"piper": self.voices, "kokoro": self.kokoro_voices, "transformers": self.tts_models}
        usual = ["piper", "kokoro", *["espeak"] * (not phonemes)] if self.language == "en" else ["piper"]
        engines = [
            *(self.engines or usual),
            *(engine for engine in named if named[engine] and not self.engines),
        ]
        if unused := [engine for engine in named if named[engine] and engine not in engines]:
            raise SynthError(f"Voices are given for {unused[0]}, but --engines leaves it out.")
        if text_only := [engine for engine in engines if phonemes and not ENGINES[engine].reads_phonemes]:
            raise SynthError(f"The engine {text_only[0]} cannot speak a string of phonemes. Give a spelling.")
        prepared, errors = Prepared({"voices": []}, notes=[f"Language: {self.language}"]), []
        for engine in (engine for engine in ENGINES if engine in engines):
            found: list[FoundVoices] = []
            try:
                candidates = self._candidates(engine)
            except SynthError as error:
                candidates = {}
                errors.append(error)
                prepared.notes.append(f"Going on without {engine}. {error}")
            for name, find in candidates.items():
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
                if phonemes and "phoneme_type" in voice.pin:
                    raise SynthError(f"The voice {voice.pin['name']} cannot speak IPA. Give a spelling.")
                share = SHARES[engine] * voice.share / sum(other.share for other in found)
                prepared.values["voices"].append({"engine": engine, "share": share, "pin": voice.pin})
                prepared.models += voice.models
                prepared.notes += voice.notes
        if not prepared.models:
            raise errors[0]
        return prepared

    def _candidates(self, engine: str) -> dict[str, Callable[[], FoundVoices]]:
        if engine == "piper":
            names = self.voices or piper_catalogue.default_names(self.language)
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
