import json

from stand_in import on_cuda, stand_in

import synth
from synth.commands import doctor
from synth.generators.image import steps, torch_kernels
from synth.generators.image.gpu_check import findings


def test_without_a_gpu_it_lists_what_there_is_and_a_library_that_does_not_load(cli, monkeypatch):
    monkeypatch.setitem(doctor.LIBRARIES, "absent", "no_such_library")
    status, printed, _ = cli("doctor", "--device", "cpu", "--json")
    found = {finding["name"]: finding for finding in json.loads(printed)["findings"]}
    assert {finding["section"] for finding in found.values()} == {"Devices", "Libraries", "Voices"}
    assert (status, found["absent"]["ok"], found["numpy"]["ok"]) == (1, False, True)


@on_cuda
def test_every_gpu_path_agrees_with_the_cpu(gpu):
    checked = [each for each in synth.doctor(device=gpu)["findings"] if each["section"] == "GPU against CPU"]
    assert [each for each in checked if not each["ok"]] == []
    assert {"diffusion", "training", "audio: Reverb", "images: policies"} <= {
        each["name"] for each in checked
    }


def test_one_wrong_kernel_is_found(monkeypatch):
    monkeypatch.setitem(torch_kernels.PRIMITIVES, steps.EQUALIZE, lambda images, values: images)
    with stand_in("mps"):
        assert [finding.name for finding in findings("mps") if not finding.ok] == ["images: policies"]
