"""The search for close pairs, beside faiss's exact search and its IVF index.

    python benchmarks/dedup_search.py TEXTS [--rows 100000] [--threshold 0.9] [--no-faiss]

The vectors are made from the MiniLM embeddings of the texts, so they have real clusters and a real spectrum.
Nine in ten are a real embedding plus Gaussian noise that has the covariance of the differences between real
nearest neighbours. The rest are copies of those, moved along the same noise to a cosine that is drawn evenly
between the threshold and 1. `--rows 0` takes the real embeddings as they are.

Recall is of all pairs, by exact search. Above 200,000 rows it is of the planted pairs, and faiss is left out.
"""

import argparse
import time

import numpy as np

import synth
from synth.models.embedder import Embedder
from synth.models.vectors import unit
from synth.search.neighbours import nearest
from synth.search.pair_search import RECALL, PairSearch

COPIES, MOST_FOR_EXACT, EVERY_MATCH = 0.1, 200_000, 1024


def made_up(real, rows, threshold):
    """The vectors, in random order, and the keys of the planted pairs."""
    random = np.random.default_rng(0)
    some = real[random.permutation(len(real))[:4000]]
    differences = some - real[nearest(some, real, 2)[1][:, 1]]
    spread = np.linalg.qr(differences / np.sqrt(len(some)), mode="r").astype(np.float32)
    vectors = random.standard_normal((rows, real.shape[1]), np.float32) @ spread
    order, count = random.permutation(rows), round(rows * COPIES)
    copies, originals = order[:count], random.choice(order[count:], count)
    noise = vectors[copies]
    vectors += real[random.integers(len(real), size=rows)]
    vectors = unit(vectors)
    bases, cosines = vectors[originals], random.uniform(threshold + 1e-4, 1, (count, 1))
    across = unit(noise - np.vecdot(noise, bases)[:, None] * bases)
    vectors[copies] = cosines * bases + np.sqrt(1 - cosines**2) * across
    return vectors, np.maximum(copies, originals) << 32 | np.minimum(copies, originals)


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    return work(), np.array([time.perf_counter() - wall, time.process_time() - cpu])


def show(name, keys, seconds, truth, more=""):
    recall = np.isin(truth, keys).mean()
    print(f"{name:<46}{recall:8.2%}{seconds[0]:8.2f} s{seconds[1]:8.2f} s of CPU  {more}", flush=True)
    return recall


def faiss_pairs(index, vectors, threshold):
    ends, _, found = index.range_search(vectors, threshold)
    rows = np.repeat(np.arange(len(vectors)), np.diff(ends.astype(np.int64)))
    return np.maximum(rows, found) << 32 | np.minimum(rows, found)


def faiss_exact(vectors, threshold):
    import faiss

    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    keys = np.unique(faiss_pairs(index, vectors, threshold))
    return keys[keys >> 32 != keys & 0xFFFFFFFF]


def faiss_ivf(vectors, threshold, truth):
    """For each size, with a training cut short for speed, the fewest probes that reach the recall."""
    import faiss

    def built(lists):
        width = vectors.shape[1]
        index = faiss.IndexIVFFlat(faiss.IndexFlatIP(width), width, lists, faiss.METRIC_INNER_PRODUCT)
        index.cp.niter, index.cp.max_points_per_centroid = 4, 40
        index.train(vectors)
        index.add(vectors)
        return index

    for lists in (512, 1024, 2048):
        index, building = timed(lambda lists=lists: built(lists))
        for index.nprobe in (1, 2, 3, 4, 6, 8, 12, 16, 32):
            keys, searching = timed(lambda index=index: faiss_pairs(index, vectors, threshold))
            if np.isin(truth, keys).mean() >= RECALL:
                break
        show(f"faiss IVF, {lists} lists, {index.nprobe} probes", keys, building + searching, truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--threshold", type=float, default=0.9)
    parser.add_argument("--faiss", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    real, threshold = unit(Embedder("text").embed(synth.open(args.texts))), args.threshold
    vectors, truth = made_up(real, args.rows, threshold) if args.rows else (real, None)
    small = len(vectors) <= MOST_FOR_EXACT
    PairSearch(threshold, clusterings=1)(vectors[:2000])  # libraries start up outside the timings
    if small:
        exact, seconds = timed(lambda: PairSearch(threshold, EVERY_MATCH, clusterings=0)(vectors))
        truth = exact.pairs.keys
    print(f"{len(vectors):,} vectors, {len(truth):,} pairs at a cosine of {threshold} or more")
    if small and args.faiss:
        truth, theirs = timed(lambda: faiss_exact(vectors, threshold))
        show("faiss exact", truth, theirs, truth)
        faiss_ivf(vectors, threshold, truth)
    if small:
        show("Synth exact", exact.pairs.keys, seconds, truth)
    for name, clusterings in (("one clustering", 1), ("five clusterings", 5), ("default", None)):
        search = PairSearch(threshold, clusterings=clusterings)
        found, seconds = timed(lambda search=search: search(vectors))
        hits, total = found.recall()
        more = f"{found.clusterings} clusterings; own estimate {hits / total:.1%}" if total else "exact"
        show(f"Synth, {name}", found.pairs.keys, seconds, truth, more)


if __name__ == "__main__":
    main()
