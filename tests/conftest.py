import gc
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import settings
from samples import write_recordings

from synth.engine.startup import tune_process
from synth.errors import SynthError

SLOW_FIRST = ("ui", "test_processes.py", "storage", "speech", "spotting", "generators", "lineage", "core")

tune_process()
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

if not shutil.which("nvidia-smi"):
    os.environ.setdefault("TRITON_INTERPRET", "1")  # CUDA kernels then run on the CPU; read on import

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SYNTH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Only a power cut could tell, and no test makes one. Tests of kills and full disks still hook it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="module", autouse=True)
def small_heap():
    """Some commands collect garbage. They need not search the libraries that earlier files imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def recordings(tmp_path):
    """Two words, each said twice by five speakers."""
    return write_recordings(tmp_path / "recordings")


@pytest.fixture
def cli(capsys):
    """Run `synth` in this process: gives the exit status, standard output and standard error."""
    from synth.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Workers take whole files, the slow ones first. The app's tests stay together, to share a server."""

    def place(item):
        top = item.path.relative_to(Path(__file__).parent).parts[0]
        return SLOW_FIRST.index(top) if top in SLOW_FIRST else len(SLOW_FIRST)

    items.sort(key=place)
    for item in items:
        item.add_marker(pytest.mark.xdist_group("ui" if place(item) == 0 else item.nodeid.partition("::")[0]))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU: `make gpu` runs these on one")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """`make gpu` runs offline, where a test of a real voice can run only if the voice is cached."""
    try:
        return (yield)
    except SynthError as error:
        if "gpu" in item.fixturenames and "Unset HF_HUB_OFFLINE" in str(error):
            pytest.skip("needs a model that has not been downloaded")
        raise


@pytest.fixture(params=["stand-in-cuda", "stand-in-mps", pytest.param("cuda", marks=pytest.mark.cuda)])
def gpu(request):
    """The name of a device that is not the CPU."""
    import torch
    from stand_in import stand_in

    if request.param == "stand-in-cuda" and torch.cuda.is_available():
        pytest.skip("the real GPU would find the stand-in's tensors in caches that go by a device's name")
    kind = request.param.removeprefix("stand-in-")
    with nullcontext() if kind == request.param else stand_in(kind):
        yield kind
