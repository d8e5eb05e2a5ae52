"""How much of a filter's bias the weights undo.

python benchmarks/reweight_bias.py pets CIFAR_TRAIN.parquet [--image-size N]
python benchmarks/reweight_bias.py captions CAPTIONS.tsv

pets: as many cats as dogs; half of the cats and three quarters of the dogs are removed, and the probe sees
images alone. captions: rows with "woman" and "man" are removed until those words are 14% and 6% rarer.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.optimize import fsolve

import synth
from synth.data.columns import equals
from synth.measure.words import Words

SEEDS = range(5)


def without(dataset, dropped, out):
    decisions = out.with_suffix(".csv")
    ids = dataset.table["id"].filter(dropped).to_pylist()
    decisions.write_text("id,decision\n" + "".join(f"{sample_id},reject\n" for sample_id in ids))
    return synth.review(dataset, decisions=decisions, out=out)


def pets(source, folder, options):
    table = pq.read_table(source)
    kinds = [table.filter(pc.equal(table["label"], label)) for label in ("cat", "dog")]
    each = min(map(len, kinds))
    pq.write_table(pa.concat_tables(rows[:each] for rows in kinds), folder / "pets.parquet")
    before = synth.ingest(folder / "pets.parquet", out=folder / "before")
    dogs = equals(before.table["label"], "dog")
    for seed in SEEDS:
        random, dropped = np.random.default_rng(seed), np.zeros(len(dogs), bool)
        for members, share in ((~dogs, 0.5), (dogs, 0.75)):
            dropped[random.permutation(np.flatnonzero(members))[: round(each * share)]] = True
        after = without(before, dropped, folder / f"after{seed}")
        for name, given in (("images", options), ("labels, which separate them", {"by": "label"})):
            audit = synth.audit(before, synth.reweight(after, out=folder / f"{name}{seed}", **given))
            cat, dog = (audit["labels"][label] for label in ("cat", "dog"))
            print(
                f"seed {seed}, by {name}: dogs {dog['after']:.1%} -> {dog['weighted']:.1%}; a dog weighs "
                f"{dog['weighted'] / dog['after'] / (cat['weighted'] / cat['after']):.2f} cats; "
                f"{len(after):,} rows count as {audit['effective_size']:,.0f}"
            )


def captions(source, folder, options):
    before = synth.open(source)
    words = Words.of(before.table["text"])
    woman, man = (words.containing([word]) for word in ("woman", "man"))

    def chances(rates):
        return np.where(woman, rates[0], np.where(man, rates[1], 0))

    def misses(rates):
        kept = 1 - chances(rates)
        changes = [kept[has].mean() / kept.mean() - 1 for has in (woman, man)]
        return np.add(changes, [0.14, 0.06])

    rates = fsolve(misses, [0.14, 0.06])
    for seed in SEEDS:
        dropped = np.random.default_rng(seed).random(len(before)) < chances(rates)
        after = without(before, dropped, folder / f"after{seed}")
        weighted = synth.reweight(after, out=folder / f"weighted{seed}", **options)
        audit = synth.audit(before, weighted, keywords="woman,man")
        shifts = (
            f"{w} {s['change']:+.1%} -> {s['weighted_change']:+.1%}" for w, s in audit["keywords"].items()
        )
        print(
            f"seed {seed}: {'; '.join(shifts)}; {len(after):,} rows count as {audit['effective_size']:,.0f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["pets", "captions"])
    parser.add_argument("source", type=Path)
    for flag in ("--image-size", "--by", "--embedder", "--penalty"):
        parser.add_argument(flag)
    options = vars(parser.parse_args())
    case, source = globals()[options.pop("case")], options.pop("source")
    with tempfile.TemporaryDirectory() as scratch:
        case(source, Path(scratch), options)


if __name__ == "__main__":
    main()
