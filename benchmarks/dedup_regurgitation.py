"""What `synth regurgitation` calls a copy: among SDEdit's variations, fresh samples, and real test images.

    python benchmarks/dedup_regurgitation.py CIFAR10 WORK

It uses `--method hash`, whose search is the one that `synth generate diffusion` runs as it goes.
"""

import argparse
from pathlib import Path

import pyarrow.parquet as pq

import synth

MODEL, SAMPLES, TEST_IMAGES = "google/ddpm-cifar10-32", 96, 1000
STRENGTHS = {"0.01": (0.01, 24), "0.05": (0.05, 24), "0.1 to 0.25 (the default)": (None, SAMPLES)}


def first(count, file, work):
    pq.write_table(pq.read_table(file, columns=["image", "label"])[:count], work / f"first-{count}.parquet")
    return work / f"first-{count}.parquet"


def check(name, made, real, out):
    result = synth.regurgitation(made, real=real, method="hash", out=out)
    close = (result.all_rows["nearest_similarity"].to_numpy() >= 0.9).sum()
    print(f"{name}: {len(result.rejected)} of {len(result.all_rows)} dropped; {close} have a likeness of 0.9")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar10", type=Path)
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    work, train = args.work, args.cifar10 / "train.parquet"
    work.mkdir(parents=True, exist_ok=True)
    for number, (name, (strength, count)) in enumerate(STRENGTHS.items()):
        options = {"model": MODEL, "strength": strength, "count": count, "probe": False, "drop_copies": False}
        made = synth.generate("diffusion", train, out=work / f"varied-{number}", **options)
        check(f"variations at a strength of {name}", made, None, work / f"varied-{number}-checked")
    made = synth.generate("diffusion", model=MODEL, count=SAMPLES, out=work / "noise")
    check("samples from noise", made, train, work / "noise-checked")
    check(
        "test images", first(TEST_IMAGES, args.cifar10 / "test.parquet", work), train, work / "test-checked"
    )


if __name__ == "__main__":
    main()
