"""Running the teacher on a batch of rows, giving each row's records."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from synth.data.columns import Array
from synth.data.media import OPAQUE, Media
from synth.devices import exclusive, for_device
from synth.engine.draws import Draws
from synth.engine.executor import torch_map
from synth.engine.generator import Batch, Rendered
from synth.models.batching import of_like_size
from synth.models.classifiers import Predictor

from .chats import MESSAGES
from .storage import RecordLayout
from .teachers import language_models
from .tokens import tokenize
from .views import Views

VIEWS_AT_ONCE = {"cpu": 8, "cuda": 256}
TOKENS_AT_ONCE = {"cpu": 256, "cuda": 4096}
LOGITS_AT_ONCE = 1 << 28
"""1 GiB, which limits the tokens of a model with a large vocabulary."""


@dataclass(frozen=True)
class Scorer:
    """When a cache is verified, the teacher is shown the stored draws, and not fresh ones from the seed."""

    teacher: Predictor
    layout: RecordLayout
    batch: Batch
    workers: int | None

    def views(self, views: Views, positions: Array, count: int, at_once: int | None) -> list[Rendered]:
        """For each row, `count` records: views of the sample at its position in `views`."""
        batch, layout, positions = self.batch, self.layout, np.repeat(positions, count)
        draws = Draws(np.repeat(batch["seed"], count)).at(np.tile(np.arange(count), len(batch)))
        if batch.stored:
            records = np.concatenate(self._stored())
        else:
            records = layout.records(views.draw(draws, positions), len(positions))

        def score(span: slice) -> None:
            media = views.render(positions[span], records[span], batch.device).media
            with exclusive(batch.device):
                logits = self.teacher(media)
            layout.fill(records[span], logits, None if batch.stored else draws[span])

        size = at_once or for_device(VIEWS_AT_ONCE, batch.device)
        spans = (slice(start, start + size) for start in range(0, len(records), size))
        self._for_each(score, spans, self.workers or 4)
        return [*map(_rendered, records.reshape(len(batch), count))]

    def tokens(self, longest: int) -> list[Rendered]:
        """For each row, a record for each token: the token, and the teacher's prediction of the next."""
        batch, layout, records, seeds = self.batch, self.layout, self._stored(), self.batch["seed"]
        reasons: list[str | None] = [None] * len(batch)
        if not batch.stored:
            tokenizer = language_models(self.teacher)[0].processor
            each = [*tokenize(tokenizer, batch.parents(0, ["text", MESSAGES]), longest)]
            records = [layout.records({"token": t.ids, "in_loss": t.in_loss}, len(t.ids)) for t in each]
            reasons = [tokens.rejected for tokens in each]
        places = [(row, start) for row, own in enumerate(records) for start in range(0, len(own), longest)]
        chunks = [records[row][start : start + longest] for row, start in places]

        def score(chosen: Array) -> None:
            ids = [torch.from_numpy(chunks[i]["token"].astype(np.int64)) for i in chosen]
            for i, logits in zip(chosen, self.teacher(pad_sequence(ids, batch_first=True)), strict=True):
                (row, start), length = places[i], len(chunks[i])
                draws = Draws(np.full(length, seeds[row])).at(start + np.arange(length))
                layout.fill(chunks[i], logits[:length], None if batch.stored else draws)

        budget = min(for_device(TOKENS_AT_ONCE, batch.device), LOGITS_AT_ONCE // layout.classes)
        self._for_each(score, of_like_size([*map(len, chunks)], budget), 1)
        return [*map(_rendered, records, reasons)]

    def _stored(self) -> list[Array]:
        return [np.frombuffer(data, self.layout.record).copy() for data in self.batch.stored]

    def _for_each(self, score: Callable[[Any], None], pieces: Iterable[Any], gpu_threads: int) -> None:
        """On a GPU, threads help only to decode while another runs the network."""
        list(torch_map(score, pieces, self.workers if self.batch.device == "cpu" else gpu_threads))


def _rendered(records: Array, rejected: str | None = None) -> Rendered:
    if not np.isfinite(records["log_probs"]).all():
        rejected = "the teacher's output is not finite"
    return Rendered(rejected=rejected) if rejected else Rendered(Media(records.tobytes(), OPAQUE))
