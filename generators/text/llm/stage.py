"""The language model generator."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from synth.data.columns import Array, Columns, column_of, to_numpy
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.objects import COLUMNS as ANNOTATIONS
from synth.data.record import Model
from synth.data.rows import Rows
from synth.data.token_columns import ABOUT_THE_TEXT, notes_on_token_columns, token_columns
from synth.data.words import plain
from synth.devices import for_device
from synth.engine.draws import Draws
from synth.engine.generator import (
    Augmenter,
    Batch,
    CannotReplay,
    Generator,
    Prepared,
    Rendered,
    Slots,
    first_parents_labels,
)
from synth.engine.options import Input, Role
from synth.engine.planning import INHERITED
from synth.errors import SynthError
from synth.models.pins import pin, pinned
from synth.models.pretrained import Pretrained

from ..checks import Checked
from ..rewriter import changed_fact
from .answers import row_of
from .chat import MESSAGES, Answer, Request
from .examples import ExamplePool, real_texts
from .options import DEFAULT_MODEL, LlmOptions
from .prompts import Prompter

if TYPE_CHECKING:
    from ..judge import Judge

SERVER_TOKENS, LOCAL_TOKENS = 1024, 512
OF_A_SERVER = "A server wrote these rows, so they cannot be replayed."
IN_HALF = "These rows were sampled in 16 bits, so they cannot be replayed."
UNLIKE = "unlike the real texts of its class"


class Llm(Checked, LlmOptions, Augmenter):
    """Write new texts, rewrites or answers with a chat model, locally or on an OpenAI-compatible server."""

    name = "llm"
    media = "text"
    learned = True
    reads_other_columns = False
    libraries = ("torch", "transformers", "llguidance")

    source: Annotated[Input | None, Role.PINNED] = Field(None, alias="from")  # type: ignore[assignment]
    """The dataset whose training rows are the examples, or are rewritten or answered."""
    min_class_similarity: float = Field(1, ge=0)
    """Reject a new text if its embedding is less similar than this to its class's centroid. The value is
    relative: 1 is the median similarity of the real rows. 0 turns the check off."""

    @property
    def threaded(self) -> bool:  # type: ignore[override]
        return bool(self.server)

    @property
    def rejects_repeats(self) -> bool:  # type: ignore[override]
        return not self.keep_repeats

    @property
    def not_inherited(self) -> tuple[str, ...]:  # type: ignore[override]
        """A new text has only what its prompt asks for. Trainers would take `prompt` before `messages`."""
        columns = self.source.rows.column_names if self.source is not None and self.task == "new" else []
        unasked = {*columns} - {*INHERITED, *self._prompter.slots, "labelled_by", "ancestor_hashes"}
        stale = [] if self.source is None else token_columns(self.source)
        stale += ["prompt", "completion"] * (self.task == "answer")
        return (*ABOUT_THE_TEXT, *ANNOTATIONS, *unasked, *stale)

    def parent_dataset(self) -> Dataset | None:  # type: ignore[override]
        return self.source

    def labels(self) -> Sequence[str | None]:
        return [*dict.fromkeys(self.classes)] or [None]

    @cached_property
    def training_rows(self) -> Rows:
        assert self.source is not None
        rows = real_texts(self.source) if self.task == "new" else self.source.training_rows
        if not len(rows):
            raise SynthError(f"The source has no {'real ' * (self.task == 'new')}training rows of text.")
        return rows

    @cached_property
    def _prompter(self) -> Prompter:
        if self.source is None:
            return Prompter(self, False, bool(self.classes), [])
        rows = self.training_rows
        return Prompter(self, True, not rows.is_null("label").any(), rows.column_names)

    def slots(self) -> Slots:
        """Every prompt is known to be whole before anything is paid for."""
        if self.source is None and (self.views or self.task == "rewrite"):
            raise SynthError("--views and rewrites need rows to start from. Give those with --from.")
        if self.source is not None and self.classes:
            raise SynthError(
                "--classes cannot be used with --from. Choose the source's classes with --where."
            )
        slots = Generator.slots(self) if self.source is None else super().slots()
        self._prompter.column_values(slots.bases.slice(0, 1))
        for batch in slots.bases.batches(self._prompter.slots):
            self._prompter.column_values(batch)
        return slots

    def prepare(self) -> Prepared:
        prepared = Prepared(notes=[self._why_not_replayable] if self._why_not_replayable else [])
        prepared.notes += [] if self.source is None else notes_on_token_columns(self.source)
        if self.server:
            from .endpoint import Endpoint
            from .server import only_model

            name = self.model or only_model(Endpoint(self.server, self.timeout))
            prepared.models.append(Model(name=name, revision=digest(self.server, name)))
        else:
            pin(prepared, "model", Pretrained.find(self.model or DEFAULT_MODEL))
        other_check = self.min_class_similarity if self.task == "new" else self.min_similarity
        if self.source is not None and self.task != "answer" and (self.uses_probe or other_check):
            self.pin_embedder(prepared)
        elif self.classes and self.task == "new":
            prepared.notes.append("There were no real rows to check the labels against.")
        return prepared

    @property
    def _why_not_replayable(self) -> str | None:
        return OF_A_SERVER if self.server else IN_HALF if self.half else None

    def rows_in_part(self) -> int:
        return 128 if self.server else 512

    def rows_in_batch(self, device: str) -> int:
        return 2 * self.concurrency if self.server else for_device({"cpu": 128, "cuda": 64}, device)

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        shown: list[list[dict[str, str]]] = [[] for _ in range(len(bases))]
        own = [{"id": row.get("id"), "text": row.get("text") or ""} for row in bases.to_pylist()]
        columns: Columns = {}
        if self.source is not None and (count := self._prompter.examples):
            pool = self.once("examples", "cpu", lambda _: ExamplePool(self.source))  # type: ignore[arg-type]
            is_one = self.task == "new"  # the parent is then the last example
            labels, ids = bases["label"].to_pylist(), bases["id"].to_pylist()
            others = pool.draw(draws.child("examples"), labels, ids, count - is_one)
            columns["parents"] = [[row["id"] for row in (a, *b)] for a, b in zip(own, others, strict=True)]
            shown = [b + [a] * is_one for a, b in zip(own, others, strict=True)]
        texts = [[row["text"] for row in rows] for rows in shown]
        limits = [self._limit([a["text"], *b]) for a, b in zip(own, texts, strict=True)]
        chats = self._prompter.chats(draws, bases, texts)
        return columns | {"request": pa.array(chats, MESSAGES), "token_limit": pa.array(limits, pa.int64())}

    def _limit(self, texts: list[str]) -> int:
        """A small model that rambles is stopped early. A token is about four bytes."""
        if self.max_tokens or self.server:
            return self.max_tokens or SERVER_TOKENS
        is_like_them = any(texts) and not (self.prompt or self.json_schema or self.task == "answer")
        return max(len(text.encode()) for text in texts) // 2 + 16 if is_like_them else LOCAL_TOKENS

    def _load(self, device: str) -> Callable[[Sequence[Request]], list[Answer]]:
        if self.server:
            from .server import ServedModel

            return ServedModel(self, self.prepared.models[0].name, self.job())
        from .local import LocalModel

        pretrained = pinned(self.prepared.values["model"], Pretrained)
        return LocalModel(pretrained, device, self.temperature, self.json_schema, self.half, self.workers)

    def render(self, batch: Batch) -> Sequence[Rendered]:
        if batch.stored and self._why_not_replayable:
            raise CannotReplay(self._why_not_replayable)
        rows, results = batch.rows.to_pylist(), []
        requests = [
            Request(
                row["request"], row["seed"], row["token_limit"], row["token_ids"] if batch.stored else None
            )
            for row in ({"token_ids": None} | row for row in rows)
        ]
        answers = self.once("model", batch.device, self._load)(requests)
        for answer, request, parents in zip(answers, requests, _parents_texts(batch), strict=True):
            result = row_of(answer, request, parents, self)
            result.columns["replayable"] = not self._why_not_replayable
            if self.task == "rewrite" and self.min_similarity and not result.rejected:
                result = replace(result, rejected=changed_fact(parents[0], result.text or ""))
            results.append(result)
        return self.checked(batch, results, self.task == "rewrite")

    def verdict(
        self, judge: "Judge", vector: Array, label: str | None, parent: Array | None
    ) -> tuple[dict[str, Any], str | None]:
        columns, fault = super().verdict(judge, vector, label, parent)
        if parent is None and (similarity := judge.class_similarity(vector, label)) is not None:
            columns["class_similarity"] = similarity
            if self.min_class_similarity and similarity < self.min_class_similarity:
                fault = fault or UNLIKE
        return columns, fault

    def repeats(self, rows: Rows) -> Array:
        """Chats repeat only if their prompts do too. Rows are ranked as a growing amount adds them."""

        def keys(batch: pa.Table) -> Array:
            texts = batch["messages" if self.task == "answer" else "text"].to_pylist()
            spelled = (t if isinstance(t, str) else json.dumps(t, ensure_ascii=False) for t in texts)
            return Draws.of_names(plain(text) or text for text in spelled).keys

        ranks = [np.arange(len(rows)), to_numpy(rows["index"])]
        if self.source is not None and not self.views:
            ranks[0] = self._own(Draws.of_ids(pc.list_element(rows["parents"], 0))).keys
        order = np.arange(len(rows)) if self.views and (self.count or self.per_class) else np.lexsort(ranks)
        firsts = np.unique(rows.compute(keys, "text", "messages")[order], return_index=True)[1]
        return ~np.isin(np.arange(len(rows)), order[firsts])

    def summary(self, rows: Rows) -> list[str]:
        sent, received = (pc.sum(rows[name]).as_py() for name in ("prompt_tokens", "answer_tokens"))
        return [f"Tokens, rejected rows included: {sent:,} in prompts and {received:,} in answers."]

    def relabel(self, rows: pa.Table, parents: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
        """A text that was written for a label, or after examples of it, cannot take another."""
        follows = self.task != "new" and not self._prompter.examples and "label" not in self._prompter.slots
        labels = zip(first_parents_labels(parents), rows["label"].to_pylist(), parents, strict=True)
        return [
            new if follows or all(parent["label"] == old for parent in own) else {}
            for new, old, own in labels
        ]


def _parents_texts(batch: Batch) -> list[list[str]]:
    parents = batch.rows["parents"]
    if batch.source is None:
        return [[] for _ in parents]
    rows = batch.source.rows.take(batch.source.positions(pc.list_flatten(parents)), ["text"])
    texts = iter(column_of(rows, "text").to_pylist())
    return [[next(texts) or "" for _ in own] for own in parents.to_pylist()]
