"""A user's function that trains a model and returns its predictions, as the value of `--model`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from synth.data.columns import Array
from synth.engine.global_random import borrowed_generators
from synth.engine.source_hash import source_hash
from synth.engine.unpackaged import SOURCE_HASH, from_file, names_code
from synth.errors import SynthError, some
from synth.models.pins import locate

BUILT_IN = ("auto", "scratch", "probe")
LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Batches:
    """What the function trains or predicts on. Every pass over it gives the same batches."""

    _make: Callable[[], Iterable[dict[str, Any]]]
    _count: int
    classes: list[str]
    seed: int

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._make())

    def __len__(self) -> int:
        return self._count


@dataclass(frozen=True)
class UserFunction:
    name: str
    source_hash: str = ""
    function: Callable[[Batches, Batches], Any] | None = None
    """None where a recipe, a dataset or the studio named it, since those run no code."""

    def check(self) -> None:
        if self.function is None:
            raise SynthError(
                f"{self.name} is code, which runs only when you give it to --model yourself, "
                "on the command line or in Python."
            )

    def logits(self, train: Batches, test: Batches, rows: int) -> Array:
        """`[rows, classes]`, from logits, probabilities, class numbers or labels."""
        assert self.function
        with borrowed_generators() as seed:
            seed(train.seed)
            given = self.function(train, test)
        found: Array = np.asarray(given.detach().cpu().float() if hasattr(given, "detach") else given)
        classes = train.classes
        if found.shape == (rows,):
            found = np.asarray(self._numbers(found, classes)[:, None] == np.arange(len(classes)))
        if found.shape != (rows, len(classes)) or found.dtype.kind not in "biuf":
            raise SynthError(
                f"{self.name} must return scores of shape [{rows}, {len(classes)}], or one class for each of "
                f"the {rows} test rows. It returned {type(given).__name__} of shape {list(found.shape)}."
            )
        found = found.astype(np.float32)
        if np.isnan(found).any() or np.isposinf(found).any():
            raise SynthError(f"{self.name} returned scores that are not numbers (NaN or infinite).")
        if found.min() >= 0 and np.allclose(found.sum(1), 1, atol=0.01):
            return np.asarray(np.log(np.maximum(found, LEAST_PROBABILITY)))
        return np.asarray(np.maximum(found, -1e4))

    def _numbers(self, predicted: Array, classes: Sequence[str]) -> Array:
        places = {key: place for place, name in enumerate(classes) for key in (name, place)}
        if wrong := {*predicted.tolist()} - places.keys():
            raise SynthError(f"{self.name} predicted {some(wrong)}, and the classes are {some(classes)}.")
        return np.array([places[each] for each in predicted.tolist()])


def _read(given: Any, info: ValidationInfo) -> Any:
    if isinstance(given, UserFunction):
        return given
    if isinstance(given, dict) and {*given} == {"function", SOURCE_HASH}:
        return UserFunction(given["function"], given[SOURCE_HASH])
    if isinstance(given, str) and names_code(given):
        if info.context is not None:
            return UserFunction(given)
        given = from_file(given, Path())
    elif isinstance(given, str | Path):
        return given if given in BUILT_IN else locate(given, info)
    if not callable(given) or hasattr(given, "state_dict"):
        raise SynthError(
            "expected scratch, probe, a model's name, or a function that trains a new model, "
            f"not a {type(given).__name__}."
        )
    return UserFunction(getattr(given, "__name__", type(given).__name__), source_hash(given), given)


def _write(model: str | UserFunction) -> Any:
    return model if isinstance(model, str) else {"function": model.name, SOURCE_HASH: model.source_hash}


ModelChoice = Annotated[Any, PlainValidator(_read), PlainSerializer(_write)]
"""One of `BUILT_IN`, a pretrained model's name, or a `UserFunction`."""
