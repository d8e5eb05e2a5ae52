"""Datasets that are built in the cache."""

import shutil

from filelock import FileLock

from synth.data.dataset import Dataset
from synth.data.leases import lease, leased_fingerprints
from synth.data.storage import cache_folder
from synth.engine.processes import Processes
from synth.engine.stage import Run, Stage


def cached(stage: Stage, place: str, title: str) -> Dataset:
    """The stage's dataset, which is built in the cache unless it is there.

    Args:
        stage: Makes the dataset.
        place: A folder within the cache. Other datasets in it are deleted, unless they are being read.
        title: Of the progress bar.
    """
    job, home = stage.job(), cache_folder(place)
    with FileLock(home / ".lock"):
        dataset = stage.run(Run(home / job, Processes(), title, check_media=False))
        assert isinstance(dataset, Dataset)
        lease(dataset)
        for outdated in home.iterdir():
            if outdated.is_dir() and outdated.name != job and not leased_fingerprints(outdated):
                shutil.rmtree(outdated, ignore_errors=True)  # Windows deletes no file that is mapped
    return dataset
