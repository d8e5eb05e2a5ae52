"""Time `synth audit` on a million captions, beside pandas with scikit-learn's CountVectorizer.

python benchmarks/audit_speed.py CAPTIONS.tsv [--rows N] [--no-peer]

Each caption is two halves of real ones, and one in five gets a rare word, as captions from the web have.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from mix_speed import rows_of, write
from sklearn.feature_extraction.text import CountVectorizer

import synth
from synth.formats.text_rows import read_texts


def make_captions(source, count, random):
    real = [text.replace('"', "").split() for text in read_texts(source)["text"].to_pylist()]
    heads, tails = (
        [" ".join(w[: len(w) // 2 + 1]) for w in real],
        [" ".join(w[len(w) // 2 + 1 :]) for w in real],
    )
    picks = zip(*random.integers(len(real), size=(2, count)).tolist(), strict=True)
    return [f"{heads[a]} {tails[b]}" + f" name{a}x{b % 7}" * (b % 5 == 0) for a, b in picks]


def peer(before, after):
    counter = CountVectorizer(binary=True, token_pattern=r"\w+")
    first, second = (pd.read_csv(path, sep="\t", keep_default_na=False) for path in (before, after))
    shares = np.asarray(counter.fit_transform(first["caption"]).mean(0))[0]
    weights = second["weight"].to_numpy()
    changes = weights @ counter.transform(second["caption"]) / weights.sum() / shares - 1
    return changes[counter.vocabulary_["woman"]]


def timed(name, work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    print(f"{name}: {time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} s of CPU here)")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--no-peer", action="store_true")
    given, random = parser.parse_args(), np.random.default_rng(0)
    texts = pa.array(make_captions(given.source, given.rows, random))
    kept, weights = random.random(given.rows) < 0.9, random.uniform(0.5, 2, given.rows)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tables, datasets = (
            [folder / "before.tsv", folder / "after.tsv"],
            [folder / "before", folder / "after"],
        )
        frame = pd.DataFrame({"caption": texts.to_pandas(), "weight": weights})
        frame[["caption"]].to_csv(tables[0], sep="\t", index=False)
        frame[kept].to_csv(tables[1], sep="\t", index=False)
        rows = rows_of(given.rows, "real", random, text=texts)
        write(datasets[0], rows, "generator")
        write(
            datasets[1],
            rows.drop_columns("weight").append_column("weight", [weights]).filter(kept),
            "generator",
        )
        for name, pair in (("two datasets", datasets), ("two TSV files", tables)):
            report = timed(f"synth.audit, {name}", lambda pair=pair: synth.audit(*pair))
            command = [sys.executable, "-m", "synth", "audit", *pair]
            timed(
                "  as a command",
                lambda c=command: subprocess.run(c, cwd=folder, check=True, capture_output=True),
            )
        if not given.no_peer:
            theirs = timed("pandas and CountVectorizer, two TSV files", lambda: peer(*tables))
            print(
                f"'woman', weighted: {report['keywords']['woman']['weighted_change']:+.4%} and {theirs:+.4%}"
            )


if __name__ == "__main__":
    main()
