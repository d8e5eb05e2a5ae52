"""Paraphrase and back-translation through sequence-to-sequence models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import pyarrow as pa
from pydantic import AfterValidator, Field

from synth.data.columns import Columns
from synth.devices import for_device
from synth.engine.draws import Draws
from synth.engine.executor import ranges
from synth.engine.generator import Batch, Prepared, Rendered
from synth.engine.options import Role
from synth.errors import SynthError
from synth.models.pins import ModelName, pin, pinned
from synth.models.pretrained import Pretrained

from .checks import CheckedRewriter
from .rewriter import changed_fact
from .sampling import generate
from .templates import column_values, filled, slots_in

MAX_TOKENS = 256
ROWS_AT_ONCE = {"cpu": 16, "cuda": 256}
LENGTHS = (0.5, 2)
"""A rewrite outside these multiples of its parent's length has lost or invented content."""


def _has_slot(prompt: str) -> str:
    if "{text}" not in prompt:
        raise SynthError("the prompt needs the slot {text}.")
    return prompt


Prompt = Annotated[str, AfterValidator(_has_slot)]
Model = Annotated[ModelName, Role.PINNED]


class Paraphrase(CheckedRewriter):
    """Paraphrase each text with a sequence-to-sequence model."""

    name = "paraphrase"
    learned = True
    libraries = ("torch", "transformers")
    threaded = False
    part_size, batch_sizes = 128, {"cpu": 128, "cuda": 256}

    model: Model = "google/flan-t5-base"
    """A sequence-to-sequence model: a hub name, NAME@REVISION or a folder."""
    prompt: Prompt = "Write a sentence with the same meaning in other words: {text}"
    """The prompt template. {text} and any other column name in braces are filled in from the row."""
    temperature: float = Field(0.8, ge=0)
    """The sampling temperature. Higher values give more varied and less faithful text."""

    def hops(self) -> dict[str, tuple[str, float]]:
        """For each model in turn, by the option that names it: its prompt and temperature."""
        return {"model": (self.prompt, self.temperature)}

    def prepare(self) -> Prepared:
        self._slot_values(self.training_rows.slice(0, 1))
        prepared = super().prepare()
        for role in self.hops():
            pin(prepared, role, Pretrained.find(getattr(self, role)))
        return prepared

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        return {"slots": values} if any(values := self._slot_values(bases)) else {}

    def _slot_values(self, rows: pa.Table) -> list[dict[str, str]]:
        slots = slots_in(prompt for prompt, _ in self.hops().values())
        return column_values(rows, [slot for slot in slots if slot != "text"])

    def _load(self, role: str, device: str) -> tuple[Any, Any]:
        pretrained = pinned(self.prepared.values[role], Pretrained)
        return pretrained.network(device, "AutoModelForSeq2SeqLM", exact=True)[0], pretrained.processor(
            "AutoTokenizer"
        )

    def rewrite(self, batch: Batch, texts: list[str]) -> Sequence[str | Rendered]:
        """A group takes as long as its longest text, so texts of like length go together."""
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
        results: dict[int, str | Rendered] = {}
        for run in ranges(len(order), for_device(ROWS_AT_ONCE, batch.device)):
            rows = order[run.start : run.stop]
            group = replace(batch, rows=batch.rows.take(rows))
            results |= zip(rows, self._rewritten(group, [texts[row] for row in rows]), strict=True)
        return [results[row] for row in range(len(texts))]

    def _rewritten(self, batch: Batch, texts: list[str]) -> Sequence[str | Rendered]:
        current, faults = texts, dict[int, str]()
        slots = [row.get("slots") for row in batch.rows.to_pylist()]
        for role, (prompt, temperature) in self.hops().items():
            load = partial(self._load, role)
            network, tokenizer = self.once(self.prepared.values[role]["revision"], batch.device, load)
            prompts = [
                filled(prompt, own | {"text": text}) if own else prompt.replace("{text}", text)
                for text, own in zip(current, slots, strict=True)
            ]
            inputs = tokenizer(
                prompts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
            )
            lengths = inputs["attention_mask"].sum(1).tolist()
            limits = [LENGTHS[1] * length + 8 for length in lengths]
            tokens = generate(
                network, inputs, Draws(batch["seed"]).child(role), temperature, max(limits)
            ).tolist()
            tokens = [row[:limit] for row, limit in zip(tokens, limits, strict=True)]
            current = [text.strip() for text in tokenizer.batch_decode(tokens, skip_special_tokens=True)]
            for row, length in enumerate(lengths):
                if length >= MAX_TOKENS:
                    faults.setdefault(
                        row, f"over the limit of {MAX_TOKENS} tokens: split the text into sentences"
                    )
                elif tokenizer.eos_token_id not in tokens[row]:
                    faults.setdefault(row, "the model did not finish")
        for row, (old, new) in enumerate(zip(texts, current, strict=True)):
            if not LENGTHS[0] * len(old) <= len(new) <= LENGTHS[1] * len(old) + 10:
                faults.setdefault(row, "much shorter or longer than its parent")
            if fault := changed_fact(old, new):
                faults.setdefault(row, fault)
        return [
            Rendered(rejected=faults[row], text=t) if row in faults else t for row, t in enumerate(current)
        ]


class BackTranslate(Paraphrase):
    """Translate each text into another language and back."""

    name = "backtranslate"

    model: Model = "google-t5/t5-small"
    """The model that translates into the other language."""
    prompt: Prompt = "translate English to German: {text}"
    """The prompt template for --model. Marian models take `{text}` alone."""
    back_model: Model = "google/flan-t5-base"
    """The model that translates back."""
    back_prompt: Prompt = "translate German to English: {text}"
    """The prompt template for --back-model."""
    temperature: float = Field(0.5, ge=0)
    """The sampling temperature. Higher values give more varied and less faithful text."""

    def hops(self) -> dict[str, tuple[str, float]]:
        return super().hops() | {"back_model": (self.back_prompt, self.temperature)}
