"""A student trained on hard labels, from a teacher cache, and with the teacher in the loop.

    python benchmarks/teacher_student.py CIFAR10

The teacher is a small CNN trained here on every training image. The student is a smaller one that sees 200
images a class, under the same transforms in all three arms. An epoch's cost is its CPU time on one thread,
loading included; the arms take turns, epoch by epoch.
"""

import argparse
import runpy
import statistics
import tempfile
import time
from pathlib import Path

import torch
from sweep_shares import Few
from torch import nn

import synth
from synth.engine.stage import Run
from synth.generators.image import Normalize
from synth.generators.teacher import Distillation
from synth.training.networks import small_cnn

TRANSFORMS = [{"name": "crop", "size": 32, "scale": (0.5, 1)}, "flip", "randaugment"]
EPOCHS, TEACHER_EPOCHS, TEMPERATURE = 16, 6, 2
student = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "distil.py"))["student"]
scaled = Normalize(0.5, 0.25)


class FromUnitFloats(nn.Sequential):
    def forward(self, images):
        return super().forward(images * 255)


def epochs(model, loader, loss, count):
    """Train, yielding each epoch's CPU seconds."""
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, count * len(loader))
    for _ in range(count):
        start = time.process_time()
        for batch in loader:
            loss(model, batch).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        yield time.process_time() - start


@torch.no_grad()
def accuracy(predict, test):
    return 100 * sum((predict(b["image"]).argmax(1) == b["label"]).sum().item() for b in test) / 5000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar10", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    here, train = {"workers": 0, "device": "cpu"}, args.cifar10 / "train.parquet"
    test = list(synth.loader(args.cifar10 / "test.parquet", 250, split="all", **here))

    teacher = FromUnitFloats(small_cnn(3, 10))
    everything = synth.loader(train, 64, transform=TRANSFORMS[:2], **here)
    list(
        epochs(
            teacher,
            everything,
            lambda m, b: nn.functional.cross_entropy(m(b["image"] / 255), b["target"]),
            TEACHER_EPOCHS,
        )
    )
    teacher.eval().requires_grad_(False)
    print(f"teacher: {accuracy(lambda images: teacher(images / 255), test):.1f}%", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        few = Few(source=synth.open(train), per_class=200).run(Run(Path(scratch, "few")))
        options = {"model": teacher, "views": EPOCHS, "transforms": TRANSFORMS, "device": "cpu"}
        cache = synth.generate("teacher", few, temperature=TEMPERATURE, out=Path(scratch, "cache"), **options)
        distil = Distillation(synth.loader(cache, 64, **here), TEMPERATURE)
        arms = {
            "hard labels": lambda m, b: nn.functional.cross_entropy(m(scaled(b["image"])), b["target"]),
            "cache": lambda m, b: distil(m(scaled(b["image"])), b),
            "online": lambda m, b: distil(m(scaled(b["image"])), b, teacher(b["image"] / 255)),
        }
        scores, seconds = {arm: [] for arm in arms}, {arm: [] for arm in arms}
        for seed in range(args.seeds):
            models, runs = {}, []
            for arm, loss in arms.items():
                torch.manual_seed(seed)
                data = {"source": cache} if arm == "cache" else {"source": few, "transform": TRANSFORMS}
                models[arm] = student(10)
                runs.append(epochs(models[arm], synth.loader(**data, seed=seed, **here), loss, EPOCHS))
            for spent in zip(*runs, strict=True):
                for arm, each in zip(arms, spent, strict=True):
                    seconds[arm].append(each)
            for arm, model in models.items():
                scores[arm].append(accuracy(lambda images, model=model: model.eval()(scaled(images)), test))
    for arm in arms:
        cost = statistics.median(seconds[arm])
        ratio = cost / statistics.median(seconds["hard labels"])
        listed = ", ".join(f"{score:.1f}" for score in scores[arm])
        print(f"{arm}: {statistics.mean(scores[arm]):.1f}% ({listed}); an epoch {cost:.2f} s ({ratio:.2f}x)")


if __name__ == "__main__":
    main()
