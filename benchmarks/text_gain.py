"""What each text generator's rows add to five real rows a class, and how often their labels are right.

    python benchmarks/text_gain.py BANKING OUT [--generators llm edits] [--per-class 5] [--model NAME]

BANKING holds Banking77's train.csv and test.csv. Seed 0 fixes 20 classes and five training rows of each.
The defaults of the checks were chosen with --tuning, which takes 20 other classes and reads no test row.

The judge of labels is a linear SVM over all 77 classes, trained on all the real training rows. It sees TF-IDF
and e5-small-v2, and so shares nothing with the generators' own checks. The students are linear, on MiniLM and
on TF-IDF. Intervals are 95%: Wilson's for shares, and a paired bootstrap over the test rows for gains.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import binomtest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

import synth
from synth.models.embedder import Embedder
from synth.models.vectors import unit
from synth.training.probe import Probe

CLASSES, SHOTS = 20, 5
GENERATORS = ["edits", "substitute", "paraphrase", "backtranslate", "llm"]


def read(folder, split):
    return pd.read_csv(folder / f"{split}.csv").rename(columns={"category": "label"})


def few_shots(train, tuning):
    random = np.random.default_rng(0)
    classes = random.permutation(sorted({*train.label}))[: 2 * CLASSES]
    members = [train[train.label == label] for label in classes]
    chosen = [rows.iloc[random.choice(len(rows), SHOTS, replace=False)] for rows in members]
    return pd.concat(chosen[CLASSES:] if tuning else chosen[:CLASSES])


def embed(texts, model=None):
    rows = synth.ingest(pd.DataFrame({"text": sorted({*texts})}), text_column="text")
    vectors = dict(zip(rows.table["text"].to_pylist(), Embedder("text", model).embed(rows), strict=True))
    return np.array([vectors.get(text, vectors.get(text.strip())) for text in texts])


def tfidf():
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    return make_union(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), letters)


class Judge:
    def __init__(self, train):
        self.words, self.centre = tfidf().fit(train.text), self._e5(train.text).mean(0)
        self.svm = LinearSVC(C=0.5, dual=True, random_state=0).fit(self._features(train.text), train.label)

    def _e5(self, texts):
        return embed([f"query: {text}" for text in texts], "intfloat/e5-small-v2")

    def _features(self, texts):
        dense = sparse.csr_array(unit(self._e5(texts) - self.centre))
        return sparse.hstack([self.words.transform(texts), dense], "csr")

    def agrees(self, rows):
        return self.svm.predict(self._features(rows.text)) == rows.label.to_numpy()


def students(rows, test):
    """For each student, which test rows it gets right."""
    labels, classes = np.unique(rows.label, return_inverse=True)
    probe, words = Probe.fit(embed(rows.text), classes, len(labels)), tfidf()
    svm = LinearSVC(random_state=0).fit(words.fit_transform(rows.text), rows.label)
    truth = test.label.to_numpy()
    return {
        "MiniLM": labels[probe.logits(embed(test.text)).argmax(1)] == truth,
        "TF-IDF": svm.predict(words.transform(test.text)) == truth,
    }


def share(hits):
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return f"{100 * hits.mean():.1f} ({100 * low:.1f} to {100 * high:.1f})"


def gain(hits, baseline):
    changes = 100 * (hits.astype(float) - baseline)
    means = np.random.default_rng(0).choice(changes, (2000, len(changes))).mean(1)
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(changes.mean(), *np.percentile(means, [2.5, 97.5]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("banking", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--generators", nargs="+", default=GENERATORS)
    parser.add_argument("--per-class", type=int, default=5)
    parser.add_argument("--model", help="for llm")
    parser.add_argument("--tuning", action="store_true")
    given = parser.parse_args()
    train = read(given.banking, "train")
    real, judge = few_shots(train, given.tuning), Judge(train)
    test = train.drop(real.index) if given.tuning else read(given.banking, "test")
    test = test[test.label.isin(real.label)]
    baseline = students(real, test)
    print(
        f"{len(real)} real rows, {len(test)} test rows, on which the judge gets {share(judge.agrees(test))}"
    )
    print("none:", *(f"{student} {share(hits)};" for student, hits in baseline.items()), flush=True)
    source = synth.ingest(real.reset_index(drop=True), text_column="text", label_column="label")
    for name in given.generators:
        options, start = {"model": given.model} if name == "llm" and given.model else {}, time.process_time()
        made = synth.generate(name, source, per_class=given.per_class, out=given.out / name, **options)
        seconds, rows = time.process_time() - start, made.to_pandas()[["text", "label"]]
        reasons = Counter(made.all_rows["rejected"].drop_null().to_pylist())
        print(f"{name}: {len(rows)} kept in {seconds:.0f} CPU seconds; rejected {dict(reasons)}")
        print(f"  the judge agrees with {share(judge.agrees(rows))}")
        for student, hits in students(pd.concat([real, rows]), test).items():
            print(f"  {student} {share(hits)}, gain {gain(hits, baseline[student])}", flush=True)


if __name__ == "__main__":
    main()
