"""FixMatch: learn from a few labelled images and many unlabelled ones, with the loader's two views.

python examples/fixmatch.py DATA                 DATA has a test split, and training rows with no label
python examples/fixmatch.py DATA --labels 250    or hide all but so many labels, to try it out

Where the model is sure of an unlabelled image's weak view, that answer is the target for its strong view.
`--unlabelled-weight 0` trains on the labels alone, for comparison.
"""

import argparse
from itertools import count, pairwise

import numpy as np
import torch
from accelerate import Accelerator
from torch import nn
from torch.nn.functional import cross_entropy

import synth
from synth.generators.image import Cutout, RandAugment, RandomCrop, RandomHorizontalFlip

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data")
parser.add_argument("--labels", type=int)
parser.add_argument("--size", type=int, default=32)
parser.add_argument("--steps", type=int, default=5000)
parser.add_argument("--threshold", type=float, default=0.95)
parser.add_argument("--unlabelled-weight", type=float, default=1.0)
parser.add_argument("--workers", type=int)


class Rows:
    """A sampler of these rows alone. A few are repeated, so that epochs do not end every few steps."""

    def __init__(self, positions):
        self.positions = np.repeat(positions, max(2048 // len(positions), 1))

    def epoch(self, rows, epoch, draws):
        return self.positions


def endless(loader):
    return (batch for _ in count() for batch in loader)


def network(classes):
    layers = []
    for narrow, wide in pairwise([3, 32, 64, 128]):
        layers += [nn.Conv2d(narrow, wide, 3, 2, 1, bias=False), nn.BatchNorm2d(wide), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(512, classes))


def main(options):
    torch.manual_seed(0)
    accelerator, data, size = Accelerator(), synth.open(options.data), options.size
    common = {"size": size, "device": accelerator.device, "workers": options.workers}
    test = synth.loader(data, 128, split="test", **common)
    weak, strong = [RandomCrop(size, size // 8), RandomHorizontalFlip()], [RandAugment(), Cutout()]
    unlabelled = synth.loader(data, 96, transform=weak, views=[None, strong], **common)
    known = np.flatnonzero(unlabelled.rows["label"].is_valid())
    known = np.sort(np.random.default_rng(0).permutation(known)[: options.labels])
    labelled = synth.loader(data, 32, transform=weak, sampler=Rows(known), seed=1, **common)

    model = network(len(labelled.classes))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    model, optimizer = accelerator.prepare(model, optimizer)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, options.steps)
    for step, few, many in zip(
        range(1, options.steps + 1), endless(labelled), endless(unlabelled), strict=False
    ):
        images = [few["image"], *many["views"]]
        own, on_weak, on_strong = model(torch.cat(images) / 255).split([len(each) for each in images])
        confidence, guesses = on_weak.detach().softmax(1).max(1)
        sure = confidence >= options.threshold
        consistency = (cross_entropy(on_strong, guesses, reduction="none") * sure).mean()
        accelerator.backward(cross_entropy(own, few["target"]) + options.unlabelled_weight * consistency)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % 500 == 0 or step == options.steps:
            model.eval()
            with torch.no_grad():
                right = sum((model(batch["image"] / 255).argmax(1) == batch["label"]).sum() for batch in test)
            model.train()
            accuracy = accelerator.reduce(right, "sum") / len(test.rows)
            accelerator.print(f"step {step}: test accuracy {accuracy:.1%}, sure of {sure.float().mean():.0%}")
    accelerator.end_training()


if __name__ == "__main__":
    main(parser.parse_args())
