"""Label errors, coresets, queries and pseudo-labels on CIFAR-10, each beside random or a peer.

python benchmarks/select_accuracy.py CIFAR10 [errors coresets queries pseudo] [--validation] [--seeds N]

CIFAR10 holds train.parquet, with the crowd's labels in `noisy_label`, and test.parquet. Accuracy is that of
the default probe on the default embeddings. `--validation` leaves the test rows alone, and scores on a fifth
of the training rows instead: defaults are chosen that way.
"""

import argparse
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa
from sklearn.metrics import roc_auc_score

import synth
from synth.curate.selection.pool import Pool
from synth.curate.selection.query import Query, Strategy
from synth.curate.selection.select import Method, Select
from synth.curate.selection.strategies import query_batch
from synth.data.columns import to_numpy, with_columns
from synth.models.embedder import Embedder
from synth.models.embedding import PROBE_SIDE
from synth.training.probe import Probe, out_of_fold

SHARES, ROUND, ROUNDS = (0.1, 0.3, 0.5), 100, 5


class Bench:
    def __init__(self, folder, validation, seeds, most):
        embedder, self.seeds = Embedder("image", side=PROBE_SIDE), range(seeds)
        self.source = synth.open(folder / "train.parquet")
        self.rows = self.source.table[:most]
        if validation:
            held, self.rows = self.rows[: len(self.rows) // 5], self.rows[len(self.rows) // 5 :]
            self.test_vectors = embedder.embed(self.source, held)
        else:
            test = synth.open(folder / "test.parquet")
            held, self.test_vectors = test.table, embedder.embed(test)
        self.vectors = embedder.embed(self.source, self.rows)
        self.truth, self.noisy, self.test_truth = (
            np.unique(to_numpy(column), return_inverse=True)[1]
            for column in (self.rows["label"], self.rows["noisy_label"], held["label"])
        )

    def pool(self, seed, column="label", known=None):
        labels = self.rows[column]
        if known is not None:
            every = np.arange(len(labels))
            labels = labels.take(pa.array(every, mask=~np.isin(every, known)))
        return Pool.of(with_columns(self.rows, {"label": labels}), self.vectors, seed=seed)

    def accuracy(self, rows, classes):
        probe = Probe.fit(self.vectors[rows], classes[rows], 10)
        return 100 * np.mean(probe.logits(self.test_vectors).argmax(1) == self.test_truth)

    def random(self, seed, count):
        return np.random.default_rng(seed).permutation(len(self.rows))[:count]


def show(name, by_seed, digits=1):
    cells = zip(np.mean(by_seed, 0), np.std(by_seed, 0), strict=True)
    print(f"{name:28}", *(f"{mean:7.{digits}f} ±{sd:.{digits}f}" for mean, sd in cells), flush=True)


def errors(bench):
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores
    from scipy.special import softmax

    wrong = bench.truth != bench.noisy

    def figures(scores, flagged):
        return roc_auc_score(wrong, scores), wrong[flagged].mean(), flagged[wrong].mean()

    def cleanlab(seed, penalty):
        folds = bench.random(seed, None) % 5
        odds = softmax(out_of_fold(bench.vectors, bench.noisy, folds, penalty).astype(float), axis=1)
        flagged = find_label_issues(bench.noisy, odds, n_jobs=1)
        return figures(-get_label_quality_scores(bench.noisy, odds), flagged)

    print(f"\n{wrong.mean():.1%} of labels are wrong: AUROC, precision and recall of the flags")
    verdicts = [find_label_issues(bench.pool(seed, "noisy_label")) for seed in bench.seeds]
    show("Synth", [figures(verdict.scores, verdict.suspects) for verdict in verdicts], 3)
    for penalty in (300, 1000):
        show(f"cleanlab, penalty {penalty}", [cleanlab(seed, penalty) for seed in bench.seeds], 3)
    show(
        "right suggestions", [[(v.suggested == bench.truth)[v.suspects & wrong].mean()] for v in verdicts], 3
    )


def coresets(bench):
    for column, classes in (("label", bench.truth), ("noisy_label", bench.noisy)):
        print(f"\n{column}: accuracy at {SHARES}; all rows {bench.accuracy(slice(None), classes):.1f}")
        pools = [bench.pool(seed, column) for seed in bench.seeds]
        for method, screen in [*((method, True) for method in get_args(Method)), ("el2n", False)]:
            selector = Select(source=bench.source, method=method, screen=screen)
            orders = [selector.ranking(pool).order for pool in pools]
            scores = [[bench.accuracy(o[: round(len(o) * s)], classes) for s in SHARES] for o in orders]
            show(method + " --no-screen" * (not screen), scores)


def queried(bench, seed, strategy):
    """The rows that are asked for, round after round, starting from no labels."""
    known, similarity = np.empty(0, int), Query.model_fields["similarity"].default
    for _ in range(ROUNDS):
        pool = bench.pool(seed, known=known)
        known = np.r_[
            known, query_batch(pool, np.flatnonzero(pool.classes < 0), ROUND, strategy, similarity).rows
        ]
    return known


def queries(bench):
    print(f"\naccuracy after each round of {ROUND} labels")
    for strategy in get_args(Strategy):
        orders, sizes = [queried(bench, seed, strategy) for seed in bench.seeds], range(1, ROUNDS + 1)
        show(strategy, [[bench.accuracy(o[: ROUND * size], bench.truth) for size in sizes] for o in orders])
    show("1,000 random labels", [[bench.accuracy(bench.random(s, 1000), bench.truth)] for s in bench.seeds])


def pseudo(bench):
    from synth.curate.selection.pseudo_label import PseudoLabel

    def figures(seed, method):
        known = bench.random(seed, ROUND)
        pool = bench.pool(seed, known=known)
        stage = PseudoLabel(source=bench.source, method=method)
        blank, classes = np.flatnonzero(pool.classes < 0), bench.truth.copy()
        predicted, confidence, _ = stage.predict(pool, blank)
        chosen = stage.chosen(predicted, confidence)
        guessed = blank[chosen]
        classes[guessed] = predicted[chosen]
        right = 100 * np.mean(classes[guessed] == bench.truth[guessed])
        return len(guessed), right, *(bench.accuracy(r, classes) for r in (known, np.r_[known, guessed]))

    print(f"\nfrom {ROUND} random labels: rows labelled, share right, accuracy before and after")
    for method in ("probe", "propagation"):
        show(method, [figures(seed, method) for seed in bench.seeds])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (errors, coresets, queries, pseudo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, help="use only the first so many training rows")
    args = parser.parse_args()
    bench = Bench(args.folder, args.validation, args.seeds, args.rows)
    for name in args.parts or parts:
        parts[name](bench)
