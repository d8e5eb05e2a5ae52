"""What the text generators share."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

from synth.data.media import Media
from synth.data.parts import PLACE
from synth.data.rows import Rows
from synth.data.token_columns import ABOUT_THE_TEXT, notes_on_token_columns, token_columns
from synth.data.words import fold, plain
from synth.engine.generator import Augmenter, Batch, Prepared, Rendered
from synth.errors import SynthError

NEGATIONS = ["no", "not", "never", "nor", "none", "nothing", "nobody", "neither", "without", "cannot"]
NOT_IN_OTHER_LANGUAGES = """
    nicht kein keine keinen nie ne pas jamais nunca não niet geen inte ikke değil yok không tidak bukan
    не нет ні δεν لا لم لن ليس לא אין नहीं न मत না இல்லை அல்ல 안 못 ไม่
    不 不是 不会 不要 不能 没 没有 沒 沒有 ない なか せん
"""
OTHER_NEGATIONS = frozenset(NOT_IN_OTHER_LANGUAGES.split())
DIGITS = re.compile(r"\d+")
NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())


def _is_among(word: str, words: Sequence[str]) -> bool:
    bare = fold(word.strip(".,;:!?\"'()"))
    return bare in words or ("not" in words and bare.endswith("n't"))


def is_protected(word: str, keep: Sequence[str]) -> bool:
    """Losing such a word, or a number, changes what a sentence says."""
    return _is_among(word, keep) or any(c.isdigit() for c in word)


def is_negated(text: str) -> bool:
    return any(_is_among(word, NEGATIONS) for word in text.split())


def changed_fact(old: str, new: str) -> str | None:
    """A change of meaning that embeddings hardly see."""
    if is_negated(old) != is_negated(new):
        return "a negation was lost or added"
    return None if {*DIGITS.findall(old)} == {*DIGITS.findall(new)} else "a number was lost or added"


class Rewriter(Augmenter):
    """Children with new text. Where the text is an image's caption, the child has that image too."""

    media = "text"
    reads_other_columns = False

    @property
    def not_inherited(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*ABOUT_THE_TEXT, *token_columns(self.source))

    def prepare(self) -> Prepared:
        return Prepared(notes=notes_on_token_columns(self.source))

    @cached_property
    def training_rows(self) -> Rows:
        rows = self.source.training_rows
        rows = rows.subset(
            rows.equals("media", "text") | (rows.equals("media", "image") & ~rows.is_null("text"))
        )
        if not len(rows):
            raise SynthError("The source has no training rows of text, or of images with captions.")
        return rows

    @abstractmethod
    def rewrite(self, batch: Batch, texts: list[str]) -> Sequence[str | Rendered]:
        """Each row's new text, or its rejection."""

    def render(self, batch: Batch) -> Sequence[Rendered]:
        parents = self.source.samples(batch.parents(names=["text", "extension", "width", "height", *PLACE]))
        results = []
        for parent, text in zip(
            parents, self.rewrite(batch, [p["text"] or "" for p in parents]), strict=True
        ):
            if isinstance(text, Rendered):
                results.append(text)
                continue
            fault = "empty" if not any(c.isalnum() for c in text) else None
            if _same_letters(text, parent["text"] or ""):
                fault = fault or "unchanged"
            size = {side: parent.row.get(side) for side in ("width", "height")}
            image = Media(parent.data, parent["extension"], size) if parent.data else None
            results.append(Rendered(image, rejected=fault, text=text))
        return results


def _same_letters(first: str, second: str) -> bool:
    """Most ASCII texts are told apart without being split into words."""
    if first.isascii() and second.isascii() and _ascii_letters(first) != _ascii_letters(second):
        return False
    return plain(first).replace(" ", "") == plain(second).replace(" ", "")


def _ascii_letters(text: str) -> bytes:
    return text.encode().lower().translate(None, NOT_ALPHANUMERIC)
