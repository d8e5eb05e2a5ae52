"""Text transforms for the loader."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth.engine.draws import Draws
from synth.engine.options import Share
from synth.loading.chain import Chain as Compose
from synth.loading.examples import Examples
from synth.loading.transform import Plan, Transform

from .edits import Edits, Operations, edited

__all__ = ["Compose", "WordEdits"]


class WordEdits(Transform):
    """Swap, delete and insert words, as `synth generate edits` does. No text is left empty."""

    key = "edits"

    share: float = Field(0.1, gt=0, le=1)
    """The share of the words to change: at least one, and at most 32."""
    operations: Operations = ["swap", "delete", "insert"]
    """The kinds of edit to draw from. `insert` copies one of the text's words to a random position."""
    p: Share = 0.5
    """The probability that a text is edited."""

    @cached_property
    def _planner(self) -> Edits:
        return Edits.model_construct(share=self.share, operations=self.operations)  # type: ignore[call-arg]

    def plan_for(self, examples: Examples, draws: Draws) -> Plan:
        chosen, edits = np.flatnonzero(draws.chance("applied", self.p)), np.full(len(draws), None)
        texts = pa.table({"text": pa.array([examples.media[row] for row in chosen], pa.string())})
        planned = pa.array(self._planner.plan(draws[chosen], texts)["edits"]).to_pylist()
        edits[chosen] = np.fromiter(planned, object, len(chosen))
        return {"edits": edits}

    def render(self, examples: Examples, plan: Plan) -> Examples:
        pairs = [
            (text, edits and edited(text, edits))
            for text, edits in zip(examples.media, plan["edits"], strict=True)
        ]
        return replace(
            examples, media=[new if any(map(str.isalnum, new or "")) else old for old, new in pairs]
        )
