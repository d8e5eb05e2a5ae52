"""Running the teacher on a batch of rows, giving each row's records."""

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.engine.executor import torch_map
from synth.engine.generator import Batch
from synth.models.batching import of_like_size

from .stage import Teacher as Stage
from .teachers import Teacher, language_models
from .views import Views

VIEWS_AT_ONCE = {"cpu": 8, "cuda": 256}
TOKENS_AT_ONCE = {"cpu": 256, "cuda": 4096}


def _stored(stage: Stage, batch: Batch) -> list[Array]:
    """A check of a cache shows the teacher the stored draws, not fresh ones from the seed."""
    return [np.frombuffer(data, stage.layout.record).copy() for data in batch.stored]


def score_views(stage: Stage, teacher: Teacher, views: Views, positions: Array, batch: Batch) -> list[Array]:
    count, layout = stage.view_count, stage.layout
    positions = np.repeat(positions, count)
    draws = Draws(np.repeat(batch["seed"], count)).at(np.tile(np.arange(count), len(batch)))
    if batch.stored:
        records = np.concatenate(_stored(stage, batch))
    else:
        records = layout.records(views.draw(draws, positions), len(positions))

    def score(span: slice) -> None:
        logits = teacher(views.render(positions[span], records[span], batch.device).media)
        layout.fill(records[span], logits, None if batch.stored else draws[span])

    size = stage.batch_size or VIEWS_AT_ONCE[batch.device.partition(":")[0]]
    spans = (slice(start, start + size) for start in range(0, len(records), size))
    list(torch_map(score, spans, _workers(stage, batch)))
    return list(records.reshape(len(batch), count))


def score_tokens(stage: Stage, teacher: Teacher, batch: Batch) -> list[Array]:
    """A record for each token: the token, and what the teacher expects after it."""
    layout, seeds, records = stage.layout, batch["seed"], _stored(stage, batch)
    if not batch.stored:
        tokenizer, longest = language_models(teacher)[0].tokenizer, stage.prepared.values["longest"]
        tokens = tokenizer(batch.rows["text"].to_pylist(), truncation=True, max_length=longest).input_ids
        records = [layout.records({"token": np.array(ids)}, len(ids)) for ids in tokens]

    def score(rows: Array) -> None:
        ids = [torch.from_numpy(records[row]["token"].astype(np.int64)) for row in rows]
        for row, logits in zip(rows, teacher(pad_sequence(ids, batch_first=True)), strict=True):
            length = len(records[row])
            draws = Draws(np.full(length, seeds[row])).at(np.arange(length))
            layout.fill(records[row], logits[:length], None if batch.stored else draws)

    budget = TOKENS_AT_ONCE[batch.device.partition(":")[0]]
    list(torch_map(score, of_like_size([len(own) for own in records], budget), _workers(stage, batch)))
    return records


def _workers(stage: Stage, batch: Batch) -> int | None:
    """On a GPU, some threads decode while others wait for the network."""
    return stage.workers or (None if batch.device == "cpu" else 4)
