"""What Hugging Face keeps beside the rows: class names in a Parquet schema or a dataset card, and splits."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from synth.formats.split_names import split_mentioned

CLASS_NUMBER = re.compile(r"-1|[0-9]{1,9}")
FRONT_MATTER = re.compile(r"\s*---\n(.*?)\n---", re.DOTALL)
MALFORMED = (KeyError, TypeError, AttributeError, RecursionError)


def class_features(schema: pa.Schema) -> dict[str, Any]:
    """The features of the columns that hold class numbers, however deep."""
    try:
        features = dict(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return {}
    return {name: feature for name, feature in features.items() if '"names"' in json.dumps(feature)}


def class_column(features: dict[str, Any]) -> str | None:
    """The first column that is one class a row."""
    return next((name for name, feature in features.items() if "names" in feature), None)


def with_class_names(value: Any, feature: Any) -> Any:
    """The value with each class number as its name. -1 means that there is none."""
    if isinstance(feature, list) and feature:
        feature = feature[0]
    if not isinstance(feature, dict):
        return value
    if isinstance(names := feature.get("names"), list):
        if isinstance(value, str) and CLASS_NUMBER.fullmatch(value) and value not in names:
            value = int(value)
        if isinstance(value, int):
            return None if value < 0 else names[value] if value < len(names) else str(value)
    inner = feature.get("feature", feature)
    if isinstance(value, dict) and isinstance(inner, dict):
        return {key: with_class_names(item, inner.get(key)) for key, item in value.items()}
    return [with_class_names(item, inner) for item in value] if isinstance(value, list) else value


def read_card(folder: Path) -> dict[str, Any]:
    """The YAML at the top of a folder's README, if it describes a dataset's files or columns."""
    readme = folder / "README.md"
    header = readme.is_file() and FRONT_MATTER.match(readme.read_text("utf-8-sig", errors="replace"))
    return _parsed(header[1]) if header and re.search("data_files|dataset_info", header[1]) else {}


@lru_cache(maxsize=1)
def _parsed(header: str) -> dict[str, Any]:
    import yaml

    try:
        return dict(yaml.load(header, yaml.BaseLoader))
    except (yaml.YAMLError, ValueError, *MALFORMED):
        return {}


def card_split(card: dict[str, Any], name: str) -> str | None:
    """The split under which the card's `data_files` name a file."""
    told = [split for _, stated in _data_files(card, name) if (split := split_mentioned(stated))]
    return told[-1] if told else None


def _data_files(card: dict[str, Any], name: str) -> list[tuple[str, str]]:
    """Each configuration and split that names a file."""
    found = []
    with suppress(*MALFORMED):
        for config in card["configs"]:
            files = config.get("data_files", [])
            for item in files if isinstance(files, list) else [files]:
                split, paths = (item["split"], item["path"]) if isinstance(item, dict) else ("", item)
                if any(fnmatch(name, path) for path in ([paths] if isinstance(paths, str) else paths)):
                    found.append((config.get("config_name"), str(split)))
    return found


def card_features(table: Path, root: Path, note: Callable[[str], object]) -> dict[str, Any]:
    """As `class_features`, from the `dataset_info` of the nearest card, in `root` or just above it."""
    table, top = table.absolute(), root.absolute().parent
    for folder in (folder for folder in table.parents if folder.is_relative_to(top)):
        card, name = read_card(folder), table.relative_to(folder).as_posix()
        if not (infos := card.get("dataset_info")):
            continue
        configs = {config for config, _ in _data_files(card, name)}
        if folder == top and not configs and table.parent.name != "data":
            continue
        with suppress(*MALFORMED):
            infos = infos if isinstance(infos, list) else [infos]
            own = [info for info in infos if info.get("config_name") in (configs or name.split("/"))]
            first, *others = (_class_feature(info.get("features")) or {} for info in own or infos)
            if all(other == first for other in others):
                return dict(first)
        note(f"The class names in README.md are not used: it is unclear which apply to {table.name}.")
    return {}


def _class_feature(stated: Any) -> Any:
    """A card's feature in the form that a Parquet schema has, or None if it holds no classes."""
    if isinstance(stated, list):
        return {field["name"]: found for field in stated if (found := _class_feature(field))}
    if not isinstance(stated, dict):
        return None
    if "class_label" in stated:
        names = stated["class_label"]["names"]
        return {"names": names if isinstance(names, list) else [names[str(n)] for n in range(len(names))]}
    inner = (stated.get(key) for key in ("dtype", "sequence", "list", "large_list", "struct"))
    found = next(filter(None, map(_class_feature, inner)), None)
    return found if not found or "dtype" in stated or "struct" in stated else {"feature": found}
