"""Settling a cache's record, and saying how much room it will need."""

import numpy as np

from synth.engine.draws import Draws
from synth.engine.generator import Prepared
from synth.errors import SynthError
from synth.loading.transform import index_type

from .stage import Teacher as Stage
from .storage import RecordLayout, fields_of
from .teachers import Teacher, language_models, tokenizer_identity

TEXTS_AT_ONCE = 4096


def layout_for(stage: Stage, teacher: Teacher, prepared: Prepared) -> RecordLayout:
    rows = stage.training_rows.load()
    if models := language_models(teacher):
        identities = {tokenizer_identity(model.tokenizer) for model in models}
        if len(identities) > 1:
            raise SynthError("The language models of an ensemble must share a tokenizer.")
        longest = min(stage.max_tokens, *(model.longest or stage.max_tokens for model in models))
        prepared.values |= {"tokenizer": identities.pop(), "longest": longest}
        texts = (
            rows["text"].slice(start, TEXTS_AT_ONCE).to_pylist()
            for start in range(0, len(rows), TEXTS_AT_ONCE)
        )
        lengths = np.array(
            [len(ids) for some in texts for ids in models[0].tokenizer(some, verbose=False).input_ids]
        )
        if cut := (lengths > longest).sum():
            prepared.notes.append(f"{cut:,} texts are cut to {longest} tokens. See --max-tokens.")
        drawn, count, unit = (
            [("token", index_type(teacher.width), list[int]())],
            lengths.clip(0, longest).sum(),
            "tokens",
        )
    else:
        drawn = fields_of(stage.make_views().draw(Draws([0]), np.zeros(1, int)))
        count, unit = len(rows) * stage.view_count, "views"
    prepared.values["classes"] = teacher.classes
    layout, dense = (
        RecordLayout(stage.storage, teacher.width, stage.top_k, drawn),
        RecordLayout("dense", teacher.width, teacher.width, drawn),
    )
    if stage.storage == "dense" or (
        stage.storage == "top-k" and dense.record.itemsize <= layout.record.itemsize
    ):
        layout = dense
    size = layout.record.itemsize
    prepared.notes.append(
        f"The cache needs {count * size / 1e6:,.2f} MB: {count:,} {unit} of {size:,} bytes ({layout.form})."
    )
    return layout
