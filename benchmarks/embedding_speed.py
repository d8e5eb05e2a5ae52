"""Synth's default embedders beside a plain float32 transformers loop: their speed, and how well they agree.

python benchmarks/embedding_speed.py DATA [--size 1] [--device cuda] [--one-core] [--kinds image audio text]

DATA holds flowers/, commands/seed and banking/. Both sides decode, preprocess and embed the same samples with
the model loaded and warm; Synth also fills its cache. Turns alternate, and the best counts. Neighbours are
the ten nearest by cosine, and the probe is a logistic regression, cross-validated in five folds.
"""

import argparse
import io
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import synth
from synth.models.embedder import Embedder
from synth.models.vectors import unit

SOURCES = {"image": ("flowers", 500), "audio": ("commands/seed", 796), "text": ("banking", 3000)}
BATCH, TURNS, NEIGHBOURS = 32, 4, 10


def plain_loop(kind, name, device):
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32).to(device)
    if kind == "image":
        processor = transformers.AutoImageProcessor.from_pretrained(name)

        def embed(samples):
            pictures = [Image.open(io.BytesIO(sample.data)).convert("RGB") for sample in samples]
            return model(**processor(pictures, return_tensors="pt").to(device)).pooler_output

    elif kind == "audio":
        processor, encoder = transformers.AutoFeatureExtractor.from_pretrained(name), model.encoder
        # Left alone, transformers pads to 30 s and is far slower. The clips last a second, so give it that.
        encoder.config.max_source_positions = 50
        encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:50])

        def embed(samples):
            waves = [soundfile.read(io.BytesIO(sample.data), dtype="float32")[0] for sample in samples]
            inputs = processor(waves, sampling_rate=16_000, max_length=16_000, return_tensors="pt")
            return encoder(**inputs.to(device)).last_hidden_state.mean(1)

    else:
        processor = transformers.AutoTokenizer.from_pretrained(name)

        def embed(samples):
            inputs = processor([s["text"] for s in samples], padding=True, return_tensors="pt").to(device)
            mask = inputs.attention_mask[..., None]
            return (model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)

    @torch.inference_mode()
    def run(dataset, rows):
        batches = (dataset.samples(rows.slice(start, BATCH)) for start in range(0, len(rows), BATCH))
        return torch.cat([embed(batch).cpu() for batch in batches]).numpy()

    return run


def neighbours(vectors):
    return NearestNeighbors(n_neighbors=NEIGHBOURS, metric="cosine").fit(vectors).kneighbors()[1]


def accuracy(vectors, labels):
    probe = make_pipeline(Normalizer(), StandardScaler(), LogisticRegression(C=0.1, max_iter=200))
    return cross_val_score(probe, vectors, labels, cv=KFold(5)).mean()


def compare(kind, data, size, device, clock):
    source, count = SOURCES[kind]
    dataset, embedder = synth.open(data / source), Embedder(kind, device=device)
    rows = dataset.table.take(np.random.default_rng(0).permutation(len(dataset))[: round(count * size)])

    def ours(dataset, rows):
        for file in embedder.cache.folder.glob("*"):
            file.unlink()
        return embedder.embed(dataset, rows, workers=torch.get_num_threads())

    loops, speeds, vectors = (plain_loop(kind, embedder.model.name, device), ours), [0, 0], ([], [])
    for loop in loops:
        loop(dataset, rows[:2])
    for turn in np.array_split(np.arange(len(rows)), TURNS):
        for side, loop in enumerate(loops):
            start = clock()
            vectors[side].append(loop(dataset, rows.take(turn)))
            speeds[side] = max(speeds[side], len(turn) / (clock() - start))
    plain, found = map(np.concatenate, vectors)
    cosines, labels = np.vecdot(unit(plain), unit(found)), rows["label"].to_pylist()
    shared = np.mean([np.isin(*both) for both in zip(neighbours(plain), neighbours(found), strict=True)])
    print(
        f"{kind}: plain {speeds[0]:,.1f}/s, Synth {speeds[1]:,.1f}/s, {speeds[1] / speeds[0]:.2f}x; "
        f"cosine {cosines.mean():.4f}, least {cosines.min():.4f}; same neighbours {shared:.1%}; "
        f"probe {accuracy(plain, labels):.1%} and {accuracy(found, labels):.1%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--kinds", nargs="+", default=list(SOURCES))
    parser.add_argument("--size", type=float, default=1, help="the share of the usual samples to take")
    parser.add_argument("--one-core", action="store_true", help="use one thread, and count its CPU time")
    args = parser.parse_args()
    if args.one_core:
        torch.set_num_threads(1)
    clock = time.process_time if args.one_core else time.perf_counter
    with tempfile.TemporaryDirectory() as os.environ["SYNTH_CACHE"]:
        for kind in args.kinds:
            compare(kind, args.data, args.size, args.device, clock)


if __name__ == "__main__":
    main()
