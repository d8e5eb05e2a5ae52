"""Finding the names in texts with a token classifier."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from synth import progress
from synth.errors import SynthError
from synth.models.network import MAX_TOKENS
from synth.models.pretrained import Pretrained
from synth.models.token_batches import TEXTS_AT_ONCE, over_batches

OUTSIDE = "O"
Tags = tuple[list[int], list[float]]
"""Each token's likeliest tag, and the probability of that tag's kind."""


class Entity(NamedTuple):
    start: int
    stop: int
    kind: str
    """The model's own tag, such as PER, without its B- or I-."""
    confidence: float
    """The probability of that kind, for the least certain word."""


class Tagger:
    def __init__(self, pretrained: Pretrained, device: str) -> None:
        self.device, self.tokenizer = device, pretrained.processor("AutoTokenizer")
        self.network, missing = pretrained.network(device, "AutoModelForTokenClassification")
        self.tags: dict[int, str] = self.network.config.id2label
        if missing or OUTSIDE not in self.tags.values():
            raise SynthError(f"{pretrained.model.name} is not a model that tags names.")
        kinds = [tag.rpartition("-")[2] for _, tag in sorted(self.tags.items())]
        self._same_kind = torch.tensor([[a == b for a in kinds] for b in kinds], device=device)
        self.cased = self.tokenizer.tokenize("Name") != self.tokenizer.tokenize("name")

    def entities(
        self, texts: Sequence[str], batch_size: int | None, workers: int | None
    ) -> list[list[Entity]]:
        """A long text is read in windows, all of it."""
        found: list[list[Entity]] = [[] for _ in texts]
        longest = min(MAX_TOKENS, self.tokenizer.model_max_length)
        with progress.bar("names", len(texts)) as advance:
            for first in range(0, len(texts), TEXTS_AT_ONCE):
                piece = list(texts[first : first + TEXTS_AT_ONCE])
                windows = self.tokenizer(
                    piece, truncation=True, max_length=longest, return_overflowing_tokens=True
                )
                tags = over_batches(self._best_tags, windows["input_ids"], self.device, batch_size, workers)
                for window, own, text in zip(
                    windows.encodings, tags, windows["overflow_to_sample_mapping"], strict=True
                ):
                    found[first + text] += self._joined(window, own)
                advance(len(piece))
        return found

    def is_ordinary(self, word: str) -> bool:
        """Whether a cased vocabulary has the word in lower case, as it has 'brown' and not 'obama'."""
        return bool(self.cased and self.tokenizer.tokenize(word.lower()) == [word.lower()])

    def _best_tags(self, ids: Tensor, mask: Tensor) -> list[Tags]:
        odds = self.network(input_ids=ids, attention_mask=mask).logits.float().softmax(2)
        best = odds.argmax(2)
        return [*zip(best.tolist(), (odds * self._same_kind[best]).sum(2).tolist(), strict=True)]

    def _joined(self, window: Any, tags: Tags) -> Iterator[Entity]:
        """A word takes the tag of its first piece, and a name runs on until another begins."""
        current, previous = None, None
        for word, (start, stop), tag, sure in zip(window.word_ids, window.offsets, *tags, strict=False):
            place, _, kind = self.tags[tag].rpartition("-")
            if current and word is not None and (word == previous or (kind == current.kind and place != "B")):
                sure = current.confidence if word == previous else min(sure, current.confidence)
                current = current._replace(stop=stop, confidence=sure)
            elif word != previous:
                if current:
                    yield current
                current = None if word is None or kind == OUTSIDE else Entity(start, stop, kind, sure)
            previous = word
        if current:
            yield current
