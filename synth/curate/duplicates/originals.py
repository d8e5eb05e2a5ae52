"""The real pictures that a generator may have copied, and the closest of them to each new one."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch

from synth import progress
from synth.curate.duplicates import pictures
from synth.data.cache_entries import cache_entry
from synth.data.columns import Array, concatenate
from synth.data.dataset import Dataset
from synth.devices import exclusive
from synth.engine.executor import torch_map
from synth.models.vector_cache import VectorCache
from synth.models.vectors import unit
from synth.parallel import Once
from synth.search.neighbours import blocks, largest
from synth.search.pairs import Pairs

CANDIDATES, ROWS_AT_ONCE = 3, 256
SKETCHES = "1"
COLUMNS = ["id", "split", "pack", "pack_offset", "pack_bytes", "sha256"]


def resemblance(sample: Array, original: Array) -> pictures.Likeness:
    """Models are trained on pictures that are mirrored, and cut to the model's shape."""
    views = [original, middle(original, sample.shape[1] / sample.shape[0])]
    views = views[: 1 + (views[0].shape != views[1].shape)]
    return pictures.best(pictures.likeness(x, view) for x in (sample, _mirrored(sample)) for view in views)


def middle(pixels: Array, aspect: float) -> Array:
    height, width = pixels.shape[:2]
    rows, columns = min(max(round(width / aspect), 1), height), min(max(round(height * aspect), 1), width)
    top, left = (height - rows) // 2, (width - columns) // 2
    return pixels[top : top + rows, left : left + columns]


class Originals:
    """It needs no network, and what it finds for one picture does not depend on the others."""

    def __init__(self, parts: Sequence[tuple[Dataset, pa.Table]], workers: int | None = None) -> None:
        self._parts, self._workers, self._once = parts, workers, Once()
        self._owners = np.repeat(np.arange(len(parts)), [len(rows) for _, rows in parts])
        self.rows = concatenate(rows.select(COLUMNS) for _, rows in parts).combine_chunks()

    def pixels(self, row: int) -> Array:
        return pictures.decode(self._parts[self._owners[row]][0].read(self.rows.slice(row, 1))[0])

    def sketches(self, device: str) -> torch.Tensor:
        return self._once("sketches", device, lambda device: torch.from_numpy(self._sketched()).to(device))

    def candidates(self, samples: Sequence[Array], device: str) -> Pairs:
        """For each sample, the few rows whose sketches are closest to its own, mirrored or not."""
        queries = unit(np.concatenate([_sketches(x) for ours in samples for x in (ours, _mirrored(ours))]))
        keys = self.sketches(device)
        k = min(2 * CANDIDATES, len(keys))
        with exclusive(device):
            tops = [largest(block, k) for _, block in blocks(torch.from_numpy(queries).to(device), keys)]
        cosines, found = (torch.cat(side).cpu().numpy().ravel() for side in zip(*tops, strict=True))
        pairs = Pairs(np.repeat(np.arange(len(samples)), len(found) // len(samples)), found // 2, cosines)
        return Pairs.joined([pairs[np.argsort(-cosines, kind="stable")]]).closest(CANDIDATES)

    def compare(self, samples: Sequence[Array], pairs: Pairs) -> Array:
        """`[pairs, 2]`: the mean likeness and the worst."""
        found = [
            resemblance(samples[a], self.pixels(b)) for a, b in zip(pairs.later, pairs.earlier, strict=True)
        ]
        return np.array([(each.mean, each.worst) for each in found], np.float32).reshape(-1, 2)

    def _sketched(self) -> Array:
        """Two for each row, end to end."""

        def work(run: Array) -> Array:
            return np.stack([_sketches(self.pixels(row)).ravel() for row in run])

        def compute(missing: Array) -> Array:
            runs, made = np.split(missing, range(ROWS_AT_ONCE, len(missing), ROWS_AT_ONCE)), []
            with progress.bar("sketching", len(missing), shown=len(runs) > 1) as advance:
                for sketches in torch_map(work, runs, self._workers):
                    made.append(sketches)
                    advance(len(sketches))
            return np.concatenate(made)

        cache, keys = VectorCache(cache_entry("sketches", SKETCHES, self)), self.rows["sha256"]
        return unit(cache.get_or_compute(keys.combine_chunks(), compute).reshape(2 * len(keys), -1))


def _mirrored(pixels: Array) -> Array:
    return np.ascontiguousarray(pixels[:, ::-1])


def _sketches(pixels: Array) -> Array:
    """Of the whole picture and of its middle square. Finer frequencies, being weaker, weigh more."""
    steps = np.arange(pictures.FREQUENCIES, dtype=np.float32)
    weights = np.sqrt(np.hypot(steps[:, None], steps)).ravel()
    return np.stack([pictures.sketch(view) * weights for view in (pixels, middle(pixels, 1))])
