"""A folder for a labeller: the samples' files, and a CSV file to fill in."""

import csv
import io

import pyarrow as pa

from synth.curate.review import ID_PREFIX
from synth.data.dataset import Dataset
from synth.data.storage import Location, write_whole
from synth.formats.formulas import inert

FOLDER, SHEET = "to-label", "labels.csv"


def sheet_folder(dataset: Dataset) -> Location:
    """Each version has its own, so that no answer is written over."""
    version = dataset.record.version
    return dataset.path / (FOLDER if version == 1 else f"{FOLDER}-{version}")


def write_sheet(dataset: Dataset, rows: pa.Table, answer: str = "label") -> None:
    """A sheet that is there already may hold answers, and stays as it is."""
    folder = sheet_folder(dataset)
    if (folder / SHEET).exists():
        return
    lines, digits = [], len(str(len(rows)))
    for number in range(len(rows)):
        sample, file = dataset.samples(rows.slice(number, 1))[0], None
        if sample.data and sample["media"] in ("image", "audio"):
            file = f"{number + 1:0{digits}}-{sample['id']}.{sample['extension']}"
            write_whole(folder / file, sample.data)
        lines.append({"id": ID_PREFIX + sample["id"], "file": file, "text": inert(sample["text"])})
    headings = [name for name in ("id", "file", "text") if any(line[name] for line in lines)]
    writer = csv.DictWriter(text := io.StringIO(), [*headings, answer], extrasaction="ignore")
    writer.writeheader()
    writer.writerows(lines)
    write_whole(folder / SHEET, text.getvalue().encode("utf-8-sig"))  # without the mark, Excel misreads UTF-8
