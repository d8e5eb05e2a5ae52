"""`synth mine`: the recipe that collects what a keyword model wrongly fires on."""

import shlex
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt

from synth.data.storage import Location
from synth.engine.generator import Amount
from synth.engine.options import ONE_OR_MANY, LocalPath, Role
from synth.engine.recipe import Preset, Recipe
from synth.errors import SynthError
from synth.models.speech_options import NO_RECOGNISER, RecogniserName, VoiceOptions, recogniser_for
from synth.spotting.detector import KeywordDetector
from synth.spotting.scanning import ModelFile

SENTENCES, MOST_CLIPS, MIN_SCORE = 300, 500, 0.1
MinScore = Annotated[float, Field(gt=0, le=1)]


class Mine(VoiceOptions, Preset):
    """Hard-negative mining: collect a keyword model's false alarms and similar words as `_unknown_` clips."""

    name = "mine"

    model: Annotated[ModelFile, Role.POSITIONAL]
    """The folder that `synth spotter` wrote, or one of its ONNX files."""
    recordings: Annotated[list[LocalPath], ONE_OR_MANY] = []
    """Speech, radio or other audio to run the model on. Keep separate recordings for testing with `synth
    stream`."""
    sentences: NonNegativeInt | None = None
    """The number of word sequences to synthesise and run the model on. By default 300, or 0 with
    --recordings."""
    count: Amount = MOST_CLIPS
    """The maximum number of clips to collect, highest scores first."""
    min_score: MinScore = MIN_SCORE
    """The minimum keyword score for a clip to be collected. Near misses are useful negatives too."""
    neighbours: NonNegativeInt = 100
    """The number of extra clips to synthesise from the words in the false alarms, with one or two phonemes
    changed."""
    recogniser: RecogniserName = None
    """The CTC speech recogniser that removes clips in which the keyword really is said. By default
    wav2vec2-base-960h, for English. `none` skips this check."""

    def recipe(self) -> Recipe:
        detector = KeywordDetector.open(self.model)
        language = (
            self.language if "language" in self.model_fields_set else detector.language or self.language
        )
        about = {"words": detector.keywords, "spellings": detector.spellings, "language": language}
        voices = self.model_dump(mode="json", include=set(VoiceOptions.model_fields), exclude_defaults=True)
        check = {"check": False} if self.recogniser == NO_RECOGNISER else {"recogniser": self.recogniser}
        speech = {"stage": "decoys"} | voices | about | check
        sentences = SENTENCES * (not self.recordings) if self.sentences is None else self.sentences
        if not sentences and not self.recordings:
            raise SynthError("There is nothing to listen to. Give --recordings, --sentences or both.")
        guard = {"recogniser": recogniser_for(self.recogniser, language)} if self.recordings else {}
        heard: dict[str, Any] = {
            "real": [*map(str, self.recordings)],
            "synthetic": ["sentences"] * bool(sentences),
        }
        limits: dict[str, Any] = {"count": self.count, "min_score": self.min_score}
        steps: list[dict[str, Any]] = [{"name": "sentences", "count": sentences} | speech] * bool(sentences)
        steps += [
            {"name": "heard", "stage": "mix"} | heard,
            {"stage": "false-alarms", "model": str(self.model)} | limits,
            {"name": "alarms", "stage": "not-keyword"} | about | guard,
        ]
        if self.neighbours:
            steps += [
                {"name": "neighbours", "near": "alarms", "count": self.neighbours} | speech,
                {"stage": "mix", "synthetic": ["alarms", "neighbours"]},
            ]
        return Recipe(name=f"mine {' '.join(detector.keywords)}", stages=steps)

    def advice(self, out: Location) -> list[str]:
        words = shlex.join(KeywordDetector.open(self.model).keywords)
        return [
            f"synth kws {words} --negative-clips {shlex.quote(str(out))} --out DS  # with your other flags"
        ]
