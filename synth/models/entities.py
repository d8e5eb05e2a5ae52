"""Named-entity recognition with a token classifier."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import TokenClassificationPipeline

from synth import progress
from synth.errors import SynthError
from synth.models.network import MAX_TOKENS, Network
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


class Tagger(Network):
    """Texts are batched by length and run on threads. transformers groups the tagged words into entities."""

    kind, auto_class = "text", "AutoModelForTokenClassification"

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        super().__init__(pretrained, device)
        self.tags: dict[int, str] = self.network.config.id2label
        if self.missing or OUTSIDE not in self.tags.values():
            raise SynthError(f"{self.name} is not a model that tags names.")
        kinds = [tag.rpartition("-")[2] for _, tag in sorted(self.tags.items())]
        self._same_kind = torch.tensor([[a == b for a in kinds] for b in kinds], device=device)
        self._pipeline = TokenClassificationPipeline(
            model=self.network, tokenizer=self.processor, device=device
        )
        self.cased = self.processor.tokenize("Name") != self.processor.tokenize("name")

    def entities(
        self, texts: Sequence[str], batch_size: int | None, workers: int | None
    ) -> list[list[Entity]]:
        """A long text is read in windows, all of it."""
        found: list[list[Entity]] = [[] for _ in texts]
        longest = min(MAX_TOKENS, self.processor.model_max_length)
        with progress.bar("names", len(texts)) as advance:
            for first in range(0, len(texts), TEXTS_AT_ONCE):
                piece = list(texts[first : first + TEXTS_AT_ONCE])
                windows = self.processor(
                    piece, truncation=True, max_length=longest, return_overflowing_tokens=True
                )
                tags = over_batches(self._best_tags, windows["input_ids"], self.device, batch_size, workers)
                for window, own, text in zip(
                    windows.encodings, tags, windows["overflow_to_sample_mapping"], strict=True
                ):
                    found[first + text] += self._grouped(window, own)
                advance(len(piece))
        return found

    def is_ordinary(self, word: str) -> bool:
        """Whether a cased vocabulary has the word in lower case, as it has 'brown' and not 'obama'."""
        return bool(self.cased and self.processor.tokenize(word.lower()) == [word.lower()])

    def _best_tags(self, ids: Tensor, mask: Tensor) -> list[Tags]:
        probabilities = self.network(input_ids=ids, attention_mask=mask).logits.float().softmax(2)
        best = probabilities.argmax(2)
        return [*zip(best.tolist(), (probabilities * self._same_kind[best]).sum(2).tolist(), strict=True)]

    def _grouped(self, window: Any, tags: Tags) -> Iterator[Entity]:
        """A word takes the tag of its first token. The pipeline would guess at words from the spaces."""
        words = []
        for word in sorted({*window.word_ids} - {None}):
            first, (start, end) = window.word_to_tokens(word)[0], window.word_to_chars(word)
            tag, score = self.tags[tags[0][first]], tags[1][first]
            words.append({"entity": tag, "score": score, "word": "", "start": start, "end": end})
        for group in self._pipeline.group_entities(words):
            if group["entity_group"] != OUTSIDE:
                start, end = group["start"], group["end"]
                least = min(word["score"] for word in words if start <= word["start"] and word["end"] <= end)
                yield Entity(start, end, group["entity_group"], least)
