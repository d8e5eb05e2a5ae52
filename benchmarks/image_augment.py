"""RandAugment (N=2, M=9, bilinear) on real photos, planning included, beside its peers.

python benchmarks/image_augment.py PHOTOS

One thread, at 224 and 32 pixels.
"""

import argparse
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from statistics import median

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import torch
from torchvision.transforms import v2

import synth
from synth.generators.image import RandAugment

BATCH, ROUNDS, SECONDS = 256, 5, 0.5
STRENGTH = 9 / 30
FIRST_CALL = """
import time, torch
from synth.generators.image import RandAugment
images = torch.zeros(256, 3, 224, 224, dtype=torch.uint8)
start = time.perf_counter()
RandAugment(interpolation="bilinear")(images)
print(time.perf_counter() - start)
"""


def albumentations_randaugment():
    """The same fourteen operations at the same magnitude. A signed one is there once with each sign."""
    lean, factor, shift = math.degrees(math.atan(0.3 * STRENGTH)), 0.9 * STRENGTH, 150 / 331 * STRENGTH

    def operations(sign):
        def exactly(value):
            return sign * value, sign * value

        gain = (1 + sign * factor,) * 2
        return [
            A.NoOp(p=1),
            A.Affine(shear={"x": exactly(lean), "y": (0, 0)}, p=1),
            A.Affine(shear={"x": (0, 0), "y": exactly(lean)}, p=1),
            A.Affine(translate_percent={"x": exactly(shift), "y": (0, 0)}, p=1),
            A.Affine(translate_percent={"x": (0, 0), "y": exactly(shift)}, p=1),
            A.Affine(rotate=exactly(30 * STRENGTH), p=1),
            A.RandomBrightnessContrast((0, 0), exactly(factor), p=1),
            A.ColorJitter(brightness=(1, 1), contrast=(1, 1), saturation=gain, hue=(0, 0), p=1),
            A.ColorJitter(brightness=(1, 1), contrast=gain, saturation=(1, 1), hue=(0, 0), p=1),
            A.Sharpen(alpha=(factor, factor), lightness=(1, 1), p=1),
            A.Posterize(num_bits=7, p=1),
            A.Solarize(threshold_range=(1 - STRENGTH,) * 2, p=1),
            A.AutoContrast(p=1),
            A.Equalize(p=1),
        ]

    choices = operations(1) + operations(-1)

    def augment(image):  # called directly, which is quicker than through SomeOf
        for operation in random.choices(choices, k=2):
            image = operation(image=image)["image"]
        return image

    return augment


def cpu_contenders(images):
    ours, theirs = RandAugment(2, 9, interpolation="bilinear"), v2.RandAugment(2, 9, interpolation="bilinear")
    arrays, pictures = images.permute(0, 2, 3, 1).contiguous().numpy(), list(map(v2.ToPILImage(), images))
    borrowed = albumentations_randaugment()
    return {
        "synth": lambda: ours(images),
        "albumentations": lambda: [borrowed(array) for array in arrays],
        "torchvision, each tensor": lambda: [theirs(image) for image in images],
        "torchvision, each PIL image": lambda: [theirs(picture) for picture in pictures],
    }


def race(title, contenders, clock):
    """Rounds alternate between the contenders, so that a busy moment hits them all."""
    rates = {name: [] for name in contenders}
    for _ in range(ROUNDS + 1):
        for name, run in contenders.items():
            start, batches = clock(), 0
            while clock() - start < SECONDS:
                run()
                batches += 1
            rates[name].append(batches * BATCH / (clock() - start))
    rates = {name: median(rounds[1:]) for name, rounds in rates.items()}
    print(f"\n{title}")
    for name, rate in rates.items():
        print(f"  {name:32}{rate:10,.0f} images/s   synth is {rates['synth'] / rate:.1f}x")


def first_calls():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for state in ("compiling the kernels", "with cached kernels"):
            seconds = subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
            print(f"First call in a process, {state}: {float(seconds):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="A folder or dataset of at least 256 photos.")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    first_calls()
    for size in (224, 32):
        batches = synth.loader(arguments.photos, BATCH, size=size, drop_last=True, device="cpu", workers=0)
        race(f"One thread, {size} px", cpu_contenders(next(iter(batches))["image"]), time.process_time)


if __name__ == "__main__":
    main()
