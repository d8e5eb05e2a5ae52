"""A learned concept's true recall, and what each kind of active learning adds.

python benchmarks/filter_concept.py IMAGES.parquet UNWANTED_LABEL OTHER_LABEL... [--image-size N]

The first round labels 300 random rows. Each later one labels 100 more from the data's own labels: flagged
rows, neighbours of missed examples, half of each, or random rows.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import synth
from synth.curate.filters.concept import NEAR_MISSED, TO_CHECK
from synth.data.columns import equals, to_numpy

FIRST, LATER, ROUNDS, SEEDS = 300, 100, 3, 5


def asked(rows, way, labelled, random):
    flagged, near = equals(rows["rejected"], TO_CHECK), to_numpy(rows[NEAR_MISSED].is_valid())
    ways = {"flagged": flagged, "neighbours": near, "both": flagged | near, "random": ~labelled}
    return random.permutation(np.flatnonzero(ways[way]))[:LATER]


def trial(pool, truth, way, seed, folder, options):
    random, labelled, answers = np.random.default_rng(seed), np.zeros(len(pool), bool), []
    ids, new, figures = to_numpy(pool.table["id"]), random.permutation(len(pool))[:FIRST], []
    for number in range(ROUNDS + 1):
        labelled[new] = True
        answers.append(folder / f"{way}-{seed}-{number}.csv")
        answers[-1].write_text("id,unwanted\n" + "".join(f"{ids[i]},{truth[i]}\n" for i in new))
        ask, out = LATER // (1 + (way == "both")), answers[-1].with_suffix("")
        rows = synth.filter(pool, answers=answers, ask=ask, seed=seed, out=out, **options).all_rows
        dropped = to_numpy(rows["rejected"].is_valid())
        figures.append([dropped[side].mean() for side in (truth, ~truth, truth & ~labelled)])
        new = asked(rows, way, labelled, random)
    return figures[0], figures[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("labels", nargs="+")
    parser.add_argument("--image-size")
    parser.add_argument("--recall", default="0.9")
    options = vars(parser.parse_args())
    source, labels = options.pop("source"), options.pop("labels")
    with tempfile.TemporaryDirectory() as scratch:
        pq.write_table(pq.read_table(source, filters=[("label", "in", labels)]), f"{scratch}/pool.parquet")
        pool = synth.ingest(f"{scratch}/pool.parquet", out=f"{scratch}/pool")
        truth = equals(pool.table["label"], labels[0])
        print(f"{truth.sum():,} of {len(pool):,} rows are unwanted; target recall {options['recall']}")
        for way in ("random", "flagged", "neighbours", "both"):
            found = np.mean(
                [trial(pool, truth, way, seed, Path(scratch), options) for seed in range(SEEDS)], 0
            )
            for name, (recall, wrong, unseen) in [*zip(("first round", way), found, strict=True)][
                way != "random" :
            ]:
                print(f"{name:12} caught {recall:.1%} ({unseen:.1%} if not labelled); of others, {wrong:.1%}")


if __name__ == "__main__":
    main()
