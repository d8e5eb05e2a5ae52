"""Datasets and samples in a notebook, drawn by the app's templates with their media inside."""

from synth.commands.trace import ancestry
from synth.data.dataset import Dataset, Sample
from synth.data.media import OPAQUE
from synth.data.objects import label_shares
from synth.data.view import DatasetView
from synth.report.cards import LARGE, SMALL, Card, facts_of, row_of
from synth.report.overview import Composition, one_of_each, values_of
from synth.report.page import cell_output

ALL_SHOWN, SOME_SHOWN = 48, 24
GRID_SECONDS, SAMPLE_SECONDS = 10, 60


def dataset_html(dataset: Dataset) -> str:
    rows = dataset.rows
    shown = rows.load() if len(rows) <= ALL_SHOWN else one_of_each(rows, SOME_SHOWN)
    has_reasons = dataset.record.rejected and not isinstance(dataset, DatasetView)
    return cell_output(
        "dataset",
        name=dataset.name,
        stages=[member.record.stage for member in dataset.lineage],
        composition=Composition.of(rows),
        splits=values_of(rows, "split"),
        reasons=values_of(dataset.stored_rows, "rejected") if has_reasons else {},
        notes=dataset.notes,
        cards=[_card(dataset, sample, SMALL, GRID_SECONDS) for sample in dataset.samples(shown)],
        total=len(rows),
    )


def sample_html(dataset: Dataset, sample: Sample) -> str:
    tree = ancestry(dataset, sample["id"])
    parents = [_sample(dataset, parent) for parent in sample["parents"]]
    card, *others = (_card(dataset, each, LARGE, SAMPLE_SECONDS) for each in (sample, *parents))
    return cell_output(
        "sample",
        card=card,
        parents=others,
        tree=tree,
        facts=facts_of(dataset, card.row, tree),
        targets=[label_shares(sample.row)] if sample.row.get("soft_labels") else [],
    )


def _sample(dataset: Dataset, sample_id: str) -> Sample:
    return dataset.samples(row_of(dataset, sample_id))[0]


def _card(dataset: Dataset, sample: Sample, side: int, seconds: int) -> Card:
    if sample["media"] == OPAQUE:
        return _card(dataset, _sample(dataset, sample["parents"][0]), side, seconds).standing_for(sample.row)
    return Card.fresh(sample, side, seconds)
