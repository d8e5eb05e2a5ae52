"""Speech recognition by Whisper, for the languages that have no CTC model at hand.

Whisper often misspells or repeats a lone word, so a text is judged by its likelihood, not by the transcript.
"""

import json
import math
from functools import cached_property
from typing import Any

import numpy as np

from synth.data.columns import Array
from synth.data.words import HAS_UNSPACED
from synth.engine.executor import one_torch_thread
from synth.models.pretrained import Pretrained
from synth.models.recogniser import RATE, letters_of

DEFAULT_WHISPER = "openai/whisper-base"
CODES = {"nb": "no", "cmn": "zh"}
"""Whisper's names for languages that eSpeak calls otherwise."""
LEAD, WINDOW, LONGEST = RATE // 5, 10 * RATE, 30 * RATE
"""Clips are padded to whole windows. With less, Whisper repeats itself; its own 30 s cost thrice as much."""
TOKENS_A_SECOND, CLOSING = 16, ".!?,"
LOWEST_ODDS = -3.0
"""For a text of one byte. It falls with the root of the length."""


def knows(pretrained: Pretrained, language: str) -> bool:
    file = pretrained.folder / "generation_config.json"
    config = json.loads(file.read_bytes()) if file.is_file() else {}
    return _token(language) in config.get("lang_to_id", [_token("en")])


def _token(language: str) -> str:
    return f"<|{CODES.get(language, language)}|>"


class WhisperRecogniser:
    def __init__(self, pretrained: Pretrained, device: str, language: str) -> None:
        from synth.models.whisper import UnpaddedWhisper

        self._network = pretrained.network(device, "AutoModelForSpeechSeq2Seq")[0]
        processor, config = pretrained.processor("AutoProcessor"), self._network.generation_config
        self._features, self._tokenizer = processor.feature_extractor, processor.tokenizer
        self._encoder, self._device = UnpaddedWhisper(self._network.model.encoder), device
        task = [_token(language), "<|transcribe|>"] * hasattr(config, "lang_to_id")
        self._prompt = self._tokenizer.convert_tokens_to_ids(
            ["<|startoftranscript|>", *task, "<|notimestamps|>"]
        )
        self._end = self._tokenizer.eos_token_id
        self._closing = [self._end, *(self._tokens(mark)[0] for mark in CLOSING)]

    def hear(self, wave: Array) -> "WhisperHeard":
        """One clip at 16 kHz."""
        import torch

        length = min(WINDOW * math.ceil((LEAD + len(wave)) / WINDOW), LONGEST)
        padded = np.pad(wave, (LEAD, 0))
        with torch.inference_mode(), one_torch_thread():
            inputs = self._features(padded, sampling_rate=RATE, max_length=length, return_tensors="pt")
            encoded = self._encoder(inputs.input_features.to(self._device, self._network.dtype))
        return WhisperHeard(self, encoded, len(wave) / RATE)

    def transcribe(self, encoded: Any, seconds: float) -> str:
        tokens: list[int] = []
        while len(tokens) < TOKENS_A_SECOND * min(1 + seconds, 20):
            if (token := int(self._odds(encoded, tokens, last=1)[0].argmax())) == self._end:
                break
            tokens.append(token)
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)).strip()

    def odds_of(self, encoded: Any, text: str) -> float:
        """Log-odds of the text and then an ending, against Whisper's own choice at each token."""
        tokens = self._tokens(text)
        odds = self._odds(encoded, tokens, last=len(tokens) + 1)
        return float(odds[np.arange(len(tokens)), tokens].sum() + odds[-1, self._closing].max())

    def _tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))[:400]

    def _odds(self, encoded: Any, tokens: list[int], last: int) -> Array:
        """For each of the last places, every token of text and the end against the likeliest of them."""
        import torch

        with torch.inference_mode(), one_torch_thread():
            ids = torch.tensor([self._prompt + tokens], device=self._device)
            decoder = self._network.get_decoder()
            states = decoder(input_ids=ids, encoder_hidden_states=encoded[0], use_cache=False)[0]
            logits = self._network.get_output_embeddings()(states[0, -last:])[:, : self._end + 1].float()
        return np.asarray((logits - logits.amax(1, keepdim=True)).cpu())


class WhisperHeard:
    def __init__(self, recogniser: WhisperRecogniser, encoded: Any, seconds: float) -> None:
        self._recogniser, self._encoded, self._seconds = recogniser, encoded, seconds
        self._known: dict[str, float] = {}

    @cached_property
    def transcript(self) -> str:
        return self._recogniser.transcribe(self._encoded, self._seconds)

    def score(self, text: str) -> float:
        return self._odds(text) / max(len(letters_of(text)), 1)

    def doubt(self, text: str) -> float:
        """Length is counted in bytes, since a letter of most other scripts takes several tokens."""
        return self._odds(text) / math.sqrt(max(len(letters_of(text).encode()), 1)) / LOWEST_ODDS

    def can_spell(self, text: str) -> bool:
        return True

    def _odds(self, text: str) -> float:
        """Whisper may start with a capital, and starts with a space unless the script has none."""
        if text not in self._known:
            spoken = text.replace("_", " ")
            forms = {f" {spoken}", f" {spoken[:1].upper()}{spoken[1:]}"}
            forms |= {spoken} if HAS_UNSPACED.match(spoken) else set()
            self._known[text] = max(self._recogniser.odds_of(self._encoded, form) for form in forms)
        return self._known[text]
