"""Every command as a Python function. Further keyword arguments are the command's flags, with `_` for `-`.

Editors see those arguments in `__init__.pyi`, which `docs/make_reference.py` writes from the stages.

This module imports nothing heavy, so that `import synth` and `synth --help` are quick.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar, cast

from synth.errors import SynthError
from synth.option_names import as_keyword, errors_spelt

if TYPE_CHECKING:
    from synth.data.dataset import Dataset as StoredDataset
    from synth.engine.generator import Generator
    from synth.engine.stage import Stage
    from synth.loading.loader import Loader
    from synth.notebook.dataset import Dataset
    from synth.report.schema import Report

__all__ = [
    "audit",
    "augmenter",
    "balance",
    "cost",
    "dedup",
    "diff",
    "doctor",
    "export",
    "filter",
    "forget",
    "gap",
    "gc",
    "generate",
    "generator",
    "info",
    "ingest",
    "keywords",
    "kws",
    "label_errors",
    "listen",
    "loader",
    "log",
    "mine",
    "mix",
    "not_keyword",
    "open",
    "per_batch",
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
    "similar",
    "split",
    "spotter",
    "stage",
    "stream",
    "sweep",
    "trace",
    "tune",
    "ui",
    "update",
    "validate",
    "verify",
]

PathLike: TypeAlias = "str | os.PathLike[str]"
Data: TypeAlias = "StoredDataset | PathLike | Iterable[Any] | Indexed"
"""A dataset, a view, a path, or data in memory such as a table, arrays or a torch Dataset."""
MediaKind: TypeAlias = Literal["image", "audio", "text"]
Function = TypeVar("Function", bound=Callable[..., Any])


class Decorator(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


class Indexed(Protocol):
    def __getitem__(self, position: Any, /) -> Any: ...


def stage(name: str, /, out: PathLike | None = None, **options: Any) -> Dataset | Report:
    """Run any registered stage by name.

    Args:
        name: A command or a generator, a plug-in's included.
        out: The folder or address for the result.
        options: The stage's options. None leaves an option at its default.
    """
    from synth.engine import registry

    return _run(registry.stage_class(name), out, options)


def _run(kind: type[Stage], out: PathLike | None, options: dict[str, Any]) -> Dataset | Report:
    from synth.data.storage import locate
    from synth.engine.command import call
    from synth.notebook.calls import as_options, as_result
    from synth.progress import begin_command

    begin_command()
    given = {option: value for option, value in options.items() if value is not None}
    with errors_spelt(as_keyword, kind.declared_choices()):
        built = kind.build_checked(as_options(kind, given))
        return as_result(call(built, None if out is None else locate(out)))


def _dataset(name: str, /, **options: Any) -> Dataset:
    return cast("Dataset", stage(name, **options))


def _report(name: str, /, **options: Any) -> Report:
    return cast("Report", stage(name, **options))


@errors_spelt(as_keyword)
def open(source: Data, where: str | None = None) -> Dataset:
    """Open a dataset, a version such as `DS@2`, a plain folder or a list of files.

    Args:
        source: A path, an address or data in memory. All but a dataset are read into the cache first.
        where: A SQL condition. Only the rows for which it is true are read.
    """
    from synth.data.cache_entries import trim_cache
    from synth.data.condition import Condition
    from synth.engine.options import open_dataset
    from synth.notebook.dataset import Dataset
    from synth.progress import begin_command

    begin_command()
    dataset = open_dataset(source)
    trim_cache()
    return Dataset.of(dataset if where is None else Condition(where).views([dataset])[0])


def kws(
    words: Sequence[str], *, out: PathLike | None = None, per_word: int | None = None, **options: Any
) -> Dataset:
    """Turn typed words into a balanced keyword data set.

    Args:
        words: The keywords.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        per_word: Training clips in each class: each word, `_unknown_` and `_silence_`.
        options: The other flags of `synth kws`.
    """
    return _dataset("kws", words=words, out=out, per_word=per_word, **options)


def ingest(
    source: Data,
    *,
    out: PathLike | None = None,
    label_column: str | None = None,
    text_column: str | None = None,
    **options: Any,
) -> Dataset:
    """Read a folder or a list of files into a dataset.

    Args:
        source: A folder, an archive, a table, an annotation file, or data in memory.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        label_column: The table's column of labels. By default, one with a usual heading.
        text_column: Its column of text. By default, one with a usual heading.
        options: The other flags of `synth ingest`.
    """
    return _dataset(
        "ingest", source=source, out=out, label_column=label_column, text_column=text_column, **options
    )


def split(source: Data, *, out: PathLike | None = None, test: float | None = None, **options: Any) -> Dataset:
    """Hold out real rows by group, balanced by class.

    Args:
        source: The dataset to divide. Rows that are held out already stay so.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        test: The share of the real training rows to move to the test split.
        options: The other flags of `synth split`.
    """
    return _dataset("split", source=source, out=out, test=test, **options)


def generate(
    name: str | Callable[..., Any] | type[Generator],
    source: Data | None = None,
    *,
    out: PathLike | None = None,
    views: int | None = None,
    count: int | None = None,
    **options: Any,
) -> Dataset:
    """Generate or augment samples: images, audio, speech or text.

    Args:
        name: One that `synth generate --help` lists, a decorated function, or a `Generator` class.
        source: The dataset whose training rows are the parents, for a generator that takes any.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        views: Children of each parent.
        count: Samples in all.
        options: The other flags of `synth generate NAME`.
    """
    from synth.engine.unpackaged import generator_class

    options |= {"source": source, "views": views, "count": count}
    return cast("Dataset", _run(generator_class(name), out, options))


def augmenter(media: MediaKind, *, keeps_positions: bool | None = None, learned: bool = False) -> Decorator:
    """Decorate a function that changes one sample, so that `generate` and `loader` take it.

    The function gets a uint8 image `[H, W, 3]`, a float clip `[T]` or a string, and returns the same kind.
    It also gets `random` (a NumPy generator, seeded for the sample), `label`, `row` and `sample_rate`, if it
    has parameters of those names. Its other parameters are options.

    Args:
        media: The kind of sample.
        keeps_positions: Whether an image's boxes and masks hold for its child. Annotated images need it.
        learned: Whether a trained model makes the samples, which adds one to their `depth`.
    """
    return _decorator(media, True, learned, keeps_positions)


def generator(media: MediaKind, *, learned: bool = False) -> Decorator:
    """Decorate a function that makes one sample with no parent, so that `generate` takes it.

    The function gets `random`, `label` and `sample_rate` as an augmenter does, and its other parameters are
    options.

    Args:
        media: The kind of sample.
        learned: Whether a trained model makes the samples, which adds one to their `depth`.
    """
    return _decorator(media, False, learned, None)


def _decorator(media: str, has_parent: bool, learned: bool, keeps_positions: bool | None) -> Decorator:
    from synth.engine.functions import MEDIA, SampleFunction

    if media not in MEDIA:
        decorator = "augmenter" if has_parent else "generator"
        raise SynthError(f'Name the kind of media, as in @synth.{decorator}("image"): image, audio or text.')
    return cast(
        Decorator, lambda function: SampleFunction(function, media, has_parent, learned, keeps_positions)
    )


def mix(
    *,
    real: Data | Sequence[Data] | None = None,
    synthetic: Data | Sequence[Data] | None = None,
    out: PathLike | None = None,
    fraction: float | None = None,
    **options: Any,
) -> Dataset:
    """Combine real and generated rows at a chosen share.

    Args:
        real: Datasets of real rows. Their held-out rows come along.
        synthetic: Datasets of augmented or synthetic rows.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        fraction: The share of the training rows that is not real. By default, every row is kept.
        options: The other flags of `synth mix`.
    """
    return _dataset("mix", real=real, synthetic=synthetic, out=out, fraction=fraction, **options)


def gap(real: Data, other: Data, **options: Any) -> Report:
    """Domain gap: measure how far one set lies from real data.

    Args:
        real: The real rows.
        other: The rows to judge. Of a mix, the generated ones.
        options: The other flags of `synth gap`.
    """
    return _report("gap", real=real, other=other, **options)


def realism(source: Data, *, real: Data, out: PathLike | None = None, **options: Any) -> Dataset:
    """Keep or weight generated rows by how real they look.

    Args:
        source: The generated rows. Real ones among them pass through.
        real: Its real training rows are the standard.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth realism`.
    """
    return _dataset("realism", source=source, real=real, out=out, **options)


def validate(source: Data, *, test: Data | None = None, **options: Any) -> Report:
    """Ablation: train with and without the generated rows, and test on real ones.

    Args:
        source: The dataset whose training rows are judged.
        test: Real rows to test on. By default, the source's own test split.
        options: The other flags of `synth validate`.
    """
    return _report("validate", source=source, test=test, **options)


def sweep(*, real: Data, synthetic: Data, test: Data | None = None, **options: Any) -> Report:
    """Find the synthetic share that helps most.

    Args:
        real: The real rows. Every mix has all their training rows.
        synthetic: The generated rows.
        test: Real rows on which to test the chosen share. By default, the test split of `real`.
        options: The other flags of `synth sweep`.
    """
    return _report("sweep", real=real, synthetic=synthetic, test=test, **options)


def tune(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Search for the augmentation, generated rows and soft labels that help a model most.

    Args:
        source: Your rows. `loader` and `export` follow what was chosen for them.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth tune`.
    """
    return _dataset("tune", source=source, out=out, **options)


def loader(source: Data, batch_size: int = 64, *, where: str | None = None, **options: Any) -> Loader:
    """Stream a dataset as augmented training batches.

    Args:
        source: A dataset, or a folder or list that `ingest` can read.
        batch_size: Samples in each batch.
        where: A SQL condition. Only the rows for which it is true are read.
        options: Such as `transform`, `split` and `workers`. docs/loader.md lists them.
    """
    from synth.loading.loader import make_loader

    return make_loader(open(source, where), batch_size, **options)


def per_batch(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a transform that takes a whole batch. Any other callable in a chain gets one sample at a time.

    Args:
        function: Takes a batch's media on the loader's device, and returns a batch of the same length.
    """
    from synth.loading.callables import PerBatch

    return PerBatch(function)


def dedup(
    source: Data, *, out: PathLike | None = None, against: Data | None = None, **options: Any
) -> Dataset:
    """Deduplication and decontamination: drop copies, or rows that match another set.

    Args:
        source: Images, clips or texts.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        against: Also drop the rows that match this set, such as a test set, and their descendants.
        options: The other flags of `synth dedup`.
    """
    return _dataset("dedup", source=source, out=out, against=against, **options)


def regurgitation(
    source: Data, *, real: Data | None = None, out: PathLike | None = None, **options: Any
) -> Dataset:
    """Memorisation: find and drop generated samples that copy training samples.

    Args:
        source: The generated rows. Real and augmented ones among them pass through.
        real: What the generator was trained on. By default, the real rows in and behind the source.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth regurgitation`.
    """
    return _dataset("regurgitation", source=source, real=real, out=out, **options)


def filter(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Drop rows by rule, by concept, or for a poor caption.

    Args:
        source: The rows to filter.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth filter`.
    """
    return _dataset("filter", source=source, out=out, **options)


def audit(before: Data, after: Data, **options: Any) -> Report:
    """Bias audit: show how a filter shifted words and labels.

    Args:
        before: The unfiltered rows.
        after: The filtered rows, reweighted or not.
        options: The other flags of `synth audit`.
    """
    return _report("audit", before=before, after=after, **options)


def reweight(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Importance weighting: weight the rows that a filter kept, to undo its bias.

    Args:
        source: The filtered rows.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth reweight`.
    """
    return _dataset("reweight", source=source, out=out, **options)


def select(
    source: Data,
    *,
    out: PathLike | None = None,
    method: str | None = None,
    keep: float | None = None,
    **options: Any,
) -> Dataset:
    """Coreset selection: keep the part of a set that is most worth training on.

    Args:
        source: The dataset. Held-out rows pass through.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        method: herding, k-center, prototypes, el2n, grand, forgetting or random.
        keep: The share of the training rows to keep.
        options: The other flags of `synth select`.
    """
    return _dataset("select", source=source, out=out, method=method, keep=keep, **options)


def label_errors(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Confident learning: rank suspect labels and outliers for review.

    Args:
        source: The dataset. The probe is fitted on training rows only, and then scores held-out rows too.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth label-errors`.
    """
    return _dataset("label-errors", source=source, out=out, **options)


def query(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Active learning: pick the next rows to label.

    Args:
        source: Rows with no label, and any that have one.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth query`.
    """
    return _dataset("query", source=source, out=out, **options)


def pseudo_label(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Self-training: label rows by a model, where it is confident.

    Args:
        source: Rows with a label, and rows with none.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth pseudo-label`.
    """
    return _dataset("pseudo-label", source=source, out=out, **options)


def cost(source: Data | None = None, **options: Any) -> Report:
    """Compare selection's cost with the training time that it saves.

    Args:
        source: A dataset to select from, or one that `select` made. Without one, only the arithmetic is done.
        options: The other flags of `synth cost`.
    """
    return _report("cost", source=source, **options)


def spotter(source: Data, *, out: PathLike | None = None, **options: Any) -> Report:
    """Train a small keyword model, and export it as ONNX.

    Args:
        source: Labelled clips, as `kws` makes them.
        out: The folder for the model and its report. By default, one among the cache's outputs.
        options: The other flags of `synth spotter`.
    """
    return _report("spotter", source=source, out=out, **options)


def listen(model: PathLike, file: PathLike | None = None, **options: Any) -> Report:
    """Run a keyword model on a file or a microphone.

    Args:
        model: The folder that `spotter` wrote, or one of its ONNX files.
        file: An audio file. Without one, the microphone is heard until Ctrl-C, or for `seconds`.
        options: The other flags of `synth listen`.
    """
    return _report("listen", model=model, file=file, **options)


def stream(model: PathLike, **options: Any) -> Report:
    """Measure missed keywords against false alarms an hour.

    Args:
        model: The folder that `spotter` wrote, or one of its ONNX files.
        options: The other flags of `synth stream`.
    """
    return _report("stream", model=model, **options)


def mine(model: PathLike, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Hard negative mining: collect what a keyword model wrongly fires on.

    Args:
        model: The folder that `spotter` wrote, or one of its ONNX files.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth mine`.
    """
    return _dataset("mine", model=model, out=out, **options)


def not_keyword(
    source: Data, *, words: Sequence[str], out: PathLike | None = None, **options: Any
) -> Dataset:
    """Drop the clips that may hold a keyword.

    Args:
        source: Short clips.
        words: The keywords.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth not-keyword`.
    """
    return _dataset("not-keyword", source=source, words=words, out=out, **options)


def balance(
    source: Data, *, out: PathLike | None = None, per_class: int | None = None, **options: Any
) -> Dataset:
    """Undersampling: cut every class down to one size.

    Args:
        source: A dataset, or a folder or list that `ingest` can read.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        per_class: Training rows to keep in each class. By default, as many as the smallest class has.
        options: The other flags of `synth balance`.
    """
    return _dataset("balance", source=source, out=out, per_class=per_class, **options)


def keywords(source: Data, *, words: Sequence[str], out: PathLike | None = None, **options: Any) -> Dataset:
    """Relabel recordings as keywords or `_unknown_`.

    Args:
        source: Labelled recordings. With one keyword, they need no labels.
        words: The keywords.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth keywords`.
    """
    return _dataset("keywords", source=source, words=words, out=out, **options)


def run(recipe: PathLike, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Run a YAML recipe.

    Args:
        recipe: A YAML file, or the name of a ready recipe.
        out: The folder or address for the result. By default, the recipe's own `out`.
        options: The other flags of `synth run`.
    """
    return _dataset("run", recipe=recipe, out=out, **options)


def recipe(name: PathLike, *, out: PathLike | None = None, **options: Any) -> Report:
    """Print a ready recipe, or copy it to change it.

    Args:
        name: The ready recipe.
        out: The file to copy it to.
        options: The other flags of `synth recipe`.
    """
    return _report("recipe", recipe=name, out=out, **options)


def review(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Apply a reviewer's decisions: accept, reject or relabel.

    Args:
        source: The dataset that was reviewed.
        out: The folder or address for the new dataset. By default, one among the cache's outputs.
        options: The other flags of `synth review`.
    """
    return _dataset("review", source=source, out=out, **options)


def ui(workspace: PathLike | None = None, *, port: int | None = None, **options: Any) -> Report:
    """Open the studio in a browser.

    Args:
        workspace: The folder that holds the datasets. By default, `data`.
        port: By default, the first free one from 7860. With 0, the system picks one.
        options: The other flags of `synth ui`.
    """
    return _report("ui", workspace=workspace, port=port, **options)


def info(source: Data, **options: Any) -> Report:
    """Show what a dataset holds and what made it.

    Args:
        source: A dataset, or a folder or list that `ingest` can read.
        options: The other flags of `synth info`.
    """
    return _report("info", source=source, **options)


def update(source: Data, **options: Any) -> Dataset:
    """Read a dataset's sources again, and redo only what changed.

    Args:
        source: The dataset. Its next version is written into its own folder.
        options: The other flags of `synth update`.
    """
    return _dataset("update", source=source, **options)


def log(source: Data, **options: Any) -> Report:
    """List a dataset's versions.

    Args:
        source: The dataset.
        options: The other flags of `synth log`.
    """
    return _report("log", source=source, **options)


def diff(old: Data, new: Data, **options: Any) -> Report:
    """Show how two datasets or versions differ, in rows and in options.

    Args:
        old: A dataset, a version such as `DS@1`, or a plain folder or list.
        new: The one to compare it with.
        options: The other flags of `synth diff`.
    """
    return _report("diff", old=old, new=new, **options)


def forget(*datasets: Data | Sequence[Data], where: str, yes: bool = False, **options: Any) -> Report:
    """Erase rows and all that was made from them, from every version.

    Args:
        datasets: Those to erase from.
        where: A SQL condition that is true of the rows to erase.
        yes: Erase them. Without it, the report only says what would go.
        options: The other flags of `synth forget`.
    """
    return _report("forget", datasets=_flattened(datasets), where=where, yes=yes, **options)


def gc(*datasets: Data | Sequence[Data], cache: bool = False, **options: Any) -> Report:
    """Show what old versions and the cache take, or free it.

    Args:
        datasets: Those whose old versions and stages are to go. `DS@2` frees that version alone.
        cache: Empty the cache, but for what is in use.
        options: The other flags of `synth gc`.
    """
    return _report("gc", datasets=_flattened(datasets), cache=cache, **options)


def _flattened(given: Sequence[Any]) -> list[Any]:
    return [item for each in given for item in (each if isinstance(each, list | tuple) else [each])]


def similar(source: Data, id: str, **options: Any) -> Report:
    """Find a sample's nearest neighbours.

    Args:
        source: A dataset, or a folder or list that `ingest` can read.
        id: A sample's id, or the start of it.
        options: The other flags of `synth similar`.
    """
    return _report("similar", source=source, id=id, **options)


def trace(source: Data, id: str, **options: Any) -> Report:
    """Show a sample's ancestry.

    Args:
        source: A dataset, or a folder or list that `ingest` can read.
        id: A sample's id, or the start of it.
        options: The other flags of `synth trace`.
    """
    return _report("trace", source=source, id=id, **options)


def replay(source: Data, id: str, *, out: PathLike, **options: Any) -> Report:
    """Make one sample again.

    Args:
        source: A dataset, or a folder or list that `ingest` can read.
        id: A sample's id, or the start of it.
        out: The file to write the sample to.
        options: The other flags of `synth replay`.
    """
    return _report("replay", source=source, id=id, out=out, **options)


def verify(source: Data, *, sample: int | None = None, **options: Any) -> Report:
    """Check every hash, and render some rows again.

    Args:
        source: A dataset, or a folder or list that `ingest` can read.
        sample: Rows to render again for each generator behind the dataset.
        options: The other flags of `synth verify`.
    """
    return _report("verify", source=source, sample=sample, **options)


def export(source: Data, *, out: PathLike, format: str | None = None, **options: Any) -> Report:
    """Write a dataset in a layout that other tools read.

    Args:
        source: A dataset, or a folder or list that `ingest` can read.
        out: The folder or address for the files.
        format: The layout, such as folder, parquet, webdataset, coco or yolo.
        options: The other flags of `synth export`.
    """
    return _report("export", source=source, out=out, format=format, **options)


def doctor(device: str = "auto") -> Report:
    """List this machine's devices, libraries and voices, and check each GPU path against the CPU.

    Args:
        device: The GPU to check.
    """
    return _report("doctor", device=device)
