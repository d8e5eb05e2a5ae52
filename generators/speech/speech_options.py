"""The options that say how keywords are spoken and checked."""

from typing import Annotated

from pydantic import AfterValidator, Field

from synth.engine.options import COMMAS, ONE_OR_MANY, Role
from synth.models.pins import ModelName
from synth.models.recogniser import DEFAULT_MODEL
from synth.models.whisper_recogniser import DEFAULT_WHISPER

from .spellings import ways_to_say
from .voice_selection import VoiceSelection
from .words import MAX_WORDS, tidy_text

Phrase = Annotated[str, AfterValidator(tidy_text)]


class SpeechOptions(VoiceSelection):
    spellings: Annotated[list[str], ONE_OR_MANY, Field(max_length=MAX_WORDS)] = []
    """Pronunciations to use instead of a keyword's own spelling: `KEYWORD=SPELLING` or `KEYWORD=/IPA/`."""
    negatives: Annotated[list[Phrase], COMMAS, Field(max_length=MAX_WORDS)] = []
    """Extra words and phrases to synthesise for `_unknown_`."""
    check: bool = True
    """Check each utterance with a speech recogniser, and reject it if it does not match its text."""
    recogniser: Annotated[ModelName | None, Role.PINNED] = None
    """The CTC or Whisper model for that check. By default wav2vec2-base-960h for English, and whisper-base
    for other languages."""

    def ways_to_say(self, words: list[str]) -> dict[str, list[str]]:
        return ways_to_say(words, self.spellings, self.language)

    def recogniser_name(self) -> str | None:
        usual = DEFAULT_MODEL if self.language == "en" else DEFAULT_WHISPER
        return self.recogniser or usual if self.check else None
