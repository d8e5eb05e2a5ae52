"""Filtering and rewriting an image's other captions by the same rules as its `text`."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.curate.filters.funnel import Funnel
from synth.curate.filters.rewriting import generalise
from synth.curate.filters.rule_options import RuleOptions
from synth.curate.filters.rules import RULES, RuleChecker
from synth.curate.overlay import overlay, spill
from synth.data.columns import with_columns
from synth.data.dataset import Dataset
from synth.data.rows import Rows

CAPTIONS = "captions"
JUDGE_TEXT = ("text", "captioned images")


def filter_captions(
    funnel: Funnel, options: RuleOptions, dataset: Dataset, blocked: list[str], terms: dict[str, str]
) -> None:
    """A caption that fails is taken out of its row's list, and the row stays."""
    rows = funnel.rows
    if CAPTIONS not in rows.column_names or rows.schema.field(CAPTIONS).type != pa.list_(pa.string()):
        return
    positions = np.flatnonzero(funnel.left & ~rows.is_null(CAPTIONS))
    before = dataset.rows.subset(positions)
    others = spill(map(_other_captions, before.batches()))
    own = Funnel(others, np.ones(len(others), bool))
    if len(others):
        for_text = options.model_copy(update={r.option: None for r in RULES if r.needs not in JUDGE_TEXT})
        RuleChecker(for_text, dataset, own, blocked).apply_rules()
        if options.generalise and own.left.any():
            generalise(own, options, terms)
        if dropped := int((~own.left).sum()):
            funnel.notes.append(
                f"Additional captions removed for failing a rule: {dropped:,} of {len(others):,}."
            )
    results = (text if passed else None for text, passed in zip(_texts(own.rows), own.left, strict=True))
    old_texts = _texts(before)

    def filtered(batch: pa.Table) -> pa.Table:
        lists = []
        for captions, new in zip(batch[CAPTIONS].to_pylist(), batch["text"].to_pylist(), strict=True):
            old = next(old_texts)
            judged = (new if text == old else next(results) for text in captions if text)
            lists.append([text for text in judged if text])
        return pa.table({CAPTIONS: pa.array(lists, batch[CAPTIONS].type)})

    lists = spill(map(filtered, rows.subset(positions).batches([CAPTIONS, "text"])))
    funnel.rows = overlay(rows, positions, lists, keep_others=True)


def _other_captions(batch: pa.Table) -> pa.Table:
    """One row for each caption that is neither empty nor its row's `text`."""
    lists = batch[CAPTIONS].combine_chunks()
    captions, rows = pc.list_flatten(lists), batch.drop_columns(CAPTIONS).take(pc.list_parent_indices(lists))
    is_other = pc.and_(pc.not_equal(captions, ""), pc.not_equal(captions, rows["text"].fill_null("")))
    return with_columns(rows, {"text": captions}).filter(is_other)


def _texts(rows: Rows) -> Iterator[str | None]:
    return (text for batch in rows.batches(["text"]) for text in batch["text"].to_pylist())
