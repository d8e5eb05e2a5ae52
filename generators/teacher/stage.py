"""The teacher-logit cache."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, PositiveInt, model_validator
from rich.filesize import decimal

from synth.data.columns import Array, Columns, sizes_of, to_numpy
from synth.data.dataset import Dataset
from synth.data.media import Media
from synth.data.objects import COLUMNS as ANNOTATIONS
from synth.data.positions import position_columns
from synth.data.record import Model
from synth.data.rows import Rows
from synth.engine.draws import Draws
from synth.engine.generator import Augmenter, Batch, Prepared, Rendered
from synth.engine.options import ONE_OR_MANY, Input, Role
from synth.engine.processes import current
from synth.errors import SynthError, some
from synth.loading.chain import chain_for
from synth.loading.named import as_written, members_of
from synth.loading.transform import index_type
from synth.models.pins import ModelName, pin, pinned
from synth.models.pretrained import Pretrained
from synth.training.labeller import Labeller, fit_probe

from ..audio.named import CHAIN, NamedEffect
from ..audio.stage import default_effects, with_sounds
from .chats import has_chats
from .modules import PROBE, Module, TeacherName
from .settings import CacheLoaderOptions
from .storage import Form, RecordLayout, fields_of

if TYPE_CHECKING:
    from synth.loading.work import Work
    from synth.models.classifiers import Predictor

    from .views import Views

DEFAULT_VIEWS, DEFAULT_SIZE, LONGEST_CLIP_S = 16, 224, 10
WRITTEN = BeforeValidator(lambda given: [as_written("image", member) for member in members_of(given)])


class Teacher(Augmenter):
    """Cache a teacher's logits on augmented views for distillation. Views are stored as parameters only."""

    name = "teacher"
    libraries = ("torch", "transformers", "timm", "numba", "scipy")
    threaded = False
    tolerance, difference_name = 0.02, "KL divergence"
    loader_options: ClassVar = CacheLoaderOptions

    model: Annotated[
        list[TeacherName],
        Field(min_length=1),
        BeforeValidator(lambda m: m if isinstance(m, list | tuple) else [m]),
        Role.PINNED,
    ]
    """The teacher: a transformers or timm classifier or a causal language model (a hub name or a folder),
    `probe` for a linear probe fitted on the real rows, or a torch module in Python. Give several for an
    ensemble."""
    views: Annotated[PositiveInt | None, Field(le=10_000)] = None
    """The number of augmented views of each sample. By default 16, and always 1 for text. Training uses the
    next view in each epoch."""
    top_k: PositiveInt = 10
    """The number of classes stored for each view, with top-k or sampled storage."""
    storage: Form = "top-k"
    """How the teacher's output is stored. top-k keeps the likeliest classes and the total probability of the
    rest. sampled draws classes at random, which is unbiased. dense keeps every class, and replaces top-k when
    it is no larger."""
    temperature: Annotated[float, Field(ge=0.1, le=100), Role.ADDED] = 1
    """The distillation temperature. Only a dense cache can later be used at a different one."""
    transforms: Annotated[list[str | dict[str, Any]], WRITTEN] = ["crop", "flip", "randaugment"]
    """For images: the transforms, as `[crop, flip, {name: cutmix, p: 0.5}]`."""
    size: int | None = Field(None, ge=8, le=4096)
    """For images: the side of the square views, in pixels. By default 224, or the images' median shorter side
    if that is less."""
    effects: Annotated[list[NamedEffect] | None, CHAIN] = None
    """For audio: the effects. By default, those of the audio generator."""
    noise: Input | None = None
    """For audio: recordings of background noise."""
    rooms: Input | None = None
    """For audio: room impulse responses."""
    duration: float | None = Field(None, ge=0.05, le=60)
    """For audio: the views' length in seconds. By default the longest clip's length, up to 10."""
    sample_rate: int = Field(16_000, ge=1000, le=192_000)
    """For audio: the views' sample rate, in hertz."""
    max_tokens: int = Field(512, ge=2)
    """For language models: the maximum number of tokens in a chunk. Longer texts and chats are split into
    several chunks."""
    classes: Annotated[list[str], ONE_OR_MANY] = []
    """For a torch module: the names of its outputs. By default, the data's labels in order."""
    embedder: Annotated[ModelName | None, Role.PINNED] = None
    """For `probe`: the embedding model that the probe is fitted on."""

    @model_validator(mode="after")
    def _settle_effects(self) -> Self:
        if self.count or self.per_class:
            raise SynthError(
                "--count and --per-class do not apply: a cache covers every sample. Use --views."
            )
        if isinstance(self.source, Dataset) and self.kind == "audio":
            self.effects = with_sounds(
                default_effects() if self.effects is None else self.effects, self.noise, self.rooms
            )
        return self

    @property
    def not_inherited(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*ANNOTATIONS, *(position_columns(self.source) if self.kind == "image" else ()))

    @property
    def reads_other_columns(self) -> bool:  # type: ignore[override]
        return has_chats(self.source.rows.schema)

    @cached_property
    def training_rows(self) -> Rows:
        return self.all_training_rows(self.kind)

    @cached_property
    def kind(self) -> str:
        kinds = self.source.rows.unique("media")
        if len(kinds) != 1 or kinds[0] not in ("image", "audio", "text"):
            raise SynthError(f"A teacher takes images, audio or text, one kind at a time, not {some(kinds)}.")
        return str(kinds[0])

    def children_of(self, rows: Rows, draws: Draws) -> Array:
        if self.kind == "text" and (self.views or 1) > 1:
            raise SynthError("A text has one view only. To augment it, run a text generator first.")
        return np.ones(len(rows), int)

    @property
    def view_count(self) -> int:
        return self.views or (1 if self.kind == "text" else DEFAULT_VIEWS)

    def pools(self) -> list[Dataset]:
        """A record names a view's partner and noise by their positions."""
        mixes = self.kind == "image" and self._views_of_rows.chain.mixes
        return [dataset for dataset in self.inputs() if mixes or dataset is not self.source]

    def rows_in_part(self) -> int:
        return max(16, 8192 // self.view_count)

    def rows_in_batch(self, device: str) -> int:
        return max(1, (128 if device == "cpu" else 1024) // self.view_count)

    def prepare(self) -> Prepared:
        prepared, device = Prepared(), current().device(self.device)
        for number, model in enumerate(self.model):
            if isinstance(model, Module):
                prepared.models.append(Model(name=model.name, revision=model.revision))
            elif model != PROBE:
                pin(prepared, f"model/{number}", Pretrained.find(model))
            elif not fit_probe(prepared, self.source, self.kind, self.embedder, device):
                raise SynthError("A probe needs real training rows of two classes or more.")
        rows = self.training_rows
        if self.kind == "image":
            shorter = rows.compute(lambda batch: sizes_of(batch).min(1), "height", "width")
            prepared.values["size"] = self.size or int(min(DEFAULT_SIZE, np.median(shorter)))
        if self.kind == "audio":
            prepared.values["duration"] = self.duration or min(
                LONGEST_CLIP_S, to_numpy(rows["duration"]).max()
            )
        self.restore(prepared)
        self._prepare_layout(prepared, self.teacher(device))
        return prepared

    def _prepare_layout(self, prepared: Prepared, teacher: "Predictor") -> None:
        """Settle the cache's record, and say how much room the cache will need."""
        from .teachers import language_models
        from .tokens import prepare_tokens

        if models := language_models(teacher):
            count, unit = prepare_tokens(prepared, models, self.training_rows, self.max_tokens), "tokens"
            drawn = {"token": np.zeros(1, index_type(teacher.width))}
            drawn |= {"in_loss": np.zeros(1, bool)} if has_chats(self.source.rows.schema) else {}
        else:
            count, unit = len(self.training_rows) * self.view_count, "views"
            drawn = self._views_of_rows.draw(Draws([0]), np.zeros(1, int))
        layout = RecordLayout.choose(self.storage, teacher.width, self.top_k, fields_of(drawn))
        prepared.values |= {"classes": teacher.classes, "layout": asdict(layout)}
        del prepared.values["layout"]["temperature"]  # it is among the options
        size, form = layout.record.itemsize, layout.form
        prepared.notes.append(
            f"The cache needs {decimal(count * size)}: {count:,} {unit} of {size:,} bytes ({form})."
        )

    @cached_property
    def layout(self) -> RecordLayout:
        return RecordLayout(**self.prepared.values["layout"], temperature=self.temperature)

    def teacher(self, device: str) -> "Predictor":
        return self.once("teacher", device, self._load)

    def _load(self, device: str) -> "Predictor":
        from synth.loading.classes import class_names
        from synth.models.classifiers import classifier_for

        from . import teachers

        members: list[Predictor] = []
        for number, model in enumerate(self.model):
            if isinstance(model, Module):
                classes = self.classes or class_names(self.source.rows, "label")
                members.append(teachers.ModuleTeacher(model.get(), classes, device))
            elif model == PROBE:
                members.append(teachers.ProbeTeacher(Labeller(self.prepared, device)))
            else:
                pretrained = pinned(self.prepared.values[f"model/{number}"], Pretrained)
                members.append(classifier_for(self.kind, pretrained, device))
            members[-1].sample_rate = self.sample_rate
        return members[0] if len(members) == 1 else teachers.Ensemble(members)

    def make_views(self, classes: list[str] | None = None) -> "Views":
        from synth.loading.classes import class_names
        from synth.loading.reading import Reader

        from .views import Views, image_chain

        rows, values = self.training_rows, self.prepared.values
        rows = rows.select(name for name in rows.column_names if name not in ANNOTATIONS)
        samples = round(values["duration"] * self.sample_rate) if self.kind == "audio" else None
        classes = classes or class_names(self.source.rows, "label", "soft_labels")
        reader = Reader(self.source, rows, self.kind, classes, [], 3, self.sample_rate, samples)
        if self.kind == "image":
            return Views(reader, image_chain(self.transforms, values["size"]))
        return Views(reader, chain_for(self.kind, (self.effects or []) if self.kind == "audio" else []))

    @cached_property
    def _views_of_rows(self) -> "Views":
        return self.make_views()

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        """The views' draws follow from the row's seed, and are stored in its records, not in columns."""
        return {}

    def render(self, batch: Batch) -> Sequence[Rendered]:
        from .scoring import Scorer

        scorer = Scorer(self.teacher(batch.device), self.layout, batch, self.workers)
        if "tokenizer" in self.prepared.values:
            return scorer.tokens(self.prepared.values["longest"])
        positions = self.training_rows.find(pc.list_element(batch.rows["parents"], 0))
        return scorer.views(self._views_of_rows, positions, self.view_count, self.batch_size)

    def difference(self, stored: bytes, again: Media) -> float:
        return self.layout.divergence(
            *(np.frombuffer(data, self.layout.record) for data in (stored, again.data))
        )

    def top_classes(self, stored: bytes, most: int = 5) -> list[list[tuple[str, float]]]:
        """For each of a row's views or tokens, its likeliest classes and their probabilities."""
        names, listed = self.prepared.values["classes"], []
        for record in np.frombuffer(stored, self.layout.record):
            numbers = (
                range(self.layout.classes) if self.layout.form == "dense" else record["indices"].tolist()
            )
            found = dict(zip(numbers, np.exp(record["log_probs"].astype(float)).tolist(), strict=True))
            best = sorted(found, key=lambda number: -found[number])[:most]
            listed.append([(names[n] if names else f"token {n}", found[n]) for n in best])
        return listed

    def loader_work(self, cache: Dataset, settings: CacheLoaderOptions, all_in_workers: bool) -> "Work":
        """What `synth.loader` does for a dataset of views."""
        from .reading import CachedWork

        settings.check_against(self.prepared, self.sample_rate)
        views = self.make_views(settings.classes)
        return CachedWork(cache, views, self.layout, self.prepared.values, settings, all_in_workers)
