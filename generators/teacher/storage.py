"""The fixed-width record of one view: its drawn values, and the teacher's output in one of three forms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from synth.data.columns import Array
from synth.devices import float64_device
from synth.engine.draws import Draws
from synth.loading.transform import index_type

Form = Literal["dense", "top-k", "sampled"]
Field = tuple[str, str, list[int]]
"""A name, a NumPy type and a shape."""
LOWEST = -1000.0
"""The least log-probability. A teacher's minus infinity would make the loss NaN."""


def fields_of(drawn: dict[str, Array]) -> list[Field]:
    return [
        (name, values.dtype.newbyteorder("<").str, list(values.shape[1:])) for name, values in drawn.items()
    ]


@dataclass(frozen=True)
class RecordLayout:
    form: Form
    classes: int
    kept: int
    """Entries in each record."""
    drawn: list[Field]
    """The fields that come before the teacher's output: a view's drawn values, or a token."""
    temperature: float = 1
    """What the teacher's logits are divided by."""

    @classmethod
    def choose(cls, form: Form, classes: int, kept: int, drawn: list[Field]) -> "RecordLayout":
        """The layout asked for, except that `top-k` becomes `dense` where that takes no more room."""
        layout, dense = cls(form, classes, kept, drawn), cls("dense", classes, classes, drawn)
        is_small = form == "top-k" and dense.record.itemsize <= layout.record.itemsize
        return dense if form == "dense" or is_small else layout

    @cached_property
    def record(self) -> np.dtype[Any]:
        fields = [*self.drawn, ("log_probs", "<f2", [self.kept])]
        if self.form != "dense":
            fields.append(("indices", index_type(self.classes), [self.kept]))
        if self.form == "top-k":
            fields.append(("log_tail", "<f2", []))
        return np.dtype([(name, kind, tuple(shape)) for name, kind, shape in fields])

    def records(self, drawn: dict[str, Array], count: int) -> Array:
        records = np.zeros(count, self.record)
        for name, _, _ in self.drawn:
            records[name] = drawn[name]
        return records

    def fill(self, records: Array, logits: Any, draws: Draws | None) -> None:
        """Write the teacher's output. With no `draws`, the records keep the classes that they have."""
        import torch

        log_probs = (logits.float() / self.temperature).log_softmax(-1).clamp_min_(LOWEST)
        if self.form == "dense":
            records["log_probs"] = log_probs.cpu().numpy()
            return
        if draws is None:
            indices = torch.from_numpy(records["indices"].astype(np.int64)).to(logits.device)
        elif self.form == "top-k":
            indices = log_probs.topk(self.kept).indices
        else:
            # Evenly spaced points from one random start: unbiased, and less noisy than separate draws.
            edges = log_probs.exp().to(float64_device(logits.device)).cumsum(-1, dtype=torch.float64)
            points = edges.new_tensor((np.arange(self.kept) + draws.uniform("start", shape=1)) / self.kept)
            indices = torch.searchsorted(edges, points * edges[:, -1:], right=True).to(logits.device)
            indices = indices.clamp_max(self.classes - 1)
        records["indices"], records["log_probs"] = (
            indices.cpu().numpy(),
            log_probs.gather(-1, indices).cpu().numpy(),
        )
        if self.form == "top-k":
            records["log_tail"] = log_probs.scatter(-1, indices, LOWEST).logsumexp(-1).cpu().numpy()

    def divergence(self, stored: Array, again: Array) -> float:
        """The mean KL divergence over the stored entries, in a form that no entry can make negative."""
        old, new = (self._entries(records) for records in (stored, again))
        weights = 1 / self.kept if self.form == "sampled" else np.exp(old)
        change = (new - old).clip(None, 50)
        return float((weights * (np.expm1(change) - change)).sum(-1).mean())

    def _entries(self, records: Array) -> Array:
        tail = [records["log_tail"][:, None]] if self.form == "top-k" else []
        return np.concatenate([records["log_probs"], *tail], 1).astype(np.float64)
