"""Some of a dataset's rows, as a dataset that has no folder until another is made from it."""

from functools import cached_property
from typing import Any

from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.digest import digest, sha256
from synth.data.record import Record
from synth.data.rows import Rows


class DatasetView(Dataset):
    """It is a selector's dataset like any other, and stands in the lineage of what is made from it.

    Args:
        source: The dataset.
        dropped: A mask of its kept rows.
        stage: What the lineage calls this step.
        reason: Why those rows are dropped.
        options: Recorded with the step.
    """

    def __init__(self, source: Dataset, dropped: Array, stage: str, reason: str, **options: Any) -> None:
        job = digest(stage, source.fingerprint, options, sha256(dropped.tobytes()))
        record = Record(
            kind="selector",
            stage=stage,
            job=job,
            fingerprint=job,
            options={"from": {"dataset": source.fingerprint}, **options},
            inputs=[source.fingerprint],
            drawn=source.record.drawn,
            rows=int((~dropped).sum()),
            rejected=int(dropped.sum()),
        )
        super().__init__(source.path, source, record)
        self.source, self._dropped, self._reason = source, dropped, reason

    @property
    def name(self) -> str:
        return f"{self.source.name}{self.suffix}"

    @cached_property
    def stored_rows(self) -> Rows:
        return self.source.rows.reject(self._dropped, self._reason)

    @cached_property
    def packs(self) -> list[str]:
        return []

    def ancestor(self, fingerprint: str) -> Dataset:
        return self.source if fingerprint == self.source.fingerprint else self.source.ancestor(fingerprint)
