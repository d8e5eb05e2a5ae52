"""Datasets that are built in the cache."""

from filelock import FileLock

from synth.data.cache_entries import DATASET, cache_entry
from synth.data.dataset import Dataset
from synth.data.garbage import delete, files_in, unneeded_files
from synth.data.leases import Leases, lease
from synth.data.storage import Location
from synth.data.versions import all_versions
from synth.engine.claim import LOCK
from synth.engine.processes import Processes
from synth.engine.stage import Run, Stage


def cached(stage: Stage, kind: str, name: str, title: str, source: Location | None = None) -> Dataset:
    """The stage's dataset, as the latest version in an entry of the cache. Others go, unless they are in use.

    Args:
        stage: Makes the dataset.
        kind: Of the entry.
        name: Of the entry.
        title: Of the progress bar.
        source: The user's file or folder that the dataset is a copy of.
    """
    stage.job()
    run = Run(processes=Processes(), step=title, check_media=False)
    entry = cache_entry(kind, name, run, source)
    entry.mkdir(exist_ok=True)
    with FileLock(entry / LOCK):
        dataset = stage.run(run.into(entry / DATASET))
        assert isinstance(dataset, Dataset)
        lease(dataset.path, dataset, dataset.fingerprint)
        versions = all_versions(dataset.path)
        if len(versions) > 1:
            in_use = Leases().on(dataset.path)
            kept = [version for version in versions[:-1] if version.fingerprint in in_use]
            delete(unneeded_files([*kept, versions[-1]]), dataset.path)
        for other in entry.iterdir():
            if other.name not in (DATASET, LOCK):
                delete(files_in(other), entry)
    return dataset
