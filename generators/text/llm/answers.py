"""Making a row of a model's answer, or rejecting it."""

import json
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from synth.data.words import fold, split
from synth.engine.generator import Rendered

from .chat import Answer, Request, message
from .json_schema import parsed
from .options import LlmOptions

REASONING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
QUOTED = re.compile(r'["“]([^"“”]+)["”]')
COPIED_SHARE, COPIED_WORDS = 0.9, 6
"""A text copies an example if they share that much in order, or if it holds all of one that is this long."""


def row_of(answer: Answer, request: Request, parents: Sequence[str], options: LlmOptions) -> Rendered:
    """`parents` has the parent's own text first, and then the other examples."""
    text, fault = REASONING.sub("", answer.text).strip(), answer.fault
    columns: dict[str, Any] = {"prompt_tokens": answer.prompt_tokens, "answer_tokens": answer.answer_tokens}
    columns |= {"token_ids": answer.token_ids} if answer.token_ids else {}
    if options.json_schema and not fault:
        value, fault = parsed(text, options.json_schema)
        columns["json"] = text = text if fault else json.dumps(value, ensure_ascii=False)
        if options.task != "answer" and isinstance(value, dict) and isinstance(value.get("text"), str):
            text = value["text"].strip()
    elif options.task != "answer" and (quoted := QUOTED.fullmatch(text)):
        text = text if any(map(QUOTED.fullmatch, parents)) else quoted[1].strip()
    if options.task == "answer":
        columns["messages"] = [*request.messages, message("assistant", text)]
    return Rendered(None, columns, fault or _fault(text, parents, options), text)


def _fault(text: str, parents: Sequence[str], options: LlmOptions) -> str | None:
    if not text:
        return "empty"
    words, (own, *others) = split(fold(text)), [split(fold(parent)) for parent in parents] or [[]]
    if any(_copies(words, example) for example in (others if options.task != "new" else [own, *others])):
        return "a copy of an example"
    if own and words == own:
        return "unchanged"
    by_default = not (options.prompt or options.json_schema or options.task == "answer")
    if by_default and parents and "\n" in text and not any("\n" in parent for parent in parents):
        return "several lines, where the real texts have one"
    return None


def _copies(words: list[str], example: list[str]) -> bool:
    matcher = SequenceMatcher(None, words, example, autojunk=False)
    is_within = len(example) >= COPIED_WORDS and f" {' '.join(example)} " in f" {' '.join(words)} "
    return bool(example) and (is_within or min(matcher.quick_ratio(), matcher.ratio()) >= COPIED_SHARE)
