"""Word swaps, deletions and insertions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import Field

from synth.data.columns import Columns
from synth.data.words import HAS_UNSPACED, fold, plain, split, word_pattern, words_and_gaps
from synth.engine.draws import Draws
from synth.engine.generator import Batch, Rendered
from synth.engine.options import COMMAS

from .rewriter import NEGATIONS, OTHER_NEGATIONS, Rewriter, is_protected

WORD = word_pattern("'’-\u2010\u2011·׳״", also_letters="_")
"""Compounds and names such as `snake_case` move as one."""
MAX_EDITS, CACHED_WORDS = 32, 1 << 16
EDIT = pa.list_(pa.struct({"operation": pa.string(), "word": pa.int32(), "other": pa.int32()}))
Operations = Annotated[list[Literal["swap", "delete", "insert"]], COMMAS, Field(min_length=1)]
LABEL_LOST = "a word of its label was lost"


@lru_cache(CACHED_WORDS)
def _words_of(label: str) -> list[str]:
    return [word for word in plain(label).split() if len(word) > 2 or not word.isascii()]


def _loses_a_word(label: str, old: str, new: str) -> bool:
    """`dog` is also found in `dogs` and `hotdog`."""
    return any(word in fold(old) and word not in fold(new) for word in _words_of(label))


class WordChoice(Rewriter):
    """Changes a share of each text's words."""

    share: float = Field(0.1, gt=0, le=1)
    """The share of the words to change: at least one, and at most 32."""
    keep: Annotated[list[str], COMMAS] = NEGATIONS
    """Words that are never changed: by default, negations. Numbers are never changed either."""

    @cached_property
    def _stays(self) -> Callable[[str], bool]:
        keep = [fold(word) for word in self.keep]

        @lru_cache(CACHED_WORDS)
        def stays(word: str) -> bool:
            return is_protected(word, keep) or ("not" in keep and fold(word) in OTHER_NEGATIONS)

        return stays

    def render(self, batch: Batch) -> Sequence[Rendered]:
        results, rows = [*super().render(batch)], batch.rows.select(["label", "text"]).to_pydict()
        for row, (label, old) in enumerate(zip(rows["label"], rows["text"], strict=True)):
            if label and _loses_a_word(label, old or "", results[row].text or ""):
                results[row] = replace(results[row], rejected=results[row].rejected or LABEL_LOST)
        return results

    def chosen_words(self, draws: Draws, texts: list[str]) -> list[list[tuple[int, int]]]:
        """For each text, the numbers of the words to change, each with that of another word."""
        stays, chosen = self._stays, []
        sentences = [split(text, WORD) for text in texts]
        most = min(MAX_EDITS, max(1, round(self.share * max(map(len, sentences), default=0))))
        for words, picks in zip(sentences, draws.uniform("words", shape=(most, 2)).tolist(), strict=True):
            free = [number for number, word in enumerate(words) if not stays(word)]
            left, pairs = list(free), []
            for pick, other in picks[: min(len(free), max(1, round(self.share * len(words))))]:
                pairs.append((left.pop(int(pick * len(left))), free[int(other * len(free))]))
            chosen.append(pairs)
        return chosen


class Edits(WordChoice):
    """Randomly swap, delete and insert words, leaving negations, numbers and punctuation unchanged."""

    name = "edits"
    part_size, batch_sizes = 4096, {"cpu": 1024, "cuda": 1024}

    operations: Operations = ["swap", "delete", "insert"]
    """The kinds of edit to draw from. `insert` copies one of the text's words to a random position."""

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        kinds = draws.integers("operations", len(self.operations), MAX_EDITS).tolist()
        edits = [
            [
                {"operation": self.operations[k], "word": w, "other": o}
                for (w, o), k in zip(pairs, row, strict=False)
            ]
            for pairs, row in zip(self.chosen_words(draws, bases["text"].to_pylist()), kinds, strict=True)
        ]
        return {"edits": pa.array(edits, EDIT)}

    def rewrite(self, batch: Batch, texts: list[str]) -> Sequence[str]:
        return [*map(edited, texts, batch.rows["edits"].to_pylist())]


def edited(text: str, edits: list[dict[str, Any]]) -> str:
    originals, gaps = words_and_gaps(text, WORD)
    words = list(originals)
    for edit in edits:
        word, other = edit["word"], edit["other"]
        if max(word, other) >= len(words):
            continue  # planned by a release that cut this text's words into pieces
        if edit["operation"] == "swap":
            words[word], words[other] = words[other], words[word]
        elif edit["operation"] == "insert":
            space = "" if HAS_UNSPACED.search(originals[other] + words[word]) else " "
            words[word] = f"{originals[other]}{space}{words[word]}".strip()
        else:
            words[word] = ""
    return _joined(words, gaps)


def with_words(text: str, words: list[str]) -> str:
    """The text with its words replaced, in order. An empty word takes a space with it."""
    return _joined(words, words_and_gaps(text, WORD)[1])


def _joined(words: list[str], around: list[str]) -> str:
    new, *gaps = around
    for word, gap in zip(words, gaps, strict=True):
        if word:
            new += word + gap
        elif gap[:1] == " ":
            new += gap if HAS_UNSPACED.match(new[-1:]) else gap[1:]
        else:
            new = new.rstrip(" ") + gap
    return new
