"""Train a small student from a teacher cache.

synth generate teacher --from DATA --model probe --temperature 2 --out CACHE
python examples/distil.py CACHE DATA           DATA has a test split
"""

import argparse
from itertools import pairwise

import torch
from accelerate import Accelerator
from torch import nn

import synth
from synth.generators.image import Normalize
from synth.generators.teacher import Distillation


def student(classes):
    layers = []
    for narrow, wide in pairwise([3, 32, 64, 128]):
        layers += [nn.Conv2d(narrow, wide, 3, 2, 1, bias=False), nn.BatchNorm2d(wide), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, classes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache")
    parser.add_argument("data")
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=16)
    arguments, accelerator = parser.parse_args(), Accelerator()
    options = {"size": arguments.size, "transform": Normalize(0.5, 0.25), "device": accelerator.device}
    train = synth.loader(arguments.cache, 64, **options)
    test = synth.loader(arguments.data, 64, split="test", classes=train.teacher_classes, **options)
    distillation = Distillation(train, hard_weight=0.1)

    model = student(len(train.teacher_classes))
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters()))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, arguments.epochs * len(train))
    for _ in range(arguments.epochs):
        for batch in train:
            accelerator.backward(distillation(model(batch["image"]), batch))
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()

    model.eval()
    with torch.no_grad():
        right = sum((model(batch["image"]).argmax(1) == batch["label"]).sum() for batch in test)
    accelerator.print(f"test accuracy {accelerator.reduce(right, 'sum') / len(test.rows):.1%}")
    accelerator.end_training()


if __name__ == "__main__":
    main()
