"""How far a sparse cache's gradient lies from a dense one's, at several temperatures.

    python benchmarks/teacher_temperature.py PHOTOS

The teacher is ResNet-50, and ResNet-18 stands for a student late in training. The figure is the relative
error of the gradient of the logits, summed over the views. Each cache is built for its temperature. Beside it
stands the loss of the teacher against its own cache.
"""

import argparse

import numpy as np
import torch

import synth
from synth.engine.draws import Draws
from synth.generators.teacher import Targets, load_teacher
from synth.generators.teacher.storage import RecordLayout

TEMPERATURES = (1, 2, 4)


def through_storage(logits, form, kept, temperature):
    layout = RecordLayout(form, logits.shape[1], kept, [], temperature)
    records = layout.records({}, len(logits))
    layout.fill(records, logits, Draws(np.arange(len(logits))))
    fields = {name: torch.tensor(records[name].astype(float)) for name in records.dtype.names}
    indices = fields["indices"].long() if "indices" in fields else None
    return Targets(layout.classes, fields["log_probs"], indices, fields.get("log_tail"), temperature)


def gradient(targets, logits, temperature):
    logits = logits.clone().requires_grad_()
    return torch.autograd.grad(targets.divergence(logits, temperature).sum(), logits)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    transform = [{"name": "crop", "size": 224}, "flip", "randaugment"]
    images = next(iter(synth.loader(parser.parse_args().photos, 128, transform=transform, workers=0)))[
        "image"
    ]
    networks = load_teacher("microsoft/resnet-50"), load_teacher("timm/resnet18.a1_in1k")
    teacher, student = (torch.cat([network(some) for some in images.split(8)]) for network in networks)
    for form, kept in (("dense", 1000), ("top-k", 10), ("top-k", 50), ("sampled", 10), ("sampled", 50)):
        errors = []
        for temperature in TEMPERATURES:
            exact = gradient(Targets.of_logits(teacher), student, temperature)
            cached = through_storage(teacher, form, kept, temperature)
            error = (gradient(cached, student, temperature) - exact).norm()
            own = temperature**2 * cached.divergence(teacher).abs().mean()
            errors.append(f"T={temperature}: {error / exact.norm():.1%} (own loss {own:.1e})")
        print(f"{form} {kept}: {', '.join(errors)}")


if __name__ == "__main__":
    main()
