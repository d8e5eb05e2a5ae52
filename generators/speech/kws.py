"""`synth kws`: the recipe that turns typed words into a keyword data set."""

import math
import shlex
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt

from synth.data.columns import equals
from synth.data.labels import UNKNOWN
from synth.data.storage import Location
from synth.engine.generator import Amount
from synth.engine.options import ONE_OR_MANY, DatasetPath, LocalPath, Role, open_dataset
from synth.engine.recipe import Preset, Recipe
from synth.errors import SynthError
from synth.models.speech_options import RecogniserName, VoiceOptions

from ..audio.stage import default_effects
from .background import guard_for
from .phonemes import usual_seconds
from .speech_options import SpeechOptions
from .words import Words

RATE = 16_000
SPEECH_SHARE = 0.8
"""Of a clip: the rest is room for the slowest tempo that augmentation draws."""
REAL_SHARE, REAL_VIEWS = 0.4, 100
"""The most clips that are augmented from real recordings: as a share of a class, and for each recording."""
NEGATIVE_SHARE = 0.4
"""Of `_unknown_`: the most that is made from the user's negative clips."""
TELEPHONE = {"name": "Telephone", "p": 0.15}
UNKNOWN_VARIETY = 2
"""`_unknown_` has every other word to cover, so it gets this many times a keyword's utterances, or half
of all the keywords' if that is more."""
GENTLER: dict[str, dict[str, float]] = {
    "VoiceChange": {"p": 0.6},
    "Speed": {"p": 0.7, "min_rate": 0.87, "max_rate": 1.13},
    "Dynamics": {"p": 0.3},
    "Prevoicing": {"p": 0},
    "Reverb": {"p": 0.2},
    "SpecAugment": {"p": 0.5},
}
"""Changes to the default chain for real recordings, which have a room and a manner of their own."""
VIEWS, WAKE_WORD_VIEWS, TALK_VIEWS = 20, 10, 4
SENTENCES_AT_ONCE, MUSIC_SHARE = 16, 1 / 8
LEAD_IN = {"name": "LeadIn", "p": 0.08, "source": "talk"}
OVER_TALK = {
    "name": "BackgroundNoise",
    "p": 0.08,
    "source": "talk-and-music",
    "min_snr_db": 8,
    "max_snr_db": 25,
}
Steps = list[dict[str, Any]]


class Kws(SpeechOptions, Preset):
    """Turn typed words into a balanced 16 kHz keyword data set."""

    name = "kws"

    words: Annotated[Words, Role.POSITIONAL]
    """The keywords. Put a phrase in quotes."""
    per_word: Amount = 3200
    """Training clips in each class: each word, `_unknown_` and `_silence_`."""
    views: PositiveInt | None = None
    """The number of augmented clips made from each synthesised utterance. By default 20, or 10 for a single
    keyword. A lower number gives more distinct utterances, and takes longer."""
    sentences: NonNegativeInt | None = None
    """The number of synthesised sentences to add to `_unknown_` as continuous speech, along with some music.
    They are cached for later runs. By default half of --per-word for a single keyword, and none for
    several."""
    duration: float | None = Field(None, ge=0.5, le=30)
    """The clips' length in seconds. By default one second, or more if a keyword needs it."""
    truncated: float = Field(0, ge=0, le=1)
    """The share of clips to cut off in mid-word. Use it if your real recordings are often cut off."""
    noise: LocalPath | None = None
    """Recordings of background noise. By default, coloured noise, hum and babble are generated."""
    rooms: LocalPath | None = None
    """Room impulse responses for reverberation. By default, rooms are simulated."""
    real: LocalPath | None = None
    """Real recordings, a folder for each word, to augment and mix in."""
    negative_clips: Annotated[list[LocalPath], ONE_OR_MANY] = []
    """Short clips with no keyword, such as those from `synth mine`. They are augmented and added to
    `_unknown_`."""
    background: Annotated[list[DatasetPath], ONE_OR_MANY] = []
    """Long recordings of speech, radio or music. They are cut into extra `_unknown_` clips, which `synth
    spotter` trains on and uses to set its threshold."""
    guard: RecogniserName = None
    """The CTC speech recogniser that checks --background for keywords. By default wav2vec2-base-960h, which
    is English only. `none` skips the check."""
    test: LocalPath | None = None
    """Real recordings to measure accuracy on. By default, some speakers of --real are held out."""
    hold_out: float = Field(0.25, ge=0, lt=1)
    """The share of --real to hold out when there is no test set. 0 trains on all, and measures nothing."""

    def recipe(self) -> Recipe:
        (real, mix), negatives = self._real(), self._negatives()
        background, (talk, talk_clips) = self._background(), self._talk()
        steps = [*real, *negatives, *background, *talk, *self._synthetic(bool(talk))]
        generated = ["clips", *mix.pop("synthetic", []), *(step["name"] for step in negatives[-1:])]
        steps += [{"stage": "mix", "synthetic": generated} | mix] if mix or negatives else []
        steps += [{"stage": "balance", "per_class": self.per_word}] if self.real or negatives else []
        words = steps[-1].get("name", steps[-1]["stage"])
        steps += [{"stage": "validate", "worth": False}] if self.test or (self.real and self.hold_out) else []
        if running := ["talk-clips"] * bool(talk) + ["background"] * bool(background):
            sides = {"real": words, "synthetic": running} if mix else {"synthetic": [words, *running]}
            steps += [*talk_clips, {"name": "with-background", "stage": "mix"} | sides]  # after balancing
        return Recipe(name=f"kws {' '.join(sorted(self.words))}", stages=steps)

    @property
    def _views(self) -> int:
        return self.views or (VIEWS if len(self.words) > 1 else WAKE_WORD_VIEWS)

    def _seconds(self) -> float:
        spoken = (text for texts in self.ways_to_say(self.words).values() for text in texts)
        longest = max(usual_seconds(text, self.language) for text in spoken)
        return self.duration or max(1, math.ceil(2 * 1.1 * longest / SPEECH_SHARE) / 2)

    def _augment(self, name: str, source: str, **options: Any) -> dict[str, Any]:
        sounds = {key: str(path) for key, path in (("noise", self.noise), ("rooms", self.rooms)) if path}
        clips: dict[str, Any] = {"per_class": self.per_word, "duration": self._seconds(), "sample_rate": RATE}
        truncate = [{"name": "Truncate", "p": self.truncated}] if self.truncated else []
        if more := [TELEPHONE] * (len(self.words) > 1) + truncate:
            clips["more_effects"] = more
        return {"name": name, "stage": "audio", "from": source} | clips | options | sounds

    def _talk(self) -> tuple[Steps, Steps]:
        """The stages that make sentences and music, and the one that cuts clips from them."""
        usual = self.per_word // (2 * SENTENCES_AT_ONCE) * SENTENCES_AT_ONCE * (len(self.words) == 1)
        if not (count := usual if self.sentences is None else self.sentences):
            return [], []
        voices = self.model_dump(mode="json", include=set(VoiceOptions.model_fields), exclude_defaults=True)
        effects = [effect for effect in _effects({}) if effect["name"] not in ("Shift", "Prevoicing")]
        clips = {
            "per_class": None,
            "views": TALK_VIEWS,
            "random_crop": True,
            "effects": effects,
            "more_effects": None,
        }
        return [
            {"stage": "sentences", "count": count, "shared": True} | voices,
            {"name": "talk", "stage": "not-keyword", "spellings": self.spellings} | self._keywords(),
            {"stage": "music", "count": math.ceil(MUSIC_SHARE * count), "label": UNKNOWN},
            {"name": "talk-and-music", "stage": "mix", "synthetic": ["talk", "music"]},
        ], [_without_none(self._augment("talk-clips", "talk-and-music") | clips)]

    def _synthetic(self, has_talk: bool) -> Steps:
        views, context = self._views, {"effects": _effects_in_context()} if has_talk else {}
        variety = max(UNKNOWN_VARIETY, len(self.words) // 2)
        utterances, few_views = math.ceil(self.per_word / views), math.ceil(views / variety)
        speech = {
            "words": self.words,
            "unknown": True,
            "unknown_times": variety,
            "per_class": utterances,
        }
        speech |= {"max_duration": round(SPEECH_SHARE * self._seconds(), 3)}
        speech |= self.model_dump(mode="json", include=set(SpeechOptions.model_fields), exclude_defaults=True)
        return [
            {"name": "speech", "stage": "tts"} | speech,
            {"stage": "silence", "count": utterances},
            {"name": "clean", "stage": "mix", "synthetic": ["speech", "silence"]},
            self._augment(
                "clips", "clean", views=views, label_views={UNKNOWN: few_views}, paired=True, **context
            ),
        ]

    def _negatives(self) -> Steps:
        clips = sum(len(open_dataset(path)) for path in self.negative_clips)
        if not (amount := min(clips * self._views, int(NEGATIVE_SHARE * self.per_word))):
            return []
        return [
            {"name": "given", "stage": "mix", "real": [*map(str, self.negative_clips)]},
            {"name": "negatives", "stage": "keywords", "all_unknown": True} | self._keywords(),
            self._augment("negative-clips", "negatives", per_class=amount),
        ]

    def _background(self) -> Steps:
        if not self.background:
            if self.guard:
                raise SynthError("--guard checks the recordings of --background, and none is given.")
            return []
        guard = {"guard": guard_for(self.guard, self.language), "spellings": self.spellings}
        return [
            {"name": "long-recordings", "stage": "mix", "real": [*map(str, self.background)]},
            {"stage": "background", "duration": self._seconds()} | self._keywords() | guard,
        ]

    def _keywords(self) -> dict[str, Any]:
        return {"words": self.words, "language": self.language}

    def _real(self) -> tuple[Steps, dict[str, Any]]:
        """The stages for real recordings, which go first so that a mistake in them shows at once."""
        steps: Steps = []
        mix: dict[str, Any] = {}
        for name, path in (("test", self.test), ("real", self.real)):
            if path:
                steps.append({"name": name, "stage": "keywords", "from": str(path)} | self._keywords())
                mix[name] = name
        if self.real:
            if self.hold_out and not self.test and not self._has_test_rows(self.real):
                steps.append({"stage": "split", "test": self.hold_out})
                mix["real"] = "split"
            steps.append({"name": "recordings", "stage": "mix"} | mix)
            views = REAL_VIEWS * len(open_dataset(self.real)) / len(self.words)
            share = math.ceil(min(REAL_SHARE * self.per_word, views))
            steps.append(
                self._augment("real-clips", "recordings", per_class=share, effects=_effects(GENTLER))
            )
            mix = {"real": "recordings", "synthetic": ["real-clips"]}
        return steps, mix

    @staticmethod
    def _has_test_rows(path: Path) -> bool:
        return bool(equals(open_dataset(path).table["split"], "test").any())

    def advice(self, out: Location) -> list[str]:
        place = shlex.quote(str(out))
        files = shlex.quote(f"{out}-files")
        rate = f" --sample-rate {RATE}" if self.real or self.test else ""
        advice = {
            f"synth export {place} --format folder{rate} --out {files}": "WAV files to train on",
            f"synth trace {place} ID": "where a clip came from",
        }
        if not (self.real or self.test):
            advice[f"synth validate {place} --test RECORDINGS"] = "accuracy on real speakers"
        return [f"{command:<{max(map(len, advice))}}  # {why}" for command, why in advice.items()]


def _effects(changes: dict[str, dict[str, float]]) -> Steps:
    usual = {type(effect).__name__: effect.model_dump(exclude_unset=True) for effect in default_effects()}
    return [{"name": name} | options | changes.get(name, {}) for name, options in usual.items()]


def _effects_in_context() -> Steps:
    """The default chain, in which some words end a sentence and some lie over talk or music."""
    added = {"Prevoicing": LEAD_IN, "Gain": OVER_TALK}
    return [each for effect in _effects({}) for each in filter(None, (added.get(effect["name"]), effect))]


def _without_none(step: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in step.items() if value is not None}
