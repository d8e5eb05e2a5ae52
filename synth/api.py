"""Every command as a Python function. Further keyword arguments are the command's flags, with `_` for `-`.

This module imports nothing heavy, so that `import synth` and `synth --help` are quick.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

if TYPE_CHECKING:
    from torch.utils.data import DataLoader

    from synth.data.dataset import Dataset
    from synth.report.schema import Report

__all__ = [
    "audit",
    "balance",
    "cost",
    "dedup",
    "export",
    "filter",
    "gap",
    "generate",
    "info",
    "ingest",
    "keywords",
    "kws",
    "label_errors",
    "loader",
    "mine",
    "mix",
    "not_keyword",
    "open",
    "pseudo_label",
    "query",
    "realism",
    "recipe",
    "regurgitation",
    "replay",
    "review",
    "reweight",
    "run",
    "select",
    "split",
    "spotter",
    "stage",
    "stream",
    "sweep",
    "trace",
    "ui",
    "validate",
    "verify",
]

PathLike: TypeAlias = "str | os.PathLike[str]"
Data: TypeAlias = "Dataset | PathLike"


def stage(name: str, /, out: PathLike | None = None, **options: Any) -> Dataset | Report:
    """Run any registered stage by name."""
    from synth.data.storage import locate
    from synth.engine import registry
    from synth.engine.stage import Run
    from synth.progress import begin_command

    begin_command()
    given = {option: value for option, value in options.items() if value is not None}
    run = Run(None if out is None else locate(out))
    return cast("Dataset | Report", registry.build(name, given).run(run))


def _dataset(name: str, /, **options: Any) -> Dataset:
    return cast("Dataset", stage(name, **options))


def _report(name: str, /, **options: Any) -> Report:
    return cast("Report", stage(name, **options))


def open(source: Data) -> Dataset:
    """Open a dataset, a plain folder or a list of files."""
    from synth.engine.options import open_dataset
    from synth.progress import begin_command

    begin_command()
    return open_dataset(source)


def kws(words: Sequence[str], *, out: PathLike, per_word: int | None = None, **options: Any) -> Dataset:
    """Turn typed words into a balanced keyword data set."""
    return _dataset("kws", words=words, out=out, per_word=per_word, **options)


def ingest(source: PathLike, *, out: PathLike, label_column: str | None = None, **options: Any) -> Dataset:
    """Read a folder or a list of files into a dataset."""
    return _dataset("ingest", source=source, out=out, label_column=label_column, **options)


def split(source: Data, *, out: PathLike, test: float | None = None, **options: Any) -> Dataset:
    """Hold out real rows by group, balanced by class."""
    return _dataset("split", source=source, out=out, test=test, **options)


def generate(
    name: str,
    source: Data | None = None,
    *,
    out: PathLike,
    views: int | None = None,
    count: int | None = None,
    **options: Any,
) -> Dataset:
    """Run a generator."""
    from synth.engine import registry

    registry.load(name, registry.GENERATORS)
    return _dataset(name, source=source, out=out, views=views, count=count, **options)


def mix(
    *,
    real: Data | Sequence[Data] | None = None,
    synthetic: Data | Sequence[Data] | None = None,
    out: PathLike,
    fraction: float | None = None,
    **options: Any,
) -> Dataset:
    """Combine real and generated rows at a chosen share."""
    return _dataset("mix", real=real, synthetic=synthetic, out=out, fraction=fraction, **options)


def gap(real: Data, other: Data, **options: Any) -> Report:
    """Measure how far one set lies from real data."""
    return _report("gap", real=real, other=other, **options)


def realism(source: Data, *, real: Data, out: PathLike, **options: Any) -> Dataset:
    """Keep or weight generated rows by how real they look."""
    return _dataset("realism", source=source, real=real, out=out, **options)


def validate(source: Data, *, test: Data | None = None, **options: Any) -> Report:
    """Train small models with and without the generated rows, and test them on real ones."""
    return _report("validate", source=source, test=test, **options)


def sweep(*, real: Data, synthetic: Data, test: Data | None = None, **options: Any) -> Report:
    """Find the synthetic share that helps most."""
    return _report("sweep", real=real, synthetic=synthetic, test=test, **options)


def loader(source: Data, batch_size: int = 64, **options: Any) -> DataLoader[Any]:
    """Stream a dataset as augmented training batches."""
    from synth.loading.loader import make_loader

    return make_loader(open(source), batch_size, **options)


def dedup(source: Data, *, out: PathLike, against: Data | None = None, **options: Any) -> Dataset:
    """Drop exact and near copies, or rows that match another set."""
    return _dataset("dedup", source=source, out=out, against=against, **options)


def regurgitation(source: Data, *, real: Data | None = None, out: PathLike, **options: Any) -> Dataset:
    """Find and drop generated samples that copy training samples."""
    return _dataset("regurgitation", source=source, real=real, out=out, **options)


def filter(source: Data, *, out: PathLike, **options: Any) -> Dataset:
    """Drop rows by rule, by concept, or for a poor caption."""
    return _dataset("filter", source=source, out=out, **options)


def audit(before: Data, after: Data, **options: Any) -> Report:
    """Show how a filter shifted words and labels."""
    return _report("audit", before=before, after=after, **options)


def reweight(source: Data, *, out: PathLike, **options: Any) -> Dataset:
    """Weight the rows that a filter kept, to undo its bias."""
    return _dataset("reweight", source=source, out=out, **options)


def select(
    source: Data, *, out: PathLike, method: str | None = None, keep: float | None = None, **options: Any
) -> Dataset:
    """Keep the part of a set that is most worth training on."""
    return _dataset("select", source=source, out=out, method=method, keep=keep, **options)


def label_errors(source: Data, *, out: PathLike, **options: Any) -> Dataset:
    """Rank suspect labels and outliers for review."""
    return _dataset("label-errors", source=source, out=out, **options)


def query(source: Data, *, out: PathLike, **options: Any) -> Dataset:
    """Pick the next rows to label."""
    return _dataset("query", source=source, out=out, **options)


def pseudo_label(source: Data, *, out: PathLike, **options: Any) -> Dataset:
    """Label rows by a model, where it is confident."""
    return _dataset("pseudo-label", source=source, out=out, **options)


def cost(source: Data | None = None, **options: Any) -> Report:
    """Say whether selection paid off, and what binds."""
    return _report("cost", source=source, **options)


def spotter(source: Data, *, out: PathLike, **options: Any) -> Report:
    """Train a small keyword model, and export it as ONNX."""
    return _report("spotter", source=source, out=out, **options)


def stream(model: PathLike, **options: Any) -> Report:
    """Measure missed keywords against false alarms an hour."""
    return _report("stream", model=model, **options)


def mine(model: PathLike, *, out: PathLike, **options: Any) -> Dataset:
    """Collect what a keyword model wrongly fires on."""
    return _dataset("mine", model=model, out=out, **options)


def not_keyword(source: Data, *, words: Sequence[str], out: PathLike, **options: Any) -> Dataset:
    """Drop the clips that may hold a keyword."""
    return _dataset("not-keyword", source=source, words=words, out=out, **options)


def balance(source: Data, *, out: PathLike, per_class: int | None = None, **options: Any) -> Dataset:
    """Cut every class down to one size."""
    return _dataset("balance", source=source, out=out, per_class=per_class, **options)


def keywords(source: Data, *, words: Sequence[str], out: PathLike, **options: Any) -> Dataset:
    """Relabel recordings as keywords or `_unknown_`."""
    return _dataset("keywords", source=source, words=words, out=out, **options)


def run(recipe: PathLike, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Run a YAML recipe."""
    return _dataset("run", recipe=recipe, out=out, **options)


def recipe(name: PathLike, *, out: PathLike | None = None, **options: Any) -> Report:
    """Print a ready recipe, or copy it to change it."""
    return _report("recipe", recipe=name, out=out, **options)


def review(source: Data, *, out: PathLike, **options: Any) -> Dataset:
    """Apply a reviewer's decisions: accept, reject or relabel."""
    return _dataset("review", source=source, out=out, **options)


def ui(workspace: PathLike | None = None, *, port: int | None = None, **options: Any) -> Report:
    """Open the studio in a browser."""
    return _report("ui", workspace=workspace, port=port, **options)


def info(source: Data, **options: Any) -> Report:
    """Show what a dataset holds and what made it."""
    return _report("info", source=source, **options)


def trace(source: Data, id: str, **options: Any) -> Report:
    """Show a sample's ancestry."""
    return _report("trace", source=source, id=id, **options)


def replay(source: Data, id: str, *, out: PathLike, **options: Any) -> Report:
    """Make one sample again."""
    return _report("replay", source=source, id=id, out=out, **options)


def verify(source: Data, *, sample: int | None = None, **options: Any) -> Report:
    """Check every hash, and render some rows again."""
    return _report("verify", source=source, sample=sample, **options)


def export(source: Data, *, out: PathLike, format: str | None = None, **options: Any) -> Report:
    """Write a dataset in a layout that other tools read."""
    return _report("export", source=source, out=out, format=format, **options)
