"""`synth.loader`: a dataset as a DataLoader of augmented batches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import pyarrow as pa
import torch
from torch.utils.data import DataLoader

from synth import progress
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.labels import CLASS_COLUMNS, labels_in, respelled, respellings
from synth.data.lineage import find
from synth.data.media import OPAQUE
from synth.data.objects import COLUMNS
from synth.data.positions import position_columns
from synth.engine.held_out_inputs import without_held_out
from synth.engine.options import Options
from synth.engine.processes import Processes
from synth.engine.replay import generator_of
from synth.errors import SynthError, some, unknown
from synth.loading.callables import Call
from synth.loading.chain import Chain, chain_for
from synth.loading.classes import Classes, choose_classes
from synth.loading.named import as_list, build_sampler
from synth.loading.reading import Reader
from synth.loading.settings import LoaderOptions
from synth.loading.stream import BatchStream, unchanged
from synth.loading.tuned import with_tuned
from synth.loading.work import Work


class OpaqueSource(Protocol):
    """The generator of opaque media, which supplies the loader's work and may add to its options."""

    loader_options: type[LoaderOptions]

    def loader_work(self, dataset: Dataset, settings: Any, all_in_workers: bool) -> Work: ...


@dataclass(frozen=True)
class EpochFollower:
    """Stands where Lightning looks for a sampler, to be told the trainer's epoch."""

    stream: BatchStream

    def set_epoch(self, epoch: int) -> None:
        """Only forwards: Fabric counts from 0 again after the loader's state has been restored."""
        if epoch > self.stream.epoch:
            self.stream.start_epoch(epoch)


class Loader(DataLoader[dict[str, Any]]):
    """A DataLoader of augmented batches. Each pass is a new epoch, with a new order and new augmentations."""

    dataset: BatchStream

    # Accelerate has no public way to say that a DataLoader shards itself. Without this mark, `prepare`
    # would shard it a second time, and `save_state` would leave it out. pyproject.toml bounds the version.
    _is_accelerate_prepared = True
    use_stateful_dataloader = True

    def __init__(self, dataset: BatchStream, sampler: None = None, batch_sampler: None = None) -> None:
        """Lightning makes a copy with these arguments when it predicts."""
        super().__init__(dataset, batch_size=None, collate_fn=unchanged)
        self.classes, self.box_classes = dataset.work.reader.classes, dataset.work.reader.box_classes
        vars(self).update(dataset.work.loader_attributes, sampler=EpochFollower(dataset))

    @property
    def rows(self) -> pa.Table:
        """The table that a batch's `index` points into. It is loaded on first use."""
        return self.dataset.table

    def __iter__(self) -> Iterator[dict[str, Any]]:  # type: ignore[override]
        return iter(self.dataset)

    @property
    def epoch(self) -> int:
        """The current epoch, counted from 0."""
        return self.dataset.epoch

    @property
    def echo(self) -> int:
        """How many times each decoded batch is used."""
        return self.dataset.echo

    def steps(self, epochs: int) -> int:
        """The total steps that this process takes in `epochs` epochs. A sampler may vary their lengths."""
        return sum(map(self.dataset.steps_in, range(epochs)))

    def record(self, batch: Mapping[str, Any], losses: torch.Tensor) -> None:
        """Report each sample's loss to the sampler. Samplers that do not use losses ignore them.

        Args:
            batch: The batch as the loader gave it.
            losses: `[N]`, as `reduction="none"` gives them.
        """
        if losses.shape != batch["index"].shape:
            raise SynthError(
                f"Expected one loss for each of {len(batch['index'])} samples, not a tensor of shape "
                f"{list(losses.shape)}. Compute them with reduction='none'."
            )
        if self.dataset.losses:
            self.dataset.losses.record(batch["index"], losses)

    def rates(self) -> dict[str, Any]:
        """The latest epoch's loading and training speeds in samples per second, for `synth.cost`."""
        stream = self.dataset
        if not stream.timings.stepping:
            raise SynthError("The loader has no timings yet. Train on a few batches first.")
        loading, stepping = stream.timings.rates(stream.settings.batch_size, stream.workers, stream.echo)
        return {"loader_rate": loading, "step_rate": stepping, "echo": stream.echo}

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch, unless `load_state_dict` has just restored a step within it."""
        stream = self.dataset
        if epoch != stream.epoch or stream.abandoned:
            stream.start_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch, for resuming. Only recorded losses differ between processes."""
        stream = self.dataset
        place = {"epoch": stream.epoch, "step": stream.step, "echo": stream.echo, "order": self._order()}
        place["sampler"] = self._sampler()
        return place | (stream.losses.state() if stream.losses else {})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from a position that `state_dict` gave."""
        sampler = self._sampler()
        if state["step"] and (state["order"], state.get("sampler", sampler)) != (self._order(), sampler):
            raise SynthError(
                "This state was saved mid-epoch with other data, order, sampler, batch size, echo or number "
                "of processes. Use the same settings, or restart the epoch with "
                f"loader.set_epoch({state['epoch']})."
            )
        stream = self.dataset
        if stream.losses:
            if len(state.get("losses", ())) != len(stream.rows):
                raise SynthError("This state holds no losses for these rows, and the sampler needs them.")
            stream.losses.load(state)
        stream.epoch, stream.step, stream.abandoned = state["epoch"], state["step"], False
        if stream.settings.echo == "auto":
            stream.echo = state["echo"]

    def _sampler(self) -> str:
        sampler = self.dataset.sampler
        return digest(type(sampler).__name__, isinstance(sampler, Options) and sampler.model_dump())

    def _order(self) -> str:
        stream = self.dataset
        names = {"batch_size", "split", "shuffle", "shuffle_buffer", "drop_last", "seed", "echo"}
        return digest(
            stream.work.reader.dataset.fingerprint, stream.shard[1], stream.settings.model_dump(include=names)
        )


def make_loader(dataset: Dataset, batch_size: int, **options: Any) -> Loader:
    if "device" in options:
        options["device"] = str(options["device"] or "auto")
    source = _opaque_source(dataset)
    settings = (source.loader_options if source else LoaderOptions).build(
        options | {"batch_size": batch_size}
    )
    settings = with_tuned(settings, dataset)
    if settings.shard and settings.shard[0] >= settings.shard[1]:
        raise SynthError(f"shard is (rank, processes), with the rank below the count, not {settings.shard}.")
    if settings.shard and settings.shard[1] > 1 and settings.echo == "auto":
        raise SynthError("With shard=, processes cannot agree on echo='auto'. Give a number.")
    device = torch.device(Processes().device(settings.device))
    classes = choose_classes(dataset, settings)
    all_in_workers = device.type == "cpu"
    if source:
        work = source.loader_work(dataset, settings, all_in_workers)
    else:
        reader = _reader(dataset, settings, classes)
        chains = chains_for(reader.kind, settings, dataset, reader.has_objects)
        reader = _with_objects_that_follow(reader, chains)
        if settings.decode == "gpu":
            from synth.loading.gpu_decoding import GpuDecodingWork

            work = GpuDecodingWork(reader, chains, settings.columns, device)
        else:
            work = Work(reader, chains, settings.columns, all_in_workers)
    for column in settings.columns:
        if column not in work.reader.rows.column_names:
            raise unknown("column", column, work.reader.rows.column_names)
    if settings.columns and any(chain.moves for chain in (*work.early, *work.late)):
        _refuse_positions(dataset, settings.columns)
    stream = BatchStream(work, settings, build_sampler(settings.sampler), device, classes)
    if stream.losses and settings.shard and settings.shard[1] > 1:
        raise SynthError("With shard=, processes cannot share their losses. Use torch.distributed instead.")
    return Loader(stream)


def _with_objects_that_follow(reader: Reader, chains: list[Chain]) -> Reader:
    """Another library's pipeline can still train a classifier or a captioner on annotated photos."""
    moving = [
        t for chain in chains for t in chain.transforms if isinstance(t, Call) and t.leaves_objects_behind
    ]
    if not (moving and reader.has_objects):
        return reader
    progress.say(
        f"{moving[0].title} may move pixels but not their boxes and masks, so batches have no 'objects'. "
        "Synth's own transforms move both."
    )
    return replace(reader, rows=reader.rows.select(n for n in reader.rows.column_names if n not in COLUMNS))


def _refuse_positions(dataset: Dataset, columns: list[str]) -> None:
    if stale := [name for name in columns if name in (*COLUMNS, *position_columns(dataset))]:
        raise SynthError(
            f"These columns hold coordinates, which the transforms would not update: {some(stale)}. "
            "Boxes and keypoints move with the image in batch['objects']. loader.rows has the stored columns."
        )


def _opaque_source(dataset: Dataset) -> OpaqueSource | None:
    if not dataset.rows.equals("media", OPAQUE).any():
        return None
    maker = find(dataset, dataset.rows.slice(0, 1, ["id"])["id"][0].as_py())[0]
    if any((maker.rows.find(batch["id"]) < 0).any() for batch in dataset.rows.batches(["id"])):
        raise SynthError(
            "Some of these rows can be read only by the generator that wrote them, so they cannot be "
            "loaded together with other rows. Mix the data first, then run that generator."
        )
    return cast(OpaqueSource, generator_of(maker))


def _reader(dataset: Dataset, settings: LoaderOptions, classes: Classes) -> Reader:
    rows = dataset.rows
    rows = rows if settings.split == "all" else rows.subset(rows.equals("split", settings.split))
    if not len(rows):
        splits = some(dataset.rows.unique("split"))
        raise SynthError(f"{dataset.name} has no {settings.split} rows. Its splits are: {splits}.")
    kinds = rows.unique("media")
    if len(kinds) > 1:
        raise SynthError(f"A loader takes one kind of media, and these rows hold {some(kinds)}.")
    for names, columns in zip((classes.labels, classes.boxes), CLASS_COLUMNS, strict=True):
        rows = respelled(rows, respellings([names, labels_in(rows, *columns)])[1], *columns)
    return Reader(
        dataset,
        rows,
        kinds[0] or "text",
        classes.labels,
        classes.boxes,
        settings.channels,
        settings.sample_rate,
        None if settings.seconds is None else max(1, round(settings.seconds * settings.sample_rate)),
    )


def chains_for(kind: str, settings: LoaderOptions, dataset: Dataset, annotated: bool = False) -> list[Chain]:
    """One for each view. Images that are `annotated` are not cut to their size, which would lose objects."""
    if settings.size is not None and kind != "image":
        raise SynthError(f"size= is for images, and this dataset holds {kind}.")
    resize = {"name": "Letterbox" if annotated else "Fit", "size": settings.size}
    shared = as_list(settings.size and resize) + as_list(settings.transform)
    views = settings.views if isinstance(settings.views, list) else [None] * settings.views
    chains = [chain_for(kind, shared + as_list(view)) for view in views]
    if settings.split == "train":
        chains = without_held_out(chains, [dataset])
    if len(chains) > 1 and any(chain.mixes for chain in chains):
        raise SynthError("Views share one target, so they cannot use MixUp, CutMix or Mosaic.")
    return chains
