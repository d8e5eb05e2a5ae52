"""Columns that describe one text or its words, and so are untrue of a rewrite."""

import re

from synth.data.dataset import Dataset
from synth.errors import some

ABOUT_THE_TEXT = (
    *("captions", "messages", "json", "parent_similarity", "class_similarity", "probe_label"),
    *("label_confidence", "prompt_tokens", "answer_tokens", "token_ids", "replayable"),
)
"""Columns that are not true of another text."""
WITHIN_THE_TEXT = re.compile(
    r"(\w+_)?(tokens|words|spans?|entities|offsets|(ner|pos|chunk|bio|iob)_(tags|labels))"
    r"|input_ids|attention_mask|token_type_ids|answers|answer_start|(start|end)_char",
    re.IGNORECASE,
)
"""The usual headings of a user's tokens, tags and character offsets."""


def token_columns(source: Dataset) -> list[str]:
    names = (name for name in source.rows.column_names if name not in (*ABOUT_THE_TEXT, *source.record.drawn))
    return [name for name in names if WITHIN_THE_TEXT.fullmatch(name)]


def notes_on_token_columns(source: Dataset) -> list[str]:
    columns = token_columns(source)
    note = f"These columns refer to a text's words, so they are not copied to its rewrites: {some(columns)}."
    return [note] if columns else []
