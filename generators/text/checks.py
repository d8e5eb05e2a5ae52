"""Rejecting texts that have lost their parent's meaning or their label."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from synth.data.columns import Array
from synth.engine.generator import Batch, Generator, Prepared, Rendered
from synth.engine.options import Role, Share
from synth.models.pins import ModelName, pin
from synth.models.pretrained import Pretrained
from synth.models.vectors import unit

from .rewriter import Rewriter

if TYPE_CHECKING:
    from .judge import Judge

DRIFTED = "its meaning is too far from its parent's"
DISPUTED = "the probe disputes its label"


class Checked(Generator):
    """A text generator whose rows are compared with the real ones."""

    min_similarity: Annotated[Share, Role.ADDED] = 0.85
    """Reject a rewrite if the cosine similarity between its embedding and the original's is below this. 0
    turns the check off."""
    min_confidence: Annotated[Share | None, Role.ADDED] = None
    """Reject a text if a linear probe, fitted on the real training rows, has less confidence than this in its
    label. Confidence is p(label) / (p(label) + p(likeliest other label)). By default 0.9, or lower if few
    real rows reach that. 0 turns the check off."""
    embedder: Annotated[ModelName | None, Role.ADDED, Role.PINNED] = None
    """The embedding model for the similarity and label checks. By default MiniLM, which is English only."""

    @property
    def uses_probe(self) -> bool:
        return self.min_confidence != 0

    def pin_embedder(self, prepared: Prepared) -> None:
        from synth.models.embedder import DEFAULTS

        pin(prepared, "embedder", Pretrained.find(self.embedder or DEFAULTS["text"]))

    def checked(self, batch: Batch, results: Sequence[Rendered], are_rewrites: bool) -> list[Rendered]:
        """A replay needs no verdicts."""
        results, rows = [*results], [row for row, result in enumerate(results) if not result.rejected]
        if batch.stored or not rows or "embedder" not in self.prepared.values:
            return results

        def load(device: str) -> "Judge":
            from synth.models.embedder import Embedder

            from .judge import Judge

            assert batch.source is not None
            return Judge(Embedder("text", self.embedder, device if self.embedder else "cpu"), batch.source)

        judge, labels = self.once("judge", batch.device, load), batch.rows["label"].to_pylist()
        texts = batch.parents(names=["text"])["text"].to_pylist()
        parents = {text: judge.embed([text or ""])[0] for text in {texts[r] for r in rows if are_rewrites}}
        for row, vector in zip(rows, judge.embed([results[row].text or "" for row in rows]), strict=True):
            columns, fault = self.verdict(judge, vector, labels[row], parents.get(texts[row]))
            results[row] = replace(results[row], columns=results[row].columns | columns, rejected=fault)
        return results

    def verdict(
        self, judge: "Judge", vector: Array, label: str | None, parent: Array | None
    ) -> tuple[dict[str, Any], str | None]:
        """Columns for the row, and any reason to reject it. `parent` is the text that it rewrites.

        A rewrite need not convince the probe more than its parent does.
        """
        columns = judge.opinion(vector, label) if self.uses_probe else {}
        least = (self.min_confidence or judge.usual_threshold) if columns else 0
        if parent is not None:
            columns["parent_similarity"] = float(unit(vector[None])[0] @ unit(parent[None])[0])
            if self.min_similarity and columns["parent_similarity"] < self.min_similarity:
                return columns, DRIFTED
            least = least and min(least, judge.opinion(parent, label).get("label_confidence", 1))
        return columns, DISPUTED if columns.get("label_confidence", 1) < least else None


class CheckedRewriter(Rewriter, Checked):
    def prepare(self) -> Prepared:
        prepared = super().prepare()
        if self.min_similarity or self.uses_probe:
            self.pin_embedder(prepared)
        return prepared

    def render(self, batch: Batch) -> Sequence[Rendered]:
        return self.checked(batch, super().render(batch), are_rewrites=True)
