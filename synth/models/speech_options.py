"""The options that choose a language, text-to-speech voices and a speech recogniser."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationInfo

from synth.engine.options import COMMAS, LocalPath, Options, Role, scope_of
from synth.errors import SynthError
from synth.models.pins import ModelName
from synth.models.recogniser import DEFAULT_MODEL

NO_RECOGNISER = "none"
RecogniserName = ModelName | None
Language = Annotated[str, Field(pattern=r"^[A-Za-z]{2,3}$"), AfterValidator(str.lower)]


def _locate(name: str, info: ValidationInfo) -> str:
    is_file = name.lower().endswith(".onnx")
    return str(scope_of(info).locate(name)) if is_file else name


class VoiceOptions(Options):
    """The options that choose voices."""

    language: Language = "en"
    """The language of the words, as a code such as en or de. It is not detected automatically."""
    engines: Annotated[list[Literal["piper", "kokoro", "espeak", "transformers"]] | None, COMMAS] = None
    """The text-to-speech engines. By default piper, plus kokoro and espeak for English, plus any engine whose
    voices you name. A default engine that is not available is skipped."""
    voices: Annotated[list[Annotated[str, AfterValidator(_locate)]] | None, COMMAS, Role.PINNED] = None
    """Piper voices: hub names such as en_US-john-medium, or .onnx files with their .onnx.json beside them."""
    kokoro_voices: Annotated[LocalPath | None, Role.PINNED] = None
    """A folder of Kokoro voice files (*.bin), to use in place of the hub's."""
    tts_models: Annotated[list[ModelName] | None, COMMAS, Role.PINNED] = None
    """transformers text-to-speech models (VITS, MMS, SpeechT5) in this language: hub names or folders."""
    speaker_embeddings: Annotated[LocalPath | None, Role.PINNED] = None
    """For SpeechT5: a .npy file with one speaker embedding (x-vector) per row."""
    vocoder: Annotated[ModelName | None, Role.PINNED] = None
    """For SpeechT5: its HiFi-GAN. By default, microsoft/speecht5_hifigan."""


def recogniser_for(
    name: str | None, language: str, clips: str = "negatives", flag: str = "--recogniser"
) -> str:
    if not name and language != "en":
        raise SynthError(
            f"To keep the keyword out of the {clips} in '{language}', name a CTC speech recogniser with "
            f"{flag}. If you know that nobody says the keyword, give {flag} {NO_RECOGNISER}."
        )
    return name or DEFAULT_MODEL
