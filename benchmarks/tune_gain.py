"""What `synth tune` adds to the best stock policy, by a judge's own model; and that it does no harm.

    python benchmarks/tune_gain.py DATA WORK cifar10|cifar10-unlabelled|flowers --judge IMAGE_JUDGE
    python benchmarks/tune_gain.py DATA WORK words --judge KWS_JUDGE
    python benchmarks/tune_gain.py DATA WORK no-harm [--runs 20]

DATA holds cifar10/, flowers/ and commands/. The search is given training rows alone, and 15 minutes. A judge
is a script that trains one fixed model on TRAIN, tests it on TEST and prints the accuracy last. The image
judge opens TRAIN with `synth.loader`, and takes --baseline for a stock policy. The keyword judge takes
folders of <word>/<clip> files. Other flags, such as --budget, go to `synth tune`. A stopped run resumes.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import synth
from synth.cli.flags import parse
from synth.data.columns import codes, rank_within
from synth.engine import registry
from synth.report.schema import Report

STOCK = ("standard", "randaugment", "trivial")
UNLABELLED, VIEWS, CLASSES, WIDTH = 5000, 200, 5, 20


def places_in_class(labels):
    return rank_within(codes(labels)[0], np.arange(len(labels)))


def cifar10(data, work, unlabelled=0):
    """The first 50 images of each class, and the next images without their labels."""
    table = pq.read_table(data / "cifar10" / "train.parquet", columns=["image", "label"])
    first = places_in_class(table["label"]) < 50
    others = table.filter(~first)[:unlabelled]
    others = others.set_column(1, table.field(1), pa.nulls(len(others), table.field(1).type))
    pq.write_table(pa.concat_tables([table.filter(first), others]), work / "train.parquet")
    train = synth.ingest(work / "train.parquet", out=work / "train")
    return train, data / "cifar10" / "test.parquet"


def picked(source, chosen, out):
    """A plain folder of these rows' files."""
    for sample in source.samples(source.table.filter(chosen)):
        (out / sample["file"]).parent.mkdir(parents=True, exist_ok=True)
        (out / sample["file"]).write_bytes(sample.data)
    return out


def flowers(data, work):
    photos = synth.open(data / "flowers")
    first = places_in_class(photos.table["label"]) < 20
    return synth.open(picked(photos, first, work / "train")), picked(photos, ~first, work / "test")


def words(data, work):
    """Five recordings of each word, each by another speaker."""
    clips = synth.open(data / "commands" / "seed")
    pairs = pa.chunked_array([[f"{row['label']} {row['group']}" for row in clips.table.to_pylist()]])
    chosen = places_in_class(pairs) == 0
    chosen[chosen] = places_in_class(clips.table["label"].filter(chosen)) < 5
    return synth.open(picked(clips, chosen, work / "train")), data / "commands" / "test"


def judged(given, train, test, *flags):
    command = [sys.executable, given.judge, train, test, "--seeds", str(given.judge_seeds), *flags]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.decode().split()[-1]


def gain(given, options):
    (work := given.work / given.task).mkdir(parents=True, exist_ok=True)
    if given.task.startswith("cifar10"):
        train, test = cifar10(given.data, work, UNLABELLED * given.task.endswith("unlabelled"))
    else:
        train, test = {"flowers": flowers, "words": words}[given.task](given.data, work)
    start, tuned = time.process_time(), synth.tune(train, **{"budget": "15m"} | options, out=work / "tuned")
    report = Report.model_validate(tuned.record.reports["tune"])
    print(
        report, f"{report['seconds']:.0f} s, {time.process_time() - start:.0f} s of CPU", sep="\n", flush=True
    )
    if not given.judge:
        return
    if given.task == "words":
        stock = synth.mix(
            real=train, synthetic=synth.generate("audio", train, views=VIEWS, out=work / "views")
        )
        for name, rows, views in (("tuned", tuned, VIEWS), ("default chain", stock, None)):
            synth.export(rows, views=views, out=work / f"{name} files")
            print(f"{name}: {judged(given, work / f'{name} files' / 'train', test)}", flush=True)
        return
    print(f"tuned: {judged(given, tuned.path, test)}", flush=True)
    for policy in given.stock:
        labelled = train.where("label is not null").save(work / "labelled")
        print(f"{policy}: {judged(given, labelled.path, test, '--baseline', policy)}", flush=True)


def no_harm(given, options):
    """Nothing can help in either case, and the candidates' scores differ by chance.

    `copies` offers the real rows again as generated ones, and `noise` has labels that no input predicts.
    """
    for case in ("copies", "noise"):
        kept = 0
        for seed in range(given.runs):
            random, labels = np.random.default_rng(seed), np.arange(100) % CLASSES
            vectors = random.normal(size=(100, WIDTH)) + 1.5 * np.eye(WIDTH)[labels] * (case == "copies")
            others = vectors if case == "copies" else random.normal(size=vectors.shape)
            groups = [f"{'real' if case == 'copies' else 'made'} {row}" for row in range(100)]
            real = vector_rows("real", vectors, labels, [f"real {row}" for row in range(100)])
            made = vector_rows("synthetic", others, labels, groups)
            usual = {"model": "probe", "embedder": "column:vector", "trials": 12, "steps": 100, "seed": seed}
            tuned = synth.tune(real, synthetic=[made], **usual | {"teacher": case == "noise"} | options)
            kept += tuned.record.reports["tune"]["data"]["verdict"] == "keeps the baseline"
        print(f"{case}: the baseline was kept in {kept} of {given.runs} runs", flush=True)


def vector_rows(origin, vectors, labels, groups):
    texts = [f"{origin} {row}" for row in range(len(labels))]
    columns = {"text": texts, "label": labels.astype(str), "vector": vectors.tolist(), "group": groups}
    return synth.open(pa.table(columns | {"origin": [origin] * len(labels)}))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("task", choices=["cifar10", "cifar10-unlabelled", "flowers", "words", "no-harm"])
    parser.add_argument("--judge", type=Path, help="Without one, only the search runs.")
    parser.add_argument("--judge-seeds", type=int, default=2)
    parser.add_argument("--stock", nargs="*", choices=STOCK, default=STOCK)
    parser.add_argument("--runs", type=int, default=20)
    given, flags = parser.parse_known_args()
    options = parse("synth tune", registry.stage_class("tune"), [str(given.data), *flags])
    options = {name: value for name, value in options.items() if name not in ("source", "out", "json")}
    (no_harm if given.task == "no-harm" else gain)(given, options)


if __name__ == "__main__":
    main()
