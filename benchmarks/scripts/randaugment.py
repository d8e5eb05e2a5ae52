"""What a user would write for 20 RandAugment views of each photo: python randaugment.py PHOTOS OUT

The fourteen operations have torchvision's magnitude 9 and its nearest-pixel sampling, as Synth's defaults do.
"""

import os
import sys
from multiprocessing import Pool
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2

NEAREST = {"interpolation": cv2.INTER_NEAREST, "p": 1}
OPERATIONS = [
    A.NoOp(p=1),
    A.Affine(shear={"x": (-5, 5), "y": (0, 0)}, **NEAREST),
    A.Affine(shear={"x": (0, 0), "y": (-5, 5)}, **NEAREST),
    A.Affine(translate_percent={"x": (-0.14, 0.14), "y": (0, 0)}, **NEAREST),
    A.Affine(translate_percent={"x": (0, 0), "y": (-0.14, 0.14)}, **NEAREST),
    A.Affine(rotate=(-9, 9), **NEAREST),
    A.RandomBrightnessContrast(0.27, 0, p=1),
    A.ColorJitter(0, 0, 0.27, 0, p=1),
    A.RandomBrightnessContrast(0, 0.27, p=1),
    A.Sharpen((0, 0.27), (1, 1), p=1),
    A.Posterize(7, p=1),
    A.Solarize((0.7, 0.7), p=1),
    A.AutoContrast(p=1),
    A.Equalize(p=1),
]
augment = A.SomeOf(OPERATIONS, n=2, replace=True)


def write_views(path):
    image, folder = cv2.imread(str(path)), Path(sys.argv[2], path.parent.name)
    folder.mkdir(parents=True, exist_ok=True)
    for view in range(20):
        cv2.imwrite(str(folder / f"{path.stem}-{view}.jpg"), augment(image=image)["image"])


if __name__ == "__main__":
    with Pool(len(os.sched_getaffinity(0)), cv2.setNumThreads, [1]) as pool:
        pool.map(write_views, sorted(Path(sys.argv[1]).rglob("*.jpg")), chunksize=4)
