"""A text classifier that trains from scratch in seconds, as fastText does (Joulin et al., 2016)."""

from functools import lru_cache
from itertools import pairwise
from zlib import crc32

import numpy as np
from torch import Tensor, nn

from synth.data.columns import Array
from synth.data.words import fold, split
from synth.training.loop import to_tensor
from synth.training.networks import Classifier

BUCKETS, WIDTH, LETTERS, MOST_WORDS = 1 << 14, 48, (3, 4), 512


def _bucket(piece: str) -> int:
    return crc32(piece.encode(errors="replace")) % BUCKETS


@lru_cache(1 << 16)
def _of_word(word: str) -> tuple[int, ...]:
    marked = f"<{word}>"
    pieces = (marked[start : start + size] for size in LETTERS for start in range(len(marked) - size + 1))
    return _bucket(word), *map(_bucket, pieces)


@lru_cache(1 << 14)
def _of_text(text: str) -> Array:
    words = split(fold(text))[:MOST_WORDS]
    pairs = (_bucket(f"{first} {second}") for first, second in pairwise(words))
    return np.array([*(bucket for word in words for bucket in _of_word(word)), *pairs], np.int32)


class BagOfNgrams(nn.Module):
    """The mean of the vectors of a text's hashed words, pairs of words and runs of letters."""

    def __init__(self) -> None:
        super().__init__()
        self.vectors = nn.EmbeddingBag(BUCKETS, WIDTH)
        nn.init.normal_(self.vectors.weight, std=0.01)

    def forward(self, texts: list[str]) -> Tensor:
        bags, device = [*map(_of_text, texts)], str(self.vectors.weight.device)
        starts = np.cumsum([0, *map(len, bags[:-1])], dtype=np.int32)
        means: Tensor = self.vectors(to_tensor(np.concatenate(bags), device), to_tensor(starts, device))
        return means


def text_network(classes: int) -> Classifier:
    network = Classifier(BagOfNgrams(), WIDTH, classes)
    network.learning_rate = 0.03
    return network
