"""Every command as a Python function. A flag such as `--per-class` is the keyword argument `per_class`.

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
    """Run any command or generator by name, including those that plug-ins add.

    Args:
        name: The name of the command or generator, such as "dedup" or "flip".
        out: The folder or URL to write the result to.
        options: Its options, as keyword arguments. None leaves an option at its default.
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
        source: A path, a URL such as `s3://...`, or data in memory such as a DataFrame or arrays. Anything
            that is not a Synth dataset yet is first ingested into the cache.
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
    """Generate a balanced keyword spotting dataset from typed words.

    Args:
        words: The keywords or phrases to synthesise.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        per_word: The number of training clips for each word, for `_unknown_` and for `_silence_`.
        options: Any other option of `synth kws`, as a keyword argument.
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
    """Read files, a table or data in memory into a dataset.

    Args:
        source: A folder, an archive, a table, an annotation file, or data in memory.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        label_column: The table column that holds the labels. By default, one named like `label` or `class`.
        text_column: The table column that holds the text. By default, one named like `text` or `caption`.
        options: Any other option of `synth ingest`, as a keyword argument.
    """
    return _dataset(
        "ingest", source=source, out=out, label_column=label_column, text_column=text_column, **options
    )


def split(source: Data, *, out: PathLike | None = None, test: float | None = None, **options: Any) -> Dataset:
    """Hold out real rows for testing, stratified by class and keeping groups together.

    Generated rows that descend from a held-out row are dropped, so nothing leaks into training.

    Args:
        source: The dataset to divide. Rows that are already held out stay held out.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        test: The fraction of the real training rows to move to the test split.
        options: Any other option of `synth split`, as a keyword argument.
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
        name: A generator that `synth generate --help` lists, a function decorated with `augmenter` or
            `generator`, or a subclass of `synth.plugin.Generator`.
        source: The dataset whose training rows are augmented. Leave it out for a generator with no input.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        views: The number of samples to make from each training row of `source`.
        count: The total number of samples to make.
        options: Any other option of `synth generate NAME`, as a keyword argument.
    """
    from synth.engine.unpackaged import generator_class

    options |= {"source": source, "views": views, "count": count}
    return cast("Dataset", _run(generator_class(name), out, options))


def augmenter(media: MediaKind, *, keeps_positions: bool | None = None, learned: bool = False) -> Decorator:
    """Decorate a function that augments one sample, for use with `generate` and `loader`.

    The function gets a uint8 image `[H, W, 3]`, a float clip `[T]` or a string, and returns the same kind.
    It also gets `random` (a NumPy generator, seeded for the sample), `label`, `row` and `sample_rate`, if it
    has parameters of those names. Its other parameters need defaults, and become options of `generate`.

    Args:
        media: The kind of sample: "image", "audio" or "text".
        keeps_positions: True if the function moves no pixels, so that boxes and masks are copied to the new
            image. False leaves them out. It is required for annotated images. For text, True keeps columns
            such as `tokens` and `ner_tags`, which are otherwise left out.
        learned: True if a trained model makes the samples. They then count as synthetic, and their `depth`
            (the number of models between them and real data) goes up by one.
    """
    return _decorator(media, True, learned, keeps_positions)


def generator(media: MediaKind, *, learned: bool = False) -> Decorator:
    """Decorate a function that makes one sample from scratch, for use with `generate`.

    The function returns a uint8 image `[H, W, 3]`, a float clip `[T]` or a string. It gets `random` (a NumPy
    generator, seeded for the sample), `label` and `sample_rate`, if it has parameters of those names. Its
    other parameters need defaults, and become options of `generate`.

    Args:
        media: The kind of sample: "image", "audio" or "text".
        learned: True if a trained model makes the samples. Their `depth` (the number of models between them
            and real data) is then 1.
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
    """Combine real and generated rows in a chosen proportion.

    Args:
        real: One or more datasets of real rows. Their validation and test rows are kept.
        synthetic: One or more datasets of augmented or synthetic rows.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        fraction: The fraction of the training rows that are generated. By default, every row is kept.
        options: Any other option of `synth mix`, as a keyword argument.
    """
    return _dataset("mix", real=real, synthetic=synthetic, out=out, fraction=fraction, **options)


def gap(real: Data, other: Data, **options: Any) -> Report:
    """Domain gap: measure how far a dataset is from real data.

    Args:
        real: The real data to compare with.
        other: The data to measure. If it is a mix, only its generated rows are used.
        options: Any other option of `synth gap`, as a keyword argument.
    """
    return _report("gap", real=real, other=other, **options)


def realism(source: Data, *, real: Data, out: PathLike | None = None, **options: Any) -> Dataset:
    """Keep or weight generated rows by how real they look.

    Args:
        source: The generated rows to score. Any real rows among them are kept unchanged.
        real: The dataset whose real training rows are the reference.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth realism`, as a keyword argument.
    """
    return _dataset("realism", source=source, real=real, out=out, **options)


def validate(source: Data, *, test: Data | None = None, **options: Any) -> Report:
    """Ablation: train with and without the generated rows, and test on real ones.

    Args:
        source: The dataset whose generated training rows are evaluated.
        test: Real rows to test on. By default, the source's own test split.
        options: Any other option of `synth validate`, as a keyword argument.
    """
    return _report("validate", source=source, test=test, **options)


def sweep(*, real: Data, synthetic: Data, test: Data | None = None, **options: Any) -> Report:
    """Find the fraction of synthetic data that helps a model most.

    Args:
        real: The real data. All its training rows are in every mix that is tried.
        synthetic: The generated rows to mix in.
        test: Real rows on which to test the chosen fraction. By default, the test split of `real`.
        options: Any other option of `synth sweep`, as a keyword argument.
    """
    return _report("sweep", real=real, synthetic=synthetic, test=test, **options)


def tune(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Search for the augmentation, generated rows and soft labels that help a model most.

    The result is a dataset that records the best settings. `loader` and `export` apply them.

    Args:
        source: The real training data.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth tune`, as a keyword argument.
    """
    return _dataset("tune", source=source, out=out, **options)


def loader(source: Data, batch_size: int = 64, *, where: str | None = None, **options: Any) -> Loader:
    """Stream a dataset as augmented training batches.

    Iterate over the loader once for each epoch. A batch is a dictionary with the media (`image`, `audio` or
    `text`), `label`, a soft `target` and a sample `weight`.

    Args:
        source: A dataset, or anything that `ingest` can read.
        batch_size: The number of samples in each batch.
        where: A SQL condition. Only the rows for which it is true are read.
        options: Any other loader option, such as `transform`, `size`, `split` or `workers`.
    """
    from synth.loading.loader import make_loader

    return make_loader(open(source, where), batch_size, **options)


def per_batch(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that `loader` calls it once for each batch.

    Without this, a callable in the loader's `transform` is called with one sample at a time.

    Args:
        function: A function that takes a batch's media on the loader's device, and returns as many samples.
    """
    from synth.loading.callables import PerBatch

    return PerBatch(function)


def dedup(
    source: Data, *, out: PathLike | None = None, against: Data | None = None, **options: Any
) -> Dataset:
    """Deduplication and decontamination: drop duplicates, or rows that match another set.

    Args:
        source: The dataset of images, audio clips or texts to deduplicate.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        against: Another dataset, such as a test set. Rows that match it are dropped, with their descendants.
        options: Any other option of `synth dedup`, as a keyword argument.
    """
    return _dataset("dedup", source=source, out=out, against=against, **options)


def regurgitation(
    source: Data, *, real: Data | None = None, out: PathLike | None = None, **options: Any
) -> Dataset:
    """Memorisation: find and drop generated samples that copy training samples.

    Args:
        source: The generated rows to check. Any real or augmented rows among them are kept unchanged.
        real: The generator's training data. By default, the real rows in the source and in its lineage.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth regurgitation`, as a keyword argument.
    """
    return _dataset("regurgitation", source=source, real=real, out=out, **options)


def filter(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Drop rows by rule, by concept, or for a poor caption.

    Args:
        source: The rows to filter.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth filter`, as a keyword argument.
    """
    return _dataset("filter", source=source, out=out, **options)


def audit(before: Data, after: Data, **options: Any) -> Report:
    """Bias audit: show how a filter changed the frequencies of words and labels.

    Args:
        before: The dataset before filtering.
        after: The dataset after filtering, with or without `reweight`.
        options: Any other option of `synth audit`, as a keyword argument.
    """
    return _report("audit", before=before, after=after, **options)


def reweight(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Importance weighting: weight the rows that a filter kept, to undo its bias.

    Args:
        source: The dataset after filtering.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth reweight`, as a keyword argument.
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
    """Coreset selection: keep the training rows that are most useful.

    Args:
        source: The dataset to select from. Its held-out rows are kept unchanged.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        method: The selection method: herding, k-center, prototypes, el2n, grand, forgetting or random.
        keep: The fraction of the training rows to keep.
        options: Any other option of `synth select`, as a keyword argument.
    """
    return _dataset("select", source=source, out=out, method=method, keep=keep, **options)


def label_errors(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Confident learning: rank suspect labels and outliers for review.

    Args:
        source: The dataset to check. A probe is fitted on its training rows, and scores held-out rows too.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth label-errors`, as a keyword argument.
    """
    return _dataset("label-errors", source=source, out=out, **options)


def query(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Active learning: pick the next rows to label.

    Args:
        source: The unlabelled pool, together with any rows that are labelled already.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth query`, as a keyword argument.
    """
    return _dataset("query", source=source, out=out, **options)


def pseudo_label(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Self-training: give unlabelled rows a model's label, where it is confident.

    Args:
        source: A dataset with both labelled and unlabelled rows.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth pseudo-label`, as a keyword argument.
    """
    return _dataset("pseudo-label", source=source, out=out, **options)


def cost(source: Data | None = None, **options: Any) -> Report:
    """Compare selection's cost with the training time that it saves.

    Args:
        source: A dataset to select from, or one that `select` made. Without one, nothing is trained, and
            the costs are computed from the options alone.
        options: Any other option of `synth cost`, as a keyword argument.
    """
    return _report("cost", source=source, **options)


def spotter(source: Data, *, out: PathLike | None = None, **options: Any) -> Report:
    """Train a small keyword model, and export it as ONNX.

    Args:
        source: A dataset of labelled clips, such as one that `kws` made.
        out: The folder for the model and its report. By default, a folder in Synth's cache.
        options: Any other option of `synth spotter`, as a keyword argument.
    """
    return _report("spotter", source=source, out=out, **options)


def listen(model: PathLike, file: PathLike | None = None, **options: Any) -> Report:
    """Run a keyword model on a file or a microphone.

    Args:
        model: The model folder that `spotter` wrote, or one of its ONNX files.
        file: An audio file. Without one, it listens to the microphone until Ctrl-C, or for `seconds`.
        options: Any other option of `synth listen`, as a keyword argument.
    """
    return _report("listen", model=model, file=file, **options)


def stream(model: PathLike, **options: Any) -> Report:
    """Measure a keyword model's false rejects against its false alarms per hour.

    Args:
        model: The model folder that `spotter` wrote, or one of its ONNX files.
        options: Any other option of `synth stream`, as a keyword argument.
    """
    return _report("stream", model=model, **options)


def mine(model: PathLike, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Hard negative mining: collect what a keyword model wrongly fires on.

    Args:
        model: The model folder that `spotter` wrote, or one of its ONNX files.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth mine`, as a keyword argument.
    """
    return _dataset("mine", model=model, out=out, **options)


def not_keyword(
    source: Data, *, words: Sequence[str], out: PathLike | None = None, **options: Any
) -> Dataset:
    """Make negatives: label clips `_unknown_`, and drop any that may contain a keyword.

    Args:
        source: A dataset of short clips.
        words: The keywords that the clips must not contain.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth not-keyword`, as a keyword argument.
    """
    return _dataset("not-keyword", source=source, words=words, out=out, **options)


def balance(
    source: Data, *, out: PathLike | None = None, per_class: int | None = None, **options: Any
) -> Dataset:
    """Undersampling: cut every class down to one size.

    Args:
        source: A dataset, or anything that `ingest` can read.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        per_class: The number of training rows to keep in each class. By default, the smallest class's size.
        options: Any other option of `synth balance`, as a keyword argument.
    """
    return _dataset("balance", source=source, out=out, per_class=per_class, **options)


def keywords(source: Data, *, words: Sequence[str], out: PathLike | None = None, **options: Any) -> Dataset:
    """Relabel recordings as keywords or `_unknown_`.

    Args:
        source: A dataset of labelled recordings. With a single keyword, they need no labels.
        words: The keywords. Recordings with any other label become `_unknown_`.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth keywords`, as a keyword argument.
    """
    return _dataset("keywords", source=source, words=words, out=out, **options)


def run(
    recipe: PathLike, source: Data | None = None, *, out: PathLike | None = None, **options: Any
) -> Dataset:
    """Run a YAML recipe.

    Args:
        recipe: A YAML file, or the name of a built-in recipe.
        source: The input of the first stage, replacing the one that the recipe gives.
        out: The folder or URL to write the result to. By default, the recipe's own `out`.
        options: Any other option of `synth run`, as a keyword argument.
    """
    return _dataset("run", recipe=recipe, source=source, out=out, **options)


def recipe(name: PathLike, *, out: PathLike | None = None, **options: Any) -> Report:
    """Show a built-in recipe, or copy it to a file that you can edit.

    Args:
        name: The name of the recipe, such as "wake-word".
        out: The file to copy it to. Without one, the recipe's text is returned in the report.
        options: Any other option of `synth recipe`, as a keyword argument.
    """
    return _report("recipe", recipe=name, out=out, **options)


def review(source: Data, *, out: PathLike | None = None, **options: Any) -> Dataset:
    """Apply a reviewer's decisions: accept, reject or relabel.

    Args:
        source: The dataset that was reviewed.
        out: The folder or URL to write the dataset to. By default, a folder in Synth's cache.
        options: Any other option of `synth review`, as a keyword argument.
    """
    return _dataset("review", source=source, out=out, **options)


def ui(workspace: PathLike | None = None, *, port: int | None = None, **options: Any) -> Report:
    """Open the studio in a browser.

    Args:
        workspace: The folder that holds the datasets. By default, `data`.
        port: The port to serve on. By default, the first free one from 7860. With 0, the system picks one.
        options: Any other option of `synth ui`, as a keyword argument.
    """
    return _report("ui", workspace=workspace, port=port, **options)


def info(source: Data, **options: Any) -> Report:
    """Show a dataset's size, classes and splits, and the stages that made it.

    Args:
        source: A dataset, or anything that `ingest` can read.
        options: Any other option of `synth info`, as a keyword argument.
    """
    return _report("info", source=source, **options)


def update(source: Data, **options: Any) -> Dataset:
    """Read a dataset's sources again, and redo only what changed.

    Args:
        source: The dataset to update. Its next version is written into its own folder.
        options: Any other option of `synth update`, as a keyword argument.
    """
    return _dataset("update", source=source, **options)


def log(source: Data, **options: Any) -> Report:
    """List a dataset's versions.

    Args:
        source: The dataset, or the path or URL of its folder.
        options: Any other option of `synth log`, as a keyword argument.
    """
    return _report("log", source=source, **options)


def diff(old: Data, new: Data, **options: Any) -> Report:
    """Show how two datasets or versions differ, in rows and in options.

    Args:
        old: A dataset, a version such as `DS@1`, or anything that `ingest` can read.
        new: The dataset or version to compare it with.
        options: Any other option of `synth diff`, as a keyword argument.
    """
    return _report("diff", old=old, new=new, **options)


def forget(*datasets: Data | Sequence[Data], where: str, yes: bool = False, **options: Any) -> Report:
    """Permanently erase rows, and everything generated from them, from every version.

    Args:
        datasets: The datasets to erase the rows from.
        where: A SQL condition that selects the rows to erase.
        yes: True erases them. By default, the report only lists what would be erased.
        options: Any other option of `synth forget`, as a keyword argument.
    """
    return _report("forget", datasets=_flattened(datasets), where=where, yes=yes, **options)


def gc(*datasets: Data | Sequence[Data], cache: bool = False, **options: Any) -> Report:
    """Show the disk space that old versions and the cache use, or free it.

    With no arguments, nothing is deleted.

    Args:
        datasets: The datasets whose old versions and recipe stages to delete. `DS@2` deletes only that one.
        cache: True empties the cache, except for entries that are in use.
        options: Any other option of `synth gc`, as a keyword argument.
    """
    return _report("gc", datasets=_flattened(datasets), cache=cache, **options)


def _flattened(given: Sequence[Any]) -> list[Any]:
    return [item for each in given for item in (each if isinstance(each, list | tuple) else [each])]


def similar(source: Data, id: str, **options: Any) -> Report:
    """Find a sample's nearest neighbours.

    Args:
        source: A dataset, or anything that `ingest` can read.
        id: The sample's id, or a unique prefix of at least four characters.
        options: Any other option of `synth similar`, as a keyword argument.
    """
    return _report("similar", source=source, id=id, **options)


def trace(source: Data, id: str, **options: Any) -> Report:
    """Show a sample's ancestors, and the random values that made it.

    Args:
        source: A dataset, or anything that `ingest` can read.
        id: The sample's id, or a unique prefix of at least four characters.
        options: Any other option of `synth trace`, as a keyword argument.
    """
    return _report("trace", source=source, id=id, **options)


def replay(source: Data, id: str, *, out: PathLike, **options: Any) -> Report:
    """Regenerate one sample from its recorded parameters, and write it to a file.

    Args:
        source: A dataset, or anything that `ingest` can read.
        id: The sample's id, or a unique prefix of at least four characters.
        out: The file to write. Its extension must be that of the sample.
        options: Any other option of `synth replay`, as a keyword argument.
    """
    return _report("replay", source=source, id=id, out=out, **options)


def verify(source: Data, *, sample: int | None = None, **options: Any) -> Report:
    """Check a dataset's hashes, and that its generated samples can be reproduced.

    The report's `ok` is False if anything fails.

    Args:
        source: A dataset, or anything that `ingest` can read.
        sample: The number of rows to regenerate for each generator in the dataset's lineage.
        options: Any other option of `synth verify`, as a keyword argument.
    """
    return _report("verify", source=source, sample=sample, **options)


def export(source: Data, *, out: PathLike, format: str | None = None, **options: Any) -> Report:
    """Write a dataset in a layout that other tools read.

    Args:
        source: A dataset, or anything that `ingest` can read.
        out: The folder or URL to write the files to.
        format: The layout, such as folder, parquet, webdataset, coco or yolo.
        options: Any other option of `synth export`, as a keyword argument.
    """
    return _report("export", source=source, out=out, format=format, **options)


def doctor(device: str = "auto") -> Report:
    """List this machine's devices, libraries and voices, and check each GPU path against the CPU.

    Args:
        device: The GPU to check, such as "cuda:1" or "mps". With "auto", it is found automatically.
    """
    return _report("doctor", device=device)
