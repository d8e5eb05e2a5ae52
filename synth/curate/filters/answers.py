"""Which rows a user has called unwanted or fine."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.curate.review import ID_PREFIX, UNDO
from synth.data.columns import OUTCOME, Array, to_numpy
from synth.data.dataset import Dataset
from synth.data.record import holds_record
from synth.data.rows import Rows
from synth.errors import SynthError
from synth.formats.lists import FILE_COLUMNS
from synth.formats.tables import plain_name, read_table

ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "unwanted", "reject", "rejected"), True)
ANSWERS |= dict.fromkeys(("no", "n", "false", "0", "accept", "accepted", "relabel", "relabelled"), False)
COLUMN = "unwanted"
Answers = dict[str, bool]
"""Whether each row is unwanted, by its id or its file's name."""


def read_answers(path: Path) -> Answers:
    """From a table, the app's file of decisions, or a dataset that `synth review` made."""
    if holds_record(path):
        rows = Dataset(path).stored_rows
        if OUTCOME not in rows.column_names:
            raise SynthError(f"{path} has not been reviewed. For a dataset of examples, use --like.")
        reviewed = rows.subset(~rows.is_null(OUTCOME)).load(["id", OUTCOME])
        return {row["id"]: ANSWERS[row[OUTCOME]] for row in reviewed.to_pylist()}
    if not path.is_file():
        raise SynthError(f"There is no file of answers at {path}. For a folder of examples, use --like.")
    found: Answers = {}
    for place, row in read_table(path, [COLUMN, "decision"]):
        cells = {plain_name(name): str(value) for name, value in row.items() if value is not None}
        if not (word := cells.get(COLUMN, cells.get("decision", "")).lower()):
            continue
        if not (key := next((cells[name] for name in ("id", *FILE_COLUMNS) if name in cells), None)):
            raise SynthError(f"{place}: an answer needs the row's id or file.")
        key = key.replace("\\", "/").removeprefix("./")
        key = key.lower().removeprefix(ID_PREFIX) if "id" in cells else key
        if word == UNDO:
            found.pop(key, None)
        elif word in ANSWERS and (COLUMN in cells or word.startswith(("accept", "re"))):
            found[key] = ANSWERS[word]
        else:
            raise SynthError(
                f"{place}: write yes or no under unwanted, or reject or accept under decision, not '{word}'."
            )
    if not found:
        raise SynthError(f"{path} holds no answers yet. Write yes or no in its column unwanted.")
    return found


def answers_by_row(answers: Answers, rows: Rows) -> Array:
    """1 for an unwanted row, 0 for a fine one, and -1 for one without an answer."""
    keys, values = pa.array([*answers], pa.string()), np.array([*answers.values(), -1], np.int8)

    def look_up(batch: pa.Table) -> Array:
        places = pc.coalesce(*(pc.index_in(column, keys) for column in batch.columns))
        return values[to_numpy(places.fill_null(len(keys)))]

    return rows.compute(look_up, "id", "file")
