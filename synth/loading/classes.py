"""Class numbers, which held-out data shares with its training data even if it is loaded apart."""

import gc
import re
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from synth import progress
from synth.data.dataset import Dataset
from synth.data.labels import class_key, labels_in
from synth.data.record import holds_record
from synth.data.rows import Rows
from synth.data.storage import Location, locate
from synth.engine.options import Scope
from synth.errors import SynthError, some
from synth.formats.class_order import in_class_order
from synth.formats.listing import PROBLEM, split_named_in
from synth.formats.readers import list_source
from synth.formats.split_names import split_called
from synth.loading.settings import LoaderOptions

NAME_PIECES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


@dataclass(frozen=True, eq=False)
class Classes:
    """Names in the order of their numbers."""

    labels: list[str]
    boxes: list[str]

    @classmethod
    def of(cls, rows: Rows | pa.Table) -> "Classes":
        return cls(class_names(rows, "label", "soft_labels"), class_names(rows, "box_labels"))

    def keys(self) -> set[str]:
        return {*map(class_key, self.labels + self.boxes)}

    def followed_by(self, other: "Classes") -> "Classes":
        return Classes(_joined(self.labels, other.labels), _joined(self.boxes, other.boxes))


_in_training: weakref.WeakKeyDictionary[Classes, str] = weakref.WeakKeyDictionary()
"""Those of this process's training loaders, with the name of each one's dataset."""


def class_names(rows: Rows | pa.Table, *columns: str) -> list[str]:
    """The names in these columns, in order, with `2` before `10`."""
    return in_class_order(labels_in(rows, *columns))


def choose_classes(dataset: Dataset, settings: LoaderOptions) -> Classes:
    """A dataset's own classes, unless it is the held-out counterpart of training data that can be found.

    A training loader must hold on to the result, for later loaders to find it.
    """
    own, training = Classes.of(dataset.rows), dataset.rows.equals("split", "train")
    paths = [*dict.fromkeys(map(_split_folder, (dataset.path, _source_of(dataset))))]
    named = any(split_named_in(path.name) in ("validation", "test") for path in paths)
    held_out = not training.any() or (training.all() and named)
    if settings.classes or settings.box_classes:
        own = Classes(settings.classes or own.labels, settings.box_classes or own.boxes)
    elif held_out:
        beside = [found for path in paths for found in _beside(path, own)]
        own = _following(own, _loaded(own) or beside, dataset.name)
    elif training.all() and (loaded := _loaded(own)):
        if not settings.is_shuffled:
            return _following(own, loaded, dataset.name)
        progress.say(
            f"{dataset.name} numbers its classes differently from {loaded[0][1]}. "
            "To use one model on both, pass classes=other_loader.classes to this loader."
        )
    if settings.is_shuffled and not held_out:
        _in_training[own] = dataset.name
    return own


def _following(own: Classes, found: list[tuple[Classes, str]], name: str) -> Classes:
    if not found:
        return own
    joined = [classes.followed_by(own) for classes, _ in found]
    if any(vars(other) != vars(joined[0]) for other in joined):
        raise SynthError(
            f"{name} could be the test set of {some(dict.fromkeys(other for _, other in found))}, which "
            "number their classes differently. Pass classes=train_loader.classes."
        )
    if vars(joined[0]) != vars(own):
        progress.say(f"{name} uses the class numbers of {found[0][1]}.")
    return joined[0]


def _loaded(own: Classes) -> list[tuple[Classes, str]]:
    """The training loaders that have all these classes. None, if one numbers them just so."""

    def differing() -> list[tuple[Classes, str]]:
        found = [pair for pair in _in_training.items() if own.keys() and own.keys() <= pair[0].keys()]
        return [] if any(vars(classes) == vars(own) for classes, _ in found) else found

    if differing():
        gc.collect()  # a loader that the program has dropped may linger in a reference cycle
    return differing()


def _beside(path: Location, own: Classes) -> Iterator[tuple[Classes, str]]:
    """Training data such as `train` beside `test`, or `pets_train.csv` beside `pets_val.csv`."""
    for other in path.parent.glob("[!.]*") if split_named_in(path.name) else ():
        rests = _besides_split(other.name), _besides_split(path.name)
        if split_named_in(other.name) == "train" and (rests[0] == rests[1] or not all(rests)):
            try:
                classes = _listed(other)
            except SynthError:
                continue
            if classes.keys() & own.keys():
                yield classes, str(other)


def _besides_split(name: str) -> list[str]:
    return [piece.lower() for piece in NAME_PIECES.findall(name) if not split_named_in(piece)]


def _listed(path: Location) -> Classes:
    if holds_record(path):
        return Classes.of(Dataset(path).rows)
    entries = [
        entry
        for entry in list_source(Scope().locate(path)).entries
        if entry.is_readable and not entry.problem
    ]
    labels = {
        name
        for entry in entries
        for problem, text, label, soft in zip(
            *map(entry.cells, (PROBLEM, "text", "label", "soft_labels")), strict=True
        )
        if not entry.table or (text and not problem)
        for name in (label, *(soft or ()))
    }
    boxes = {
        found["label"] for entry in entries if entry.annotations for found in entry.annotations.objects or ()
    }
    return Classes(in_class_order({*filter(None, labels)}), in_class_order(boxes))


def _split_folder(path: Location) -> Location:
    """The folder that is named for a split, where this is `seg_test/seg_test` or `test/images`."""
    return path.parent if path.parent.name == path.name or split_called(path.parent.name) else path


def _source_of(dataset: Dataset) -> Location:
    """The user's folder or list, if just one is behind the dataset."""
    sources = [member.record.options["from"] for member in dataset.lineage if member.record.kind == "ingest"]
    return locate(sources[0]) if len(sources) == 1 else dataset.path


def _joined(first: list[str], more: list[str]) -> list[str]:
    known = {*map(class_key, first)}
    return first + [name for name in more if class_key(name) not in known]
