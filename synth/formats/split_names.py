"""The ways in which people name the folders, files and cells of a split."""

import re
from collections.abc import Iterable
from functools import lru_cache

from synth.data.columns import SPLITS

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "validate", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout", "heldout"), "test"),
}
CONTAINERS = {
    *("data", "dataset", "set", "split", "subset", "file", "folder", "dir", "list", "sample", "archive"),
    *("image", "img", "photo", "picture", "pic", "jpg", "jpeg", "png", "bmp", "audio", "clip", "wav"),
    *("recording", "part", "fold", "batch", "shard"),
}
"""Words that say nothing of what a folder's files show. Their plurals count too."""
QUALIFIERS = {"seg", "public", "private", "final", "new", "full", "all", "my", "stage", "stg", "v"}
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\da-zA-Z_]+")
HELD_OUT = re.compile(r"(hold|held)[ _-]?(out)", re.IGNORECASE)
NUMBERED_SAMPLE = re.compile(r"sample[ _-]?\d+", re.IGNORECASE)
"""Chars74K's classes."""
SUBMISSION = re.compile(r"submission|submit(?!t)", re.IGNORECASE)
SOLUTION = re.compile(r"solutions?|answer[ _-]?key|test[ _-]?(solution|answer|label)s?", re.IGNORECASE)
"""The name of a competition's table of true test labels."""
JOINED = re.compile(f"({'|'.join(SPLIT_NAMES)})((?:{'|'.join(sorted(CONTAINERS))})s?)")


def words_in(name: str) -> list[str]:
    """`TrainImages`, `train_images2` and `trainimages` all give train and images."""
    words: list[str] = []
    for word in WORD.findall(HELD_OUT.sub("_holdout_", name)):
        joined = JOINED.fullmatch(word.lower())
        words += joined.groups() if joined else [word.lower()]
    return words


def is_container(word: str) -> bool:
    return word in CONTAINERS or word.removesuffix("s") in CONTAINERS


def is_generic(name: str) -> bool:
    """Whether a folder's name, such as `images` or `part_2`, could not be that of a class."""
    words = [word for word in words_in(name) if word not in QUALIFIERS]
    return bool(words) and all(map(is_container, words)) and not NUMBERED_SAMPLE.fullmatch(name)


def split_mentioned(name: str) -> str | None:
    """The split that any word of a name tells, as in `cars_test`. `train_test_split` tells none."""
    named = {SPLIT_NAMES[word] for word in words_in(name) if word in SPLIT_NAMES}
    if "train" in named:
        return None if "test" in named else "train"
    return strictest(named)


def split_of_table(file: str) -> str | None:
    """A competition's solution and submissions list its test rows."""
    is_test = SOLUTION.fullmatch(file.rpartition(".")[0]) or SUBMISSION.search(file)
    return "test" if is_test else split_mentioned(file)


def other_words(name: str) -> list[str]:
    """What a name says apart from its split: cars, for `cars_test_images`."""
    words = (word for word in words_in(name) if word not in SPLIT_NAMES and word not in QUALIFIERS)
    return [word for word in words if not is_container(word)]


@lru_cache(maxsize=4096)
def split_called(name: str) -> str | None:
    """The split of a name that says nothing else, as `Test Images` and `val2017` do, but not `test_tube`."""
    return None if other_words(name) else split_mentioned(name)


def strictest(splits: Iterable[str | None]) -> str | None:
    """Of several claims on one row, the one that keeps it furthest from training."""
    return max(filter(None, splits), key=SPLITS.index, default=None)
