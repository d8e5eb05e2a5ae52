"""What SDEdit adds to CIFAR-10 at 50 images a class, beside RandAugment and CutMix.

    python benchmarks/diffusion_gain.py CIFAR10 WORK

Each generator makes the same number of views with its defaults, and `synth validate` trains its small CNN for
the same steps on each mix. A stopped run resumes.
"""

import argparse
from pathlib import Path

from sweep_shares import Few

import synth
from synth.engine.stage import Run

GENERATORS = {"randaugment": {}, "cutmix": {}, "diffusion": {"model": "google/ddpm-cifar10-32"}}
VIEWS, STEPS = 2, 500


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar10", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--augment", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    real = Few(source=synth.open(args.cifar10 / "train.parquet"), per_class=50).run(Run(args.work / "real"))
    for name, options in GENERATORS.items():
        made = synth.generate(name, real, views=VIEWS, out=args.work / name, **options)
        mixed = synth.mix(real=real, synthetic=made, out=args.work / f"with-{name}")
        report = synth.validate(
            mixed,
            test=args.cifar10 / "test.parquet",
            steps=STEPS,
            augment=args.augment,
            worth=False,
            out=args.work / f"report-{name}",
        )
        arms = {arm: report["arms"][arm]["accuracy"] for arm in ("real", "both")}
        scores = "; ".join(
            f"{arm} {a['value']:.1%} ({a['low']:.1%} to {a['high']:.1%})" for arm, a in arms.items()
        )
        print(
            f"{name}: {len(made):,} kept, {len(made.rejected):,} rejected; {scores}; {report['verdict']}",
            flush=True,
        )


if __name__ == "__main__":
    main()
