"""The published sweeps: how much generated data helps when real data is scarce.

python benchmarks/sweep_shares.py DATA WORK cifar10 [--per-class 50]
python benchmarks/sweep_shares.py DATA WORK words --per-class 5 [--kokoro-voices DIR]

DATA holds cifar10/ and commands/. WORK keeps the datasets and the report pages, and a stopped run resumes.
The share is chosen on validation rows taken from the training data. The test rows only score that choice.
"""

import argparse
from pathlib import Path

import synth
from synth.data.columns import codes, equals, rank_within, reject
from synth.engine.draws import Draws
from synth.engine.options import Input
from synth.engine.selector import Selection, Selector
from synth.engine.stage import Run

WORDS = ["yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go"]


class Few(Selector):
    """Keep a few training rows of each class, at random."""

    name = "few"
    source: Input
    per_class: int

    def select(self):
        rows = self.source.table
        training = equals(rows["split"], "train")
        order = (Draws.of_ids(rows["id"]).uniform("few") - training).argsort()
        spare = rank_within(codes(rows["label"])[0], order) >= self.per_class
        return Selection(reject(rows, spare & training, "made scarce"))


def scarce(source, validation, work, per_class):
    split = synth.split(source, test=0, validation=validation, out=work / "split")
    return Few(source=split, per_class=per_class).run(Run(work / f"real-{per_class}"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("task", choices=["cifar10", "words"])
    parser.add_argument("--per-class", type=int, default=50)
    parser.add_argument("--kokoro-voices", type=Path)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--fractions", type=float, nargs="+")
    parser.add_argument("--augment", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    work = args.work / args.task
    if args.task == "cifar10":
        real = scarce(args.data / "cifar10" / "train.parquet", 0.05, work, args.per_class)
        made = synth.generate("randaugment", real, views=9, out=work / f"views-{args.per_class}")
        test = args.data / "cifar10" / "test.parquet"
    else:
        real = scarce(args.data / "commands" / "seed", 0.25, work, args.per_class)
        voices = {"words": WORDS, "max_duration": 0.88, "kokoro_voices": args.kokoro_voices}
        speech = synth.generate("tts", per_class=40, out=work / "speech", **voices)
        effects = {"duration": 1, "sample_rate": 16_000, "noise": args.data / "noise"}
        made = synth.generate("audio", speech, views=8, out=work / "clips", **effects)
        test = args.data / "commands" / "test"
    out = work / f"sweep-{args.per_class}"
    print(
        synth.sweep(
            real=real,
            synthetic=made,
            test=test,
            fractions=args.fractions,
            augment=args.augment,
            seeds=args.seeds,
            out=out,
        )
    )


if __name__ == "__main__":
    main()
