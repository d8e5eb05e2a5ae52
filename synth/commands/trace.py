"""A sample's ancestry, down to the recording, or the voice and text."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from synth.data.columns import STORAGE
from synth.data.dataset import Dataset
from synth.data.lineage import find, mixed_in
from synth.engine.measure import Measure
from synth.engine.options import Input, Role
from synth.report.schema import Report, brief

SHOWN = (
    "label",
    "text",
    "group",
    "file",
    "rejected",
    "review",
    "reviewed_label",
    "pseudo_label",
    "pseudo_labelled_by",
)


class Trace(Measure):
    """Show a sample's ancestors, and every random value that was used to make it."""

    name = "trace"
    uses_device = False

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset that has the sample."""
    id: Annotated[str, Role.POSITIONAL]
    """The sample's id, or a unique prefix of it."""

    def measure(self, device: str) -> Report:
        tree = ancestry(self.source, self.id)
        rows = self.source.stored_rows
        for row in rows.subset(rows.equals("id", tree["id"])).slice(0, 1).to_pylist():
            if row.get("review"):
                tree |= {"review": row["review"], "reviewed_label": row["label"]}
            if row.get("pseudo_labelled_by"):
                tree |= {"pseudo_label": row["label"], "pseudo_labelled_by": row["pseudo_labelled_by"]}
        return Report(title=f"Sample {tree['id']}", data=tree, notes=list(_lines(tree, "")))


def ancestry(dataset: Dataset, sample_id: str, simulated: bool = False) -> dict[str, Any]:
    """The row as it was made, with its drawn values and, nested, its parents.

    The recorded noises and rooms in it are nested too and, with `simulated`, the others.
    """
    maker, rows = find(dataset, sample_id)
    row, record = rows.to_pylist()[0], maker.record
    hidden = {*record.drawn, *STORAGE.names} - {"sha256", "media"}
    sources = dict.fromkeys(mixed_in(maker, rows, simulated)[1].to_pylist())
    named = {*row["parents"], *record.inputs}
    return {name: value for name, value in row.items() if name not in hidden and value is not None} | {
        "stage": record.stage,
        "source": record.options["from"] if record.kind == "ingest" else None,
        "drawn": {name: row[name] for name in record.drawn if row[name] is not None},
        "models": [model.model_dump() for model in record.models],
        "parents": [ancestry(dataset, parent, simulated) for parent in row["parents"]],
        "mixed_in": [ancestry(dataset, source) for source in sources if source not in named],
    }


def _lines(node: dict[str, Any], indent: str) -> Iterator[str]:
    yield f"{indent}{node['id']}  {node['origin']}, by {node['stage']}"
    values = {name: node.get(name) for name in (*SHOWN, "source")} | node["drawn"]
    yield from (f"{indent}  {name}: {brief(value)}" for name, value in values.items() if value is not None)
    for relation, key in (("parent", "parents"), ("mixed in", "mixed_in")):
        for ancestor in node[key]:
            yield f"{indent}  {relation}:"
            yield from _lines(ancestor, f"{indent}    ")
