"""`--where`: a SQL condition on a row's columns, which DuckDB evaluates a batch at a time.

It can only filter. It must parse as one expression without a subquery, and DuckDB runs with no access to
files, extensions or Python.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.rows import Rows, conformed
from synth.data.view import DatasetView
from synth.errors import SynthError, some, unknown

WHERE = "where"
"""The name of the step in a lineage."""
MOST_CHARACTERS = 100_000
SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "1GB",
    "temp_directory": "",
    "lock_configuration": True,
}
TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|(?P<word>(?<![\w.:])[^\W\d]\w*\b(?!\s*\())""")
KEYWORD_COLUMNS = {
    "group", "order", "offset", "left", "right", "column", "table", "default", "limit", "primary", "unique",
    "references", "window", "check", "desc", "binary", "generated", "end", "from", "to", "full", "map",
}  # fmt: skip
"""Words that SQL reserves, and that may be typed as the names of columns all the same."""
FUNCTIONS = """
    SELECT function_name FROM duckdb_functions() WHERE function_type IN ('scalar', 'macro') GROUP BY ALL
    HAVING NOT bool_or(coalesce(has_side_effects OR macro_definition ILIKE '%select%', false))
"""
NOT_OF_THE_ROW = re.compile(
    r"(?i)current_|get_current_|localtime|getenv|getvariable|(now|today|age|__row)$|transaction_|txid_|json_exec"
)
NOT_SELECTED = "not selected by --where"
ARITHMETIC = ("+", "-", "*", "/", "//", "%")
ROW = "__row"


class Condition:
    """It is checked when it is made.

    Args:
        text: What would follow `WHERE`.
    """

    def __init__(self, text: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise SynthError(f"--where is over the limit of {MOST_CHARACTERS:,} characters.")
        self.text = text.strip()
        self._sql = TOKEN.sub(self._quoted, self.text.replace("\N{NO-BREAK SPACE}", " "))
        with self._explained():
            statements = self._parsed(self._sql)
            nodes = [*_nodes(statements[0]["node"].pop("where_clause", None))]
            plain = self._parsed("true")
            del plain[0]["node"]["where_clause"]
            if statements != plain or {node["class"] for node in nodes} & {"SUBQUERY", "STAR", "PARAMETER"}:
                raise SynthError("--where takes one condition on a row's columns, and no query.")
            self._check_functions({node["function_name"] for node in nodes if "function_name" in node})
        self._named = {node["column_names"][0] for node in nodes if node["class"] == "COLUMN_REF"}
        self._numeric = {name.lower() for node in nodes for name in _beside_numbers(node)}

    def _quoted(self, token: re.Match[str]) -> str:
        word, written = (token["word"] or "").lower(), self.text.lower()
        is_syntax = (word == "end" and "case" in written) or (
            word in ("from", "to")
            and re.search(r"(distinct|similar|extract\s*\(\s*\w+)\s+$", written[: token.start()])
        )
        return f'"{word}"' if word in KEYWORD_COLUMNS and not is_syntax else token[0]

    @cached_property
    def _database(self) -> Any:
        import duckdb

        return duckdb.connect(config=SETTINGS)

    def _parsed(self, sql: str) -> Any:
        found = self._database.execute("SELECT json_serialize_sql(?)", [f"SELECT 1 WHERE {sql}"]).fetchall()[
            0
        ]
        parsed = json.loads(re.sub(r'"query_location\w*":\d+', '"at":0', found[0]))
        if parsed["error"]:
            raise self._refusal(parsed["error_message"])
        return parsed["statements"]

    def _check_functions(self, names: set[str]) -> None:
        allowed = {name for (name,) in self._database.execute(FUNCTIONS).fetchall()} if names else set()
        if refused := [name for name in names if name not in allowed or NOT_OF_THE_ROW.match(name)]:
            raise SynthError(f"--where cannot call {some(refused)}: only functions of a row's own values.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import duckdb

        try:
            yield
        except (duckdb.Error, RecursionError, UnicodeError) as error:
            raise self._refusal(str(error)) from None

    def _refusal(self, cause: str) -> SynthError:
        cause = cause.partition("\n")[0].rstrip(".!")
        return SynthError(
            f"--where \"{self.text[:200]}\": {cause}. Write it as in label = 'cat' and width > 200."
        )

    def columns_in(self, rows: Rows) -> list[str]:
        """Those that it names. SQL ignores their case, unless the table has the very name."""
        loose = {name.lower() for name in self._named - {*rows.column_names}}
        return [name for name in rows.column_names if name in self._named or name.lower() in loose]

    def masks(self, tables: Sequence[Rows]) -> list[Array]:
        """The rows of each table for which it is true. A column that only other tables have is null."""
        fields = {name: rows.schema.field(name) for rows in tables for name in self.columns_in(rows)}
        if others := [
            name for name in self._named - {*fields} if NOT_OF_THE_ROW.match(name) and name != "age"
        ]:
            raise SynthError(f"--where cannot use {some(others)}: only a row's own values.")
        return [self._mask(rows, fields, tables) for rows in tables]

    def _mask(self, rows: Rows, fields: dict[str, pa.Field], tables: Sequence[Rows]) -> Array:
        schema = pa.schema(
            (fields | {name: rows.schema.field(name) for name in self.columns_in(rows)}).values()
        )

        def evaluate(batch: pa.Table) -> Array:
            columns = conformed(batch, schema, schema.names).to_batches()
            table = pa.Table.from_batches(columns, schema) if schema.names else batch.select([])
            for name in (f.name for f in schema if f.type == pa.string() and f.name.lower() in self._numeric):
                table = table.set_column(schema.names.index(name), name, _numbers(table, name))
            self._database.register("rows", table.append_column(ROW, pa.array(np.arange(len(batch)))))
            found = self._database.execute(f"SELECT {ROW} FROM rows WHERE {self._sql}").fetchnumpy()
            return np.asarray(np.bincount(found[ROW], minlength=len(batch)) > 0)

        try:
            with self._explained():
                return rows.compute(evaluate, *schema.names or ["id"])
        except SynthError as error:
            missing = [name for name in self._named if f'column "{name}" not found' in str(error).lower()]
            strange = [
                name for name in self._named if name.lower() not in {known.lower() for known in fields}
            ]
            if "not found" not in str(error) or not strange:
                raise
            known = {name for table in tables for name in table.column_names}
            hint = unknown("column", min(missing or strange), known)
            raise SynthError(f"--where: {hint} Text goes in straight single quotes, as in 'cat'.") from None

    def views(self, datasets: Sequence[Dataset]) -> list[Dataset]:
        """Each dataset's rows for which it is true. There must be some."""
        masks = self.masks([dataset.rows for dataset in datasets])
        if datasets and not any(mask.any() for mask in masks):
            raise SynthError(f'No row of {some(each.name for each in datasets)} matches "{self.text}".')
        return [self.view(dataset, mask) for dataset, mask in zip(datasets, masks, strict=True)]

    def view(self, dataset: Dataset, mask: Array) -> Dataset:
        view = DatasetView(dataset, ~mask, WHERE, NOT_SELECTED, condition=self.text)
        view.suffix = f" where {self.text}"
        view.record.notes = [f"Only the rows where {self.text}."]
        return view


def _numbers(table: pa.Table, name: str) -> pa.ChunkedArray:
    """A CSV file's own columns are stored as text."""
    try:
        return pc.utf8_trim_whitespace(table[name]).cast(pa.float64())
    except pa.ArrowInvalid as error:
        raise SynthError(
            f"--where compares {name} with a number, but it holds other text. {error}. Put the number in "
            f"quotes, or write try_cast({name} as double)."
        ) from None


def _beside_numbers(node: dict[str, Any]) -> list[str]:
    """The columns that an expression compares with a number, or does arithmetic on."""
    operands = [*_children(node)]
    constants = [json.dumps(each) for each in operands if each["class"] == "CONSTANT"]
    is_number = any(not re.search(r'"(STRING|VARCHAR|BOOLEAN|\\?"?NULL)', each) for each in constants)
    is_numeric = node["type"].startswith("COMPARE_") or node.get("function_name") in ARITHMETIC
    columns = (each["column_names"] for each in operands if each["class"] == "COLUMN_REF")
    return [names[0] for names in columns if is_number and is_numeric and len(names) == 1]


def _nodes(node: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    """An expression of DuckDB's parse tree, and every one within it."""
    for each in [node] if node else ():
        yield each
        for child in _children(each):
            yield from _nodes(child)


def _children(value: Any) -> Iterator[dict[str, Any]]:
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from [item] if isinstance(item, dict) and "class" in item else _children(item)
