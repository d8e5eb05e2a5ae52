"""Opening whatever a user names as a dataset."""

import os
import shutil
from pathlib import Path

from filelock import FileLock

from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.files import cache_folder
from synth.data.leases import lease, leased_fingerprints
from synth.data.record import holds_record
from synth.engine.ingest import Ingest
from synth.engine.options import refuse_address
from synth.engine.processes import Processes
from synth.engine.stage import Run, Stage
from synth.errors import SynthError


def open_dataset(source: Dataset | str | os.PathLike[str]) -> Dataset:
    """A dataset as it is; a plain folder or list by way of a copy in the cache."""
    if isinstance(source, Dataset):
        return lease(source)
    if not isinstance(source, str | os.PathLike) or source == "":
        raise SynthError(f"Expected a dataset, a folder or a list of files, not {source!r}.")
    refuse_address(source)
    path = Path(source).expanduser()
    if holds_record(path):
        return lease(Dataset(path))
    return cached(Ingest.build({"source": path}), f"ingested/{digest(path.resolve())}", path.name or "ingest")


def cached(stage: Stage, place: str, title: str) -> Dataset:
    """The stage's dataset, made in the cache unless it is there. Others in that place go, unless in use."""
    job, home = stage.job(), cache_folder(place)
    with FileLock(home / ".lock"):
        dataset = stage.run(Run(home / job, Processes(), title, check_media=False))
        assert isinstance(dataset, Dataset)
        lease(dataset)
        for outdated in home.iterdir():
            if outdated.is_dir() and outdated.name != job and not leased_fingerprints(outdated):
                shutil.rmtree(outdated)
    return dataset
