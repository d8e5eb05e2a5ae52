"""Speech recognition by a CTC model, which can score any text: an invented word too."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from synth.data.columns import Array
from synth.data.words import fold, plain
from synth.engine.executor import one_torch_thread
from synth.errors import SynthError
from synth.models.pretrained import Pretrained

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"
"""English only."""
RATE, GAP, VOCABULARY = 16_000, "|", "vocab.json"
INT16_MODELS = ("wav2vec2", "hubert")
"""Their code calls its layers, and never reads their weights."""
UNSPOKEN = "'\u200c\u200d"
MARGIN, STEP = RATE // 10, RATE // 8
"""Clips are padded to a few lengths, since the CPU's kernels are compiled for each."""
LOWEST_SCORE = -12.0
"""The lowest score for a text of one letter. It rises with the root of the length, as a long phrase would
otherwise hide a wrong word. About 2% of real people's words fall below it."""


class Hearing(Protocol):
    """What a recogniser made of one clip."""

    @property
    def transcript(self) -> str: ...

    def score(self, text: str) -> float:
        """Log-odds, a letter, of the text against the best transcript. 0 is a perfect match."""

    def doubt(self, text: str) -> float:
        """How well the text fits, as a share of the way from perfect (0) to doubtful (1)."""

    def can_spell(self, text: str) -> bool: ...


@dataclass(frozen=True)
class Heard:
    odds: Array
    """`[frames, symbols]`: log-odds against each frame's likeliest symbol."""
    symbols: dict[str, int]
    blank: int

    @property
    def transcript(self) -> str:
        letters = {number: symbol for symbol, number in self.symbols.items() if len(symbol) == 1}
        letters.pop(self.blank, None)
        best = self.odds.argmax(1)
        said = "".join(letters.get(number, "") for number in best[np.diff(best, prepend=-1) != 0])
        return " ".join(said.replace(GAP, " ").split())

    def score(self, text: str) -> float:
        return self._aligned(text, anywhere=False)

    def doubt(self, text: str) -> float:
        return self.score(text) * math.sqrt(len(letters_of(text))) / LOWEST_SCORE

    def score_within(self, text: str) -> float:
        """Like `score`, with any speech before and after the text."""
        return self._aligned(text, anywhere=True)

    def can_spell(self, text: str) -> bool:
        letters = [letter for letter in letters_of(text) if letter not in UNSPOKEN]
        return bool(letters) and all(letter in self.symbols for letter in letters)

    def _aligned(self, text: str, anywhere: bool) -> float:
        """Viterbi over the letters and the blanks between them. Gaps between words count as blanks."""
        letters = [self.symbols[letter] for letter in letters_of(text) if letter in self.symbols]
        states = np.full(2 * len(letters) + 1, self.blank)
        states[1::2] = letters
        odds = self.odds[:, states]
        odds[:, ::2] = self.odds[:, [self.blank, self.symbols.get(GAP, self.blank)]].max(1, keepdims=True)
        if anywhere:
            odds[:, [0, -1]] = 0
        no_skip = np.where(states[2:] == states[:-2], -np.inf, 0)
        best = np.where(np.arange(len(states)) == 0, 0, -np.inf)
        for frame in odds:
            reached = best.copy()
            reached[1:] = np.maximum(reached[1:], best[:-1])
            reached[2:] = np.maximum(reached[2:], best[:-2] + no_skip)
            best = reached + frame
        return float(max(best[-2:].max() / max(len(letters), 1), -100))


def letters_of(text: str) -> str:
    """With their marks, and the apostrophes inside words."""
    return plain(text).replace(" ", "")


def _folded(symbols: dict[str, int]) -> dict[str, int]:
    """Where several symbols fold to one, that which is written so already is used."""
    return {fold(symbol): symbols.get(fold(symbol), number) for symbol, number in symbols.items()}


def is_whisper(pretrained: Pretrained) -> bool:
    return bool(pretrained.config().get("model_type") == "whisper")


class Recogniser:
    def __init__(self, pretrained: Pretrained, device: str) -> None:
        if is_whisper(pretrained):
            raise SynthError("Whisper cannot search recordings for a keyword. Name a CTC speech recogniser.")
        if (pretrained.model.name, device) == (DEFAULT_MODEL, "cpu"):
            from synth.models.int8_wav2vec2 import int8_wav2vec2

            self.logits, self.blank = int8_wav2vec2(pretrained.folder), pretrained.config()["pad_token_id"]
        else:
            self.logits, self.blank = _in_torch(pretrained, device)
        self.symbols = _folded(json.loads((pretrained.folder / VOCABULARY).read_bytes()))

    def hear(self, wave: Array) -> Heard:
        """One clip at 16 kHz."""
        padded = np.pad(wave, (MARGIN, MARGIN + -(len(wave) + 2 * MARGIN) % STEP))
        logits = self.logits((padded - padded.mean()) / (padded.std() + 1e-7))
        return Heard(logits - logits.max(1, keepdims=True), self.symbols, self.blank)


def _in_torch(pretrained: Pretrained, device: str) -> tuple[Callable[[Array], Array], int]:
    """The function from samples to logits, and the number of the blank symbol."""
    import torch

    from synth.models.int16_layers import use_int16

    network, missing = pretrained.network(device, "AutoModelForCTC", exact=device == "cpu")
    if any("lm_head" in name for name in missing) or not (pretrained.folder / VOCABULARY).is_file():
        raise SynthError(f"{pretrained.model.name} is not a speech recogniser trained with CTC.")
    if device == "cpu" and network.config.model_type in INT16_MODELS:
        use_int16(network)

    def logits(samples: Array) -> Array:
        with torch.inference_mode(), one_torch_thread():
            inputs = torch.from_numpy(samples)[None].to(device, network.dtype)
            return np.asarray(network(inputs).logits[0].float().cpu())

    return logits, network.config.pad_token_id
