"""What Hugging Face keeps beside the rows: class names in a Parquet schema, and splits in the README."""

import json
import re
from fnmatch import fnmatch
from typing import Any

import pyarrow as pa

from synth.formats.split_names import split_mentioned

FRONT_MATTER = re.compile(r"\s*---\n(.*?)\n---", re.DOTALL)


def class_features(schema: pa.Schema) -> dict[str, Any]:
    """The features of the columns that hold class numbers, however deep."""
    try:
        features = dict(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return {}
    return {name: feature for name, feature in features.items() if '"names"' in json.dumps(feature)}


def class_column(schema: pa.Schema) -> str | None:
    """The first column that is one class a row."""
    classed = class_features(schema)
    return next((name for name in schema.names if "names" in classed.get(name, ())), None)


def with_class_names(value: Any, feature: Any) -> Any:
    """The value with each class number as its name. -1 means that there is none."""
    if isinstance(feature, list) and feature:
        feature = feature[0]
    if not isinstance(feature, dict):
        return value
    if isinstance(value, int) and isinstance(names := feature.get("names"), list):
        return None if value < 0 else names[value] if value < len(names) else str(value)
    inner = feature.get("feature", feature)
    if isinstance(value, dict) and isinstance(inner, dict):
        return {key: with_class_names(item, inner.get(key)) for key, item in value.items()}
    return [with_class_names(item, inner) for item in value] if isinstance(value, list) else value


def card_splits(card: str, names: list[str]) -> dict[str, str]:
    """The split of each file that the `data_files` of a dataset card name."""
    if "data_files" not in card or not (header := FRONT_MATTER.match(card)):
        return {}
    import yaml

    splits: dict[str, str] = {}
    try:
        for config in yaml.load(header[1], yaml.BaseLoader)["configs"]:
            files = config.get("data_files")
            for item in files if isinstance(files, list) else ():
                if isinstance(item, dict) and (split := split_mentioned(item["split"])):
                    patterns = [item["path"]] if isinstance(item["path"], str) else item["path"]
                    splits |= {n: split for n in names if any(fnmatch(n, pattern) for pattern in patterns)}
    except (yaml.YAMLError, KeyError, TypeError, AttributeError, RecursionError):
        return {}
    return splits
