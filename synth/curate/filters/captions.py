"""An image's further captions, each judged and rewritten as its `text` was."""

import numpy as np
import pyarrow as pa

from synth.curate.filters.funnel import Funnel
from synth.curate.filters.rewriting import generalise
from synth.curate.filters.rule_options import RuleOptions
from synth.curate.filters.rules import RULES, RuleChecker
from synth.data.columns import with_columns
from synth.data.dataset import Dataset

CAPTIONS = "captions"
JUDGE_TEXT = ("text", "captioned images")


def filter_captions(
    funnel: Funnel, options: RuleOptions, dataset: Dataset, blocked: list[str], terms: dict[str, str]
) -> None:
    """A caption that fails is taken out of its row's list, and the row stays."""
    rows = funnel.rows
    if CAPTIONS not in rows.column_names or rows[CAPTIONS].type != pa.list_(pa.string()):
        return
    listed, old_texts, new_texts = (
        c.to_pylist() for c in (rows[CAPTIONS], dataset.table["text"], rows["text"])
    )
    left = [row for row in np.flatnonzero(funnel.left).tolist() if listed[row]]
    further = [(row, text) for row in left for text in listed[row] if text and text != old_texts[row]]
    passed = {(row, old_texts[row]): new_texts[row] for row in left}
    if further:
        positions, texts = zip(*further, strict=True)
        own_rows = with_columns(rows.drop_columns(CAPTIONS).take([*positions]), {"text": [*texts]})
        own = Funnel(own_rows, np.ones(len(further), bool))
        for_text = options.model_copy(update={r.option: None for r in RULES if r.needs not in JUDGE_TEXT})
        RuleChecker(for_text, dataset, own, blocked).apply_rules()
        if options.generalise and own.left.any():
            generalise(own, options, terms)
        results = own.rows["text"].to_pylist()
        passed |= {further[i]: results[i] for i in np.flatnonzero(own.left)}
        if dropped := int((~own.left).sum()):
            funnel.notes.append(
                f"Further captions that failed and were taken out: {dropped:,} of {len(further):,}."
            )
    for row in left:
        listed[row] = [passed[row, text] for text in listed[row] if passed.get((row, text))]
    funnel.rows = with_columns(rows, {CAPTIONS: pa.array(listed, rows[CAPTIONS].type)})
