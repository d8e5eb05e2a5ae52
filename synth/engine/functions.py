"""A user's function of one sample, as a generator. A row's plan is only its seed."""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, update_wrapper
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, cast

import numpy as np
import pyarrow as pa
from pydantic import AfterValidator, Field, create_model

from synth.data import audio_tracks
from synth.data.columns import OWN, Array, Columns
from synth.data.objects import COLUMNS, SOFT_COLUMNS
from synth.data.parts import PLACE
from synth.data.positions import notes_on_leaving_out, position_columns
from synth.data.token_columns import ABOUT_THE_TEXT, notes_on_token_columns, token_columns
from synth.engine.draws import Draws
from synth.engine.generator import Augmenter, Batch, Generator, Prepared, Rendered
from synth.engine.global_random import SeededIfUsed
from synth.engine.options import COMMAS, Loose
from synth.engine.sample_values import as_pixels, as_rgb, as_text, as_wave
from synth.errors import SynthError, some

MEDIA = ("image", "audio", "text")
SETTABLE = ("label", "text", "weight")
"""Those of Synth's own columns that a function may return."""
DEFAULT_RATE = 16_000
_generators: list[type[Generator]] = []
"""Held, so that a function can be found for replay as long as the program runs."""


class SampleFunction:
    """A decorated function. Calling it calls the function.

    Args:
        function: Takes the parent if it has one, and returns a sample.
        media: The kind of sample.
        has_parent: Whether it is an augmenter.
        learned: Whether a trained model makes the samples.
        keeps_positions: Whether a parent's boxes and masks hold for its child. None if the user did not say.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        media: str,
        has_parent: bool,
        learned: bool,
        keeps_positions: bool | None = None,
    ) -> None:
        update_wrapper(self, function, updated=())
        self.function, self.media, self.keeps_positions = function, media, keeps_positions
        self.name = re.sub(r"[^\w-]", "", getattr(function, "__name__", type(function).__name__))
        self.traits = media, has_parent, learned, keeps_positions
        parameters = [*inspect.signature(getattr(function, "forward", function)).parameters.values()]
        offered = ["random", "label", *["row"] * has_parent, *["sample_rate"] * (media == "audio")]
        if has_parent and (not parameters or parameters[0].name in offered):
            raise SynthError(f"The first parameter of {self.name} must be the {media} to augment.")
        others = [p for p in parameters[has_parent:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.wants = [parameter.name for parameter in others if parameter.name in offered]
        base = FunctionAugmenter if has_parent else FunctionGenerator
        fields = MEDIA_OPTIONS[media] | _options(self.name, others, offered, base)
        self.options = [name for name in fields if name not in MEDIA_OPTIONS[media]]
        described: dict[str, Any] = {"__doc__": inspect.getdoc(function), "__module__": "user"}
        kind = cast(Any, create_model(self.name, __base__=base, **described, **fields))
        kind.name, kind.media, kind.sample_function, kind.learned = self.name, media, self, learned
        kind.reads_other_columns = "row" in self.wants
        if media == "text" and not learned:
            kind.part_size, kind.batch_sizes = 4096, dict.fromkeys(kind.batch_sizes, 4096)
        self.generator: type[Generator] = kind
        _generators.append(kind)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __reduce__(self) -> str:
        return str(vars(self).get("__qualname__", self.name))

    def transformed(self, sample: Any, sample_rate: int | None, seed: int) -> Any:
        """As a transform, which has no row to read and none to write."""
        if not self.traits[1] or {"label", "row"} & {*self.wants}:
            raise SynthError(
                f"{self.name} cannot be a loader transform, since it takes no input sample, or takes "
                "`label` or `row`. Use it with synth.generate."
            )
        offered = {
            "random": next(_random_generators(np.array([seed], np.uint64))),
            "sample_rate": sample_rate,
        }
        given = {name: offered[name] for name in self.wants}
        if self.media == "image":
            return as_pixels(self.function(as_rgb(sample), **given), sample.ndim == 2)
        return (as_text if self.media == "text" else as_wave)(self.function(sample, **given))


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def _storable(value: Any) -> Any:
    if not _is_json(value):
        raise SynthError(
            "an option is stored with the dataset, so it must be a number, a string, a list or a dict"
        )
    return value


OPTION_TYPES: dict[type, Any] = {bool: bool, str: str, int: int | float, float: float}
MEDIA_OPTIONS: dict[str, dict[str, Any]] = {
    "image": {
        "format": (
            Literal["auto", "png", "jpg", "webp"],
            Field("auto", description="The file format. auto is JPEG if the parent is lossy, and else PNG."),
        )
    },
    "audio": {
        "sample_rate": (
            Annotated[int, Field(ge=audio_tracks.RATES.start, lt=audio_tracks.RATES.stop)] | None,
            Field(
                None, description=f"The sample rate in Hz. By default the parent's, or else {DEFAULT_RATE}."
            ),
        )
    },
    "text": {},
}


def _options(
    name: str, parameters: Sequence[inspect.Parameter], offered: Sequence[str], base: type[Generator]
) -> dict[str, Any]:
    """A parameter with a plain default is an option, of that default's type."""
    fields = {}
    for parameter in parameters:
        default = parameter.default
        if parameter.name in offered or not (default is parameter.empty or _is_json(default)):
            continue
        if default is parameter.empty:
            raise SynthError(
                f"{name} has a parameter '{parameter.name}' with no default. Give it one, which makes it an "
                f"option, or use a name that Synth fills in: {some(offered)}."
            )
        if parameter.name in (*base.model_fields, *dir(base), "format", "out", "json", "media"):
            raise SynthError(f"Rename the parameter '{parameter.name}' of {name}: Synth reserves that name.")
        kind = OPTION_TYPES.get(type(default), Annotated[Loose, AfterValidator(_storable)])
        fields[parameter.name] = kind, default
    return fields


def _random_generators(seeds: Array) -> Iterator[np.random.Generator]:
    """One generator, reseeded for each sample in turn. Making a new one would take ten times as long."""
    generator, draws = np.random.Generator(np.random.PCG64(0)), Draws(seeds)
    bits = generator.bit_generator
    state: Any = bits.state
    for high, low in zip(draws.child("high").keys.tolist(), draws.child("low").keys.tolist(), strict=True):
        state["state"]["state"] = high << 64 | low
        bits.state = state
        yield generator


class Parent(NamedTuple):
    """A row's parent, decoded. Its sample is None if the row has no parent."""

    sample: Any
    sample_rate: int = DEFAULT_RATE
    child_format: tuple[Any, ...] = ("png",)


class FunctionStage(Generator):
    sample_function: ClassVar[SampleFunction]
    part_size = 128

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        return {}

    @cached_property
    def _global_random(self) -> SeededIfUsed:
        return SeededIfUsed()

    def render(self, batch: Batch) -> Sequence[Rendered]:
        return self._global_random.run(lambda reseed: self._render(batch, reseed))

    def parents_of(self, batch: Batch) -> Iterator[Parent]:
        return iter([Parent(None, vars(self).get("sample_rate") or DEFAULT_RATE)] * len(batch))

    def _render(self, batch: Batch, reseed: Callable[[int], None] | None) -> list[Rendered]:
        own, seeds, results = self.sample_function, batch["seed"], []
        given = {name: getattr(self, name) for name in own.options}
        each: dict[str, Iterator[Any]] = {}
        if "random" in own.wants:
            each["random"] = _random_generators(seeds)
        if "label" in own.wants:
            each["label"] = iter(batch.rows["label"].to_pylist())
        if "row" in own.wants:
            each["row"] = iter(batch.parents().to_pylist())
        function, copy, wants_rate = own.function, COPIES[own.media], "sample_rate" in own.wants
        named, is_text = [*each.items()], own.media == "text"
        for parent, seed in zip(self.parents_of(batch), Draws(seeds).keys.tolist(), strict=True):
            for name, values in named:
                given[name] = next(values)
            if wants_rate:
                given["sample_rate"] = parent.sample_rate
            if reseed:
                reseed(seed)
            try:
                value = function(**given) if parent.sample is None else function(copy(parent.sample), **given)
                plain = is_text and type(value) is str
                results.append(Rendered(None, {}, None, value) if plain else self._rendered(value, parent))
            except Exception as error:
                for source in batch.rows["parents"][len(results)].as_py():
                    error.add_note(f"{own.name} was augmenting the sample {source}.")
                raise
        return results

    def _rendered(self, value: Any, parent: Parent) -> Rendered:
        columns: dict[str, Any] = {}
        if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], Mapping):
            value, columns = value[0], self._columns(value[1])
        if value is None:
            return Rendered(None, columns, "the function returned None")
        if self.sample_function.media == "text":
            return Rendered(None, columns, None, as_text(value))
        from synth.data import audio, image

        if self.sample_function.media == "audio":
            if not np.isfinite(wave := as_wave(value)).all():
                return Rendered(None, columns, "not finite")
            return Rendered(audio.encode(wave, parent.sample_rate), columns)
        pixels = as_pixels(value, parent.sample is not None and parent.sample.ndim == 2)
        if self.sample_function.keeps_positions and pixels.shape[:2] != parent.sample.shape[:2]:
            raise SynthError(f"{self.name} has keeps_positions=True, but it changed an image's size.")
        chosen = vars(self)["format"]
        return Rendered(
            image.encode(pixels, *(parent.child_format if chosen == "auto" else [chosen])), columns
        )

    def _columns(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if taken := sorted({*given} & OWN - {*SETTABLE}):
            raise SynthError(f"{self.name} returned columns that Synth fills in itself: {some(taken)}.")
        columns = {name: cell.tolist() if hasattr(cell, "tolist") else cell for name, cell in given.items()}
        if "label" not in columns:
            return columns
        label = None if columns["label"] is None else str(columns["label"])
        source = self.parent_dataset()
        soft = [name for name in SOFT_COLUMNS if source and name in source.rows.column_names]
        return dict.fromkeys(soft) | columns | {"label": label}


COPIES: dict[str, Callable[[Any], Any]] = {"image": as_rgb, "audio": np.copy, "text": str}
"""A parent's views share one decoding, and a function may change its argument in place."""


class FunctionGenerator(FunctionStage):
    media: ClassVar[str]

    classes: Annotated[list[str], COMMAS] = []
    """The class labels. The samples are divided evenly among them."""

    def labels(self) -> Sequence[str | None]:
        if "label" in self.sample_function.wants and not self.classes:
            raise SynthError(f"{self.name} takes a label. List the labels with --classes.")
        return [*dict.fromkeys(self.classes)] or [None]


class FunctionAugmenter(FunctionStage, Augmenter):
    @property
    def not_inherited(self) -> tuple[str, ...]:  # type: ignore[override]
        keeps, rows = self.sample_function.keeps_positions, self.source.rows
        if keeps or self.media == "audio":
            return ()
        if self.media == "text":
            return *ABOUT_THE_TEXT, *token_columns(self.source)
        annotations = [name for name in COLUMNS if name in rows.column_names]
        if annotations and keeps is None:
            raise SynthError(
                f"These images have boxes or masks, and Synth cannot tell if {self.name} moves pixels. Give "
                "its decorator keeps_positions=True to keep them, or keeps_positions=False to leave them out."
            )
        return *annotations, *position_columns(self.source)

    def prepare(self) -> Prepared:
        if self.media == "text" and self.not_inherited:
            return Prepared(notes=notes_on_token_columns(self.source))
        return Prepared(notes=notes_on_leaving_out(self.not_inherited))

    def parents_of(self, batch: Batch) -> Iterator[Parent]:
        if self.media == "text":
            return (Parent(text or "") for text in batch.parents(names=["text"])["text"].to_pylist())
        return self._decoded(batch.parents(names=[*PLACE, "extension", "sample_rate"]))

    def _decoded(self, parents: pa.Table) -> Iterator[Parent]:
        """One parent is in memory at a time. Its views are neighbours."""
        from synth.data import audio, image

        hashes = np.array(parents["sha256"].to_pylist())
        starts = np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1]])
        distinct, views = parents.take(starts), np.diff(starts, append=len(hashes)).tolist()
        for place, data in enumerate(self.source.read(distinct)):
            if self.media == "image":
                child_format = image.format_like(data, distinct["extension"][place].as_py())
                yield from [Parent(image.decode(data), child_format=child_format)] * views[place]
            else:
                rate = vars(self)["sample_rate"] or distinct["sample_rate"][place].as_py()
                yield from [Parent(audio.decode(data, rate), rate)] * views[place]
