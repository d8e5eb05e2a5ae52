"""Labels, splits and groups that a table gives under other headings than ours. Such columns are also kept."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from synth.errors import some
from synth.formats.cell_table import CellTable, keys_of
from synth.formats.listing import has_media_ending
from synth.formats.split_names import split_called, split_mentioned, words_in

LABELS = (
    *("classname", "classlabel", "labelname", "categoryname", "labels", "target", "primarylabel"),
    *("species", "breed", "diagnosis", "dx", "intent", "sentiment", "emotion", "genre", "command", "choice"),
    *("classid", "labelid", "categoryid", "eventlabel", "scenelabel"),
)
SPLITS = ("set", "subset", "partition", "dataset", "datasplit", "usage", "phase", "stage", "fold")
VAGUE_SPLITS = ("usage", "phase", "stage")
"""Headings that often mean something else."""
SPLIT_HEADING = re.compile(r"split|partition|train.*(test|val)|test.*train")
FORMER = re.compile(r"source|orig|old|prev")
"""How the heading starts of a split that rows had in another dataset."""
CELEBA = {"0": "train", "1": "validation", "2": "test"}
FLAG_WORDS = {"is", "in", "for", "use", "used", "flag"}
PEOPLE = ("patient", "subject", "participant", "speaker", "spk", "client", "person", "user", "writer")
SUBJECTS = re.compile("patient|subject|participant|speaker|spk", re.IGNORECASE)
"""People whom the rows are about, and so a group even if there is only one."""
OCCASIONS = ("lesion", "study", "session", "video", "recording", "series", "slide")
GROUPS = (
    "groupid",
    *(person + ending for person in PEOPLE for ending in ("id", "", "number", "no", "name")),
    "caseid",
    *(thing + ending for thing in OCCASIONS for ending in ("id", "uid", "instanceuid")),
    "session",
)
"""Coarsest first."""
TRUTH = {
    **dict.fromkeys(("1", "true", "yes", "y", "t"), True),
    **dict.fromkeys(("0", "false", "no", "n", "f"), False),
}
NO_GROUP = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "unknown", "-", "?"}
WHOLE_FLOAT = re.compile(r"(\d+)\.0")
FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
MAX_LABEL_WORDS = 6
MAX_SPLIT_NAMES = 100


@dataclass
class Implied:
    headings: list[str]
    values: Iterable[Any]
    """One for each row. It may be a stream, which is read once."""

    @property
    def origin(self) -> str:
        return f"the column{'s' * (len(self.headings) > 1)} {some(self.headings)}"


def squeezed(heading: str) -> str:
    """`PatientID`, `patient_id` and `Patient ID` are one heading."""
    return re.sub(r"[\s_.-]", "", heading.lower())


def is_guessed_group(origin: str, stated: Iterable[str]) -> bool:
    """Whether groups came from columns of `GROUPS`, and from none of the `stated` headings."""
    named = re.fullmatch(r"the columns? (.*)", origin)
    headings = {squeezed(heading) for heading in named[1].split(", ")} if named else set()
    return bool(headings) and headings <= {*GROUPS} - {*map(squeezed, stated)}


def _among(headings: Iterable[str], usual: Iterable[str]) -> list[str]:
    by_squeezed = {squeezed(heading): heading for heading in headings}
    return [by_squeezed[name] for name in usual if name in by_squeezed]


def plain_value(cell: Any) -> str:
    """7, 7.0 and "7" are one value: pandas writes whole numbers as floats in a column that has blanks."""
    text = "" if cell is None else str(cell)
    return whole[1] if (whole := WHOLE_FLOAT.fullmatch(text)) else text


def _truth(cell: Any) -> bool | None:
    return TRUTH.get(plain_value(cell).lower())


def implied_groups(table: CellTable, own: str | None, chosen: str | None, spare: list[str]) -> Implied | None:
    """The coarsest column. Where its cell is blank, the next one groups the row, or else nothing does."""
    if chosen:
        headings = _among(table.headings, [squeezed(chosen)])
    else:
        annotations = (
            _binary(table, spare) if _among(spare, PEOPLE) else []
        )  # `person` beside `car` is a class
        headings = [
            *filter(None, [own]),
            *(h for h in _among(spare, GROUPS) if len(annotations) < 2 or h not in annotations),
        ]
    filled = [heading for heading in headings if any(table.map(group_in, heading))]
    if not filled:
        return Implied([], repeat(None, table.size)) if own else None
    groups, used = partial(table.map, group_in, filled[0]), filled[:1]
    for heading in filled[1:]:
        pairs = zip(groups(), table.map(group_in, heading), strict=True)
        if strays := {finer: f"{heading} {finer}" for group, finer in pairs if finer and not group}:
            pairs = zip(groups(), table.map(group_in, heading), strict=True)
            strays |= {finer: group for group, finer in pairs if group and finer in strays}
            groups = partial(_or_finer, groups, table, heading, strays)
            used.append(heading)
    return Implied(used, groups())


def _or_finer(
    groups: Callable[[], Iterator[Any]], table: CellTable, heading: str, strays: dict[str, str]
) -> Iterator[Any]:
    pairs = zip(groups(), table.map(group_in, heading), strict=True)
    return (group or strays.get(finer) for group, finer in pairs)


def divides_people(table: CellTable, heading: str) -> bool:
    """Whether a column named `group` is the arm of a study or the like, with one person in several."""
    for person in _among(table.headings, (f"{person}id" for person in PEOPLE)):
        people, groups = (keys_of(table.map(group_in, name)) for name in (person, heading))
        stated = np.flatnonzero((people != hash(None)) & (groups != hash(None)))
        order = stated[np.argsort(people[stated])]
        if ((np.diff(people[order]) == 0) & (np.diff(groups[order]) != 0)).any():
            return True
    return False


def group_in(cell: Any) -> str | None:
    return None if (text := plain_value(cell)).lower() in NO_GROUP else text


def implied_splits(table: CellTable, spare: list[str], note: Callable[[str], object]) -> Implied | None:
    """A column in which most cells name splits, or one of true and false such as fastai's `is_valid`."""
    spare = [h for h in spare if not FORMER.match(squeezed(h)) and squeezed(h) not in LABELS]
    usual = _among(spare, SPLITS) + [h for h in spare if SPLIT_HEADING.search(squeezed(h))]
    for heading in dict.fromkeys(usual + spare):
        counts, is_clear = _counts(table, heading), heading in usual and squeezed(heading) not in VAGUE_SPLITS
        if splits := _splits_by_cell(heading, counts, heading in usual, is_clear):
            if unknown := sorted(cell for cell in counts if not splits[cell]):
                note(
                    f"In the column {heading}, {some(unknown)} names no split, so such rows are not held out."
                )
            return Implied([heading], map(splits.get, map(str, table.cells(heading))))
        if counts and is_clear and not _flagged_split(heading, spare):
            note(
                f"The column {heading} is not used for splits: its values are not train, validation or test."
            )
    columns: dict[str, Iterator[str | None]] = {}
    flagged = {heading: split for heading in spare if (split := _flagged_split(heading, spare))}
    for heading in sorted(
        flagged, key=lambda heading: ("test", "validation", "train").index(flagged[heading])
    ):
        flags, split = Counter(table.map(_truth, heading)), flagged[heading]
        if "valid" in words_in(heading) and flags[True] > 0.75 * table.size:
            note(f"The column {heading} is not used for splits: it is mostly true, so may mean 'checked'.")
        elif flags[True] or flags[False]:
            told = {True: split, False: "test" if split == "train" else None}
            columns[heading] = map(told.get, table.map(_truth, heading))
    firsts = (next(filter(None, splits), None) for splits in zip(*columns.values(), strict=True))
    return Implied([*columns], firsts) if columns else None


def _counts(table: CellTable, heading: str) -> Counter[str]:
    """Counting stops once there are too many values for names of splits."""
    counts: Counter[str] = Counter()
    for cells in table.batches(heading):
        counts.update(str(cell) for cell in cells if cell is not None)
        if len(counts) > MAX_SPLIT_NAMES:
            break
    return counts


def _splits_by_cell(
    heading: str, counts: Counter[str], is_usual: bool, is_clear: bool
) -> dict[str, str | None] | None:
    """Under a heading that need not mean splits, the cells must name training rows and held-out ones."""
    if not counts or len(counts) > MAX_SPLIT_NAMES:
        return None
    if squeezed(heading) == "partition" and {*counts} == {*CELEBA} and 2 * counts["0"] > counts.total():
        return {**CELEBA}
    splits = {cell: split_called(cell) for cell in counts}
    named = {*filter(None, splits.values())}
    has_both = "train" in named and len(named) > 1
    if 2 * sum(counts[cell] for cell in counts if splits[cell]) < counts.total():
        return None
    if not (is_clear or has_both or (is_usual and all(splits.values()))):
        return None
    return {cell: split_mentioned(cell) for cell in counts}


def _flagged_split(heading: str, headings: list[str]) -> str | None:
    """The split of `is_training_img`, `in_test_set` or `holdout`. `train` or `test` alone may be a class."""
    words = words_in(re.sub(r"^is(?=train|test|val|hold)", "is_", heading, flags=re.IGNORECASE))
    is_pair = len(_among(headings, ("train", "test"))) == 2
    if (len(words) == 1 and words != ["holdout"] and not is_pair) or {"dev", "development"} & {*words}:
        return None
    return split_called(" ".join(word for word in words if word not in FLAG_WORDS))


def implied_labels(
    table: CellTable, spare: list[str], lone: bool, note: Callable[[str], object]
) -> Implied | None:
    """A usual heading over short values; or columns of 0 and 1 with one 1 in each row; or the only column."""
    spare = [heading for heading in spare if heading != "unnamed"]
    for heading in _among(spare, LABELS) or (spare if lone and len(spare) == 1 else []):
        if _are_classes(table, heading):
            return Implied([heading], table.map(lambda cell: plain_value(cell) or None, heading))
    binary = _binary(table, spare)
    if len(binary) < 2:
        return None
    if all(sum(flags) == 1 for flags in _flags(table, binary)):
        return Implied(binary, (binary[flags.index(True)] for flags in _flags(table, binary)))
    note(f"The columns {some(binary)} are not read as one-hot labels: some rows have no 1, or several.")
    return None


def _flags(table: CellTable, headings: list[str]) -> Iterator[tuple[bool, ...]]:
    return zip(*(table.map(_truth, heading) for heading in headings), strict=True)


def _binary(table: CellTable, headings: list[str]) -> list[str]:
    return [heading for heading in headings if None not in table.map(_truth, heading)]


def _are_classes(table: CellTable, heading: str) -> bool:
    """Not sentences, measurements, addresses or files."""
    if table.types(heading) & {list, dict, bytes}:
        return False
    words = []
    for value in filter(None, table.distinct(plain_value, heading)):
        if FRACTION.fullmatch(value) or "://" in value or has_media_ending(value):
            return False
        words.append(len(value.split()))
    return bool(words and np.median(words) <= MAX_LABEL_WORDS)
