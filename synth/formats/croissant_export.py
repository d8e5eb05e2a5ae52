"""Croissant 1.0 metadata, from which `mlcroissant` and dataset search engines read an export."""

import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa

from synth.data.digest import file_sha256
from synth.formats.export_rows import ExportLayout, ExportRows

TERMS = (
    "citeAs", "column", "equivalentProperty", "extract", "field", "fileProperty",
    "fileObject", "fileSet", "format", "includes", "isLiveDataset", "jsonPath", "key", "md5", "parentField",
    "path", "recordSet", "references", "regex", "repeated", "replace", "samplingRate", "separator",
    "source", "subField", "transform",
)  # fmt: skip
CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in TERMS},
}
FORMATS = {
    ".csv": "text/csv",
    ".jsonl": "application/jsonlines",
    ".parquet": "application/x-parquet",
    ".tar": "application/x-tar",
}
TYPES = {
    "Text": pa.types.is_string,
    "Boolean": pa.types.is_boolean,
    "Integer": pa.types.is_integer,
    "Float": pa.types.is_floating,
}
Node = dict[str, Any]


def croissant(export: ExportRows, layout: ExportLayout, folder: Path, about: dict[str, str]) -> Node:
    """One record set a split. `about` has the name, description and license."""
    distribution, record_sets = [], []
    for split, names in layout.files.items():
        distribution += [_file(folder, name) for name in names]
        source: Node = {"fileObject": {"@id": names[0]}}
        if layout.format == "parquet":
            shards = {"@id": f"{split}-shards", "name": f"{split}-shards", "includes": layout.patterns[split]}
            distribution.append({"@type": "cr:FileSet", "encodingFormat": FORMATS[".parquet"], **shards})
            source = {"fileSet": {"@id": shards["@id"]}}
        fields = list(_fields(export.kind, layout, split, source))
        key = {"@id": f"{split}/id"}
        record_sets.append(
            {"@type": "cr:RecordSet", "@id": split, "name": split, "key": key, "field": fields}
        )
    return {
        "@context": CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        **about,
        "identifier": export.dataset.fingerprint,
        "version": "1.0.0",
        "datePublished": date.today().isoformat(),
        "distribution": distribution,
        "recordSet": record_sets,
    }


def _file(folder: Path, name: str) -> Node:
    sha256 = file_sha256(folder / name)
    place = {"contentUrl": name, "encodingFormat": FORMATS[Path(name).suffix], "sha256": sha256}
    return {"@type": "cr:FileObject", "@id": name, "name": name, **place}


def _fields(kind: str, layout: ExportLayout, split: str, source: Node) -> Iterator[Node]:
    """Lists and structures are in the files, but have no field."""

    def field(column: str, data_type: str, **further: Node) -> Node:
        name = re.sub(r"[^A-Za-z0-9_]", lambda match: f"-{ord(match[0]):x}", column)
        node = {"@type": "cr:Field", "@id": f"{split}/{name}", "name": name, "dataType": f"sc:{data_type}"}
        return node | {"source": source | {"extract": {"column": column}} | further}

    if layout.format == "webdataset":
        yield field("shard", "Text")
    if kind != "text" and layout.format in ("folder", "csv", "jsonl"):
        yield field("file_name", "Text")
    if kind != "text" and layout.format == "parquet":
        yield field(kind, f"{kind.title()}Object", transform={"jsonPath": "bytes"})
    for column in layout.schema:
        if data_type := next((name for name, matches in TYPES.items() if matches(column.type)), None):
            yield field(column.name, data_type)
