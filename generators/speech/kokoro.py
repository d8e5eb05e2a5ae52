"""Kokoro, speaking in new voices made from its own, with accents."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from synth.data.columns import Array, Columns
from synth.errors import SynthError
from synth.models.hub import fetch

from . import kokoro_voices
from .accents import ACCENTS, MOST_CHANGES
from .engine import Encoded, Request, Spoken, Utterances, VocodedVoice
from .kokoro_network import RATE, SAMPLES_A_FRAME, KokoroNetwork
from .kokoro_voices import MODEL, REPOSITORY, TOKENIZER
from .phonemes import ipa
from .vocoder.istftnet import Frames

MAX_TOKENS, SENTENCE_TOKENS = 510, 30
"""A text of a sentence's length needs no carrier."""
FOREIGN_WEIGHT = 0.5
"""Voices made for other languages, whose names do not start with a or b, lend an accent to English."""
SCATTER, CHANGE_SHARE, HARD_T_SHARE, UNEVENNESS = 0.5, 0.7, 0.45, 0.2
PLAINLY = {"accent": "en-us"}
CARRIERS = ("The word is.", "Now say this.", "That's it.")
SAMPLE_SENTENCE, SAMPLE_MARGIN = "She took both of my new books away.", 8
PAUSE, LOUD, MARGINS = 10, 7, (3, 2)
"""The frames of pause after a carrier; how far below its peak a word still sounds; frames around it."""
WITHOUT_CLICKS = slice(SAMPLES_A_FRAME, -SAMPLES_A_FRAME // 2)
"""The ends of a word that was decoded alone click."""
LEAD_IN_SPEED, ENDING_SPEED = 1.12, 3.0
"""Kokoro fills long pauses with vowels, so the pauses at a text's ends keep these speeds at any tempo."""
SPELLING = {
    "all": {"aɪ": "I", "aʊ": "W", "eɪ": "A", "ɔɪ": "Y", "dʒ": "ʤ", "tʃ": "ʧ", "r": "ɹ", "ɚ": "əɹ", "ɐ": "ə"},
    "en-us": {"oʊ": "O", "ɜːɹ": "ɜɹ", "ɜː": "ɜɹ", "ɪə": "iə", "ː": "", "o": "ɔ", "ɾ": "T", "ʔ": "t"},
    "en": {"əʊ": "Q", "eə": "ɛː", "iə": "ɪə"},
}
"""eSpeak's IPA in the symbols that Kokoro was trained on."""


_moments: dict[tuple[str, bool, str, bytes], Any] = {}
"""By revision, vocoder, device and style. The stages of a recipe share their speakers."""
MOST_KEPT = 512


class Kokoro(VocodedVoice):
    @cached_property
    def _styles(self) -> dict[str, Array]:
        found = kokoro_voices.styles(self.pin)
        return {name: by_length[: SENTENCE_TOKENS + 1][-1] for name, by_length in found.items()}

    def draw(self, utterances: Utterances) -> Columns:
        """A blend of two voices, scattered as all the voices are. Replay finds the style in the row."""
        names, styles = list(self._styles), np.stack([*self._styles.values()]).astype(np.float64)
        weights = np.array([1.0 if name[0] in "ab" else FOREIGN_WEIGHT for name in names])
        weights /= weights.sum()
        speakers, draws = utterances.speakers, utterances.draws
        pairs, blends = speakers.choice("voices", weights, 2), speakers.uniform("blend", -0.2, 0.5)
        shares = SCATTER * speakers.normal("scatter", len(names)) * np.sqrt(weights)
        scatter = (shares[..., None] * (styles - weights @ styles)).sum(1)
        first, second = styles[pairs.T]
        accents = draws.choice("accent", [ACCENTS[accent].share for accent in utterances.accents])
        return {
            "voice": [f"kokoro:{names[one]}+{names[other]}" for one, other in pairs],
            "blend": blends,
            "style": np.float32(first + blends[:, None] * (second - first) + scatter).tolist(),
            "accent": [utterances.accents[accent] for accent in accents],
            "changes": draws.chance("changes", CHANGE_SHARE, MOST_CHANGES).tolist(),
            "hard_t": draws.chance("hard_t", HARD_T_SHARE).tolist(),
            "carrier": [
                CARRIERS[carrier] if len(ipa(text, "en-us")) < SENTENCE_TOKENS else None
                for carrier, text in zip(
                    draws.integers("carrier", len(CARRIERS)), utterances.texts, strict=True
                )
            ],
        }

    def encode(self, request: Request, device: str) -> Encoded:
        """The inputs are the frames, and whether they are a word that was cut out of a sentence."""
        network, (text, delivery, draws) = self.once("model", device, self._load), request
        style = np.array([delivery["style"]], np.float32)
        phonemes = self._phonemes(text, delivery)
        if len(phonemes) > MAX_TOKENS:
            raise SynthError(f"'{text[:30]}...' is over Kokoro's limit of {MAX_TOKENS} phonemes.")
        if not delivery.get("carrier"):
            speeds = np.full(len(phonemes) + 2, delivery["tempo"], np.float32)
            speeds[0], speeds[-2:] = LEAD_IN_SPEED, ENDING_SPEED
            features, contours, _ = self._frames(network, phonemes, style, speeds)
            return Encoded(
                (Frames(features, contours, style), False), lambda wave: Spoken(wave, RATE, phonemes)
            )
        carrier, phonemes = f"{self._phonemes(delivery['carrier'])} ", phonemes.strip()
        uneven = delivery["tempo"] * np.exp(UNEVENNESS * draws.normal("stretch", len(phonemes) - 1)[0])
        speeds = np.concatenate([np.ones(len(carrier) + 1), uneven, [1, 1]])
        stop = len(carrier) - 1
        features, contours, starts = self._frames(network, carrier + phonemes, style, speeds, stop)
        word = _word_frames(contours[1, :, 0], starts[stop], starts[stop + 2], starts[-3])
        frames = Frames(features[..., word], contours[:, word], style)
        return Encoded((frames, True), lambda wave: Spoken(wave[WITHOUT_CLICKS], RATE, phonemes))

    def decode(self, inputs: Sequence[tuple[Frames, bool]], device: str) -> list[Array]:
        network = self.once("model", device, self._load)
        words = [
            replace(frames, moments=self._moments(network, frames.style, device))
            for frames, is_word in inputs
            if is_word
        ]
        sentences = [frames for frames, is_word in inputs if not is_word]
        decoded = [iter(network.decoder.decode(batch) if batch else []) for batch in (sentences, words)]
        return [next(decoded[is_word])[0] for _, is_word in inputs]

    def _frames(
        self,
        network: KokoroNetwork,
        phonemes: str,
        style: Array,
        speeds: Array | int = 1,
        pause: int | None = None,
    ) -> tuple[Array, Array, Array]:
        """Each frame's features and contours, and the frame at which each token starts."""
        prosody, text, durations = network.read([0, *map(self._vocabulary.__getitem__, phonemes), 0], style)
        lengths = np.rint(durations / speeds).clip(1).astype(np.int64)
        if pause is not None:
            lengths[pause] = max(lengths[pause], PAUSE)
        contours = network.contours(prosody.repeat(lengths, -1), style)
        return text.repeat(lengths, -1), contours, np.r_[0, np.cumsum(lengths)]

    def _moments(self, network: KokoroNetwork, style: Array, device: str) -> Any:
        key = (self.pin["revision"], self.is_fast, device, style.tobytes())
        if (moments := _moments.get(key)) is None:
            features, contours, _ = self._frames(network, self._phonemes(SAMPLE_SENTENCE), style)
            spoken = slice(SAMPLE_MARGIN, -SAMPLE_MARGIN)
            moments = network.decoder.decode([Frames(features[..., spoken], contours[:, spoken], style)])[0][
                1
            ]
            if len(_moments) >= MOST_KEPT:
                _moments.clear()
            _moments[key] = moments
        return moments

    def _phonemes(self, text: str, delivery: Mapping[str, Any] = PLAINLY) -> str:
        accent = ACCENTS[delivery["accent"]]
        phonemes = accent.phonemes(text, delivery.get("changes") or [], bool(delivery.get("hard_t")))
        for theirs, ours in (SPELLING["all"] | SPELLING[accent.base]).items():
            if not accent.changes or theirs not in ("o", "ː"):
                phonemes = phonemes.replace(theirs, ours)
        return "".join(symbol for symbol in phonemes if symbol in self._vocabulary)

    @cached_property
    def _vocabulary(self) -> dict[str, int]:
        tokenizer = json.loads(fetch(REPOSITORY, TOKENIZER, self.pin["revision"]).path.read_bytes())
        return dict(tokenizer["model"]["vocab"])

    def _load(self, device: str) -> KokoroNetwork:
        return KokoroNetwork(fetch(REPOSITORY, MODEL, self.pin["revision"]).path, device, self.is_fast)


def _word_frames(loudness: Array, pause: int, start: int, end: int) -> Array:
    """The frames in which the word sounds, between the quietest before and after it.

    Sound runs two or three frames ahead of its tokens.
    """
    end = max(end - 3, start)
    first, last = pause + loudness[pause:start].argmin(), end + loudness[end:].argmin()
    loud = first + np.flatnonzero(loudness[first : last + 1] > loudness[start - 2 : end + 1].max() - LOUD)
    return np.arange(loud[0] - MARGINS[0], loud[-1] + 1 + MARGINS[1]).clip(first, last)
