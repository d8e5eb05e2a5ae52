"""Substitution by a masked language model."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import PositiveFloat

from synth.data.columns import Columns
from synth.data.words import PIECE, fold, spans
from synth.engine.draws import Draws
from synth.engine.generator import Batch, Prepared
from synth.engine.options import Role
from synth.models.pins import ModelName, pin, pinned
from synth.models.pretrained import Pretrained

from .checks import CheckedRewriter
from .edits import WORD, WordChoice, with_words
from .rewriter import is_protected
from .sampling import sample

CONTEXT = 200
"""Characters on each side of a masked word. It bounds the cost, and lets a text be of any length."""
MASKS_AT_ONCE = 64


class Substitute(WordChoice, CheckedRewriter):
    """Replace words with alternatives that a masked language model predicts from their context."""

    name = "substitute"
    learned = True
    libraries = ("torch", "transformers")
    threaded = False
    batch_sizes = {"cpu": 64, "cuda": 256}

    model: Annotated[ModelName, Role.PINNED] = "distilbert/distilbert-base-uncased"
    """A masked language model: a hub name, NAME@REVISION or a folder."""
    temperature: PositiveFloat = 1
    """The sampling temperature. Higher values give less likely words."""

    def prepare(self) -> Prepared:
        prepared = super().prepare()
        pin(prepared, "model", Pretrained.find(self.model))
        return prepared

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        chosen = self.chosen_words(draws, bases["text"].to_pylist())
        return {
            "masked_words": pa.array([[word for word, _ in pairs] for pairs in chosen], pa.list_(pa.int32()))
        }

    def _load(self, device: str) -> "_MaskFiller":
        return _MaskFiller(pinned(self.prepared.values["model"], Pretrained), device, self.keep)

    def rewrite(self, batch: Batch, texts: list[str]) -> Sequence[str]:
        """Each word is masked alone, in the original text."""
        filler = self.once("filler", batch.device, self._load)
        found = [spans(text, WORD) for text in texts]
        words = [[text[slice(*span)] for span in own] for text, own in zip(texts, found, strict=True)]
        masks = [
            (row, n)
            for row, numbers in enumerate(batch.rows["masked_words"].to_pylist())
            for n in numbers
            if n < len(found[row])
        ]
        masks.sort(key=lambda mask: len(texts[mask[0]]))
        for start in range(0, len(masks), MASKS_AT_ONCE):
            some, gaps = masks[start : start + MASKS_AT_ONCE], []
            for row, number in some:
                text, (begin, end) = texts[row], found[row][number]
                gaps.append(
                    (text[max(0, begin - CONTEXT) : begin], text[begin:end], text[end : end + CONTEXT])
                )
            rows, numbers = np.array(some).T
            draws = Draws(batch["seed"][rows]).at(numbers)
            for (row, number), word in zip(some, filler.fill(gaps, draws, self.temperature), strict=True):
                words[row][number] = word
        return [with_words(text, new) for text, new in zip(texts, words, strict=True)]


def _is_word(token: str) -> bool:
    return token.isalpha() or bool(PIECE.fullmatch(token) and not any(map(str.isnumeric, token)))


class _MaskFiller:
    def __init__(self, pretrained: Pretrained, device: str, keep: list[str]) -> None:
        import torch

        self.network = pretrained.network(device, "AutoModelForMaskedLM", exact=True)[0]
        self.tokenizer = tokenizer = pretrained.processor("AutoTokenizer")
        # A token is a whole word if, read after another word, it starts with a space.
        anchor = tokenizer.encode("a", add_special_tokens=False)
        after = tokenizer.batch_decode([[*anchor, token] for token in range(len(tokenizer))])
        spelled = [text.strip().partition(" ")[2] for text in after]
        self.words = [w if _is_word(w) and not is_protected(w, keep) else "" for w in spelled]
        self.unusable = torch.tensor([not word for word in self.words], device=device)
        self.tokens: dict[str, list[int]] = {}
        for token, word in enumerate(self.words):
            self.tokens.setdefault(fold(word), []).append(token)

    def fill(self, gaps: list[tuple[str, str, str]], draws: Draws, temperature: float) -> list[str]:
        """For each text before, word and text after: another word, with the first one's capital."""
        import torch

        mask = self.tokenizer.mask_token
        texts = [f"{a.replace(mask, '')}{mask}{b.replace(mask, '')}" for a, _, b in gaps]
        inputs = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(
            self.network.device
        )
        masked = inputs["input_ids"] == self.tokenizer.mask_token_id

        def only_masks(_: Any, hidden: tuple[Any, ...]) -> Any:
            return hidden[0][masked]

        # Scoring the whole vocabulary at every position would take longer than the rest of the network.
        with (
            torch.inference_mode(),
            self.network.get_output_embeddings().register_forward_pre_hook(only_masks),
        ):
            logits = self.network(**inputs).logits[:, : len(self.words)].masked_fill(self.unusable, -np.inf)
            for row, (_, word, _) in enumerate(gaps):
                logits[row, self.tokens.get(fold(word), [])] = -np.inf
            chosen = [self.words[token] for token in sample(logits, draws, temperature).tolist()]
        return [
            new[0].upper() + new[1:] if old[0].isupper() else new
            for new, (_, old, _) in zip(chosen, gaps, strict=True)
        ]
