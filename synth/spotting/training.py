"""Training the keyword network on labelled clips, and exporting it in float and in int8."""

from functools import partial

import numpy as np
import onnx
import pyarrow as pa
from torch import Tensor
from torch.nn.functional import cross_entropy

from synth import progress
from synth.data.columns import Array, among, codes, equals, to_numpy
from synth.data.dataset import Dataset
from synth.data.labels import SILENCE, UNKNOWN
from synth.engine.executor import one_torch_thread
from synth.parallel import thread_map
from synth.spotting.background import BackgroundFrames
from synth.spotting.clips import TrainingClips
from synth.spotting.int8 import quantised
from synth.spotting.onnx_graph import to_onnx
from synth.spotting.window_sampler import WindowSampler
from synth.training.loop import fit, to_tensor, warmup_cosine
from synth.training.networks import Classifier, keyword_network
from synth.training.spectrograms import fixed_length

KEYWORD_SHARE, SILENCE_SHARE = 0.4, 0.08
"""Of the windows that keep their label. The keywords' share grows with their number."""
LABEL_SMOOTHING, CALIBRATION_CLIPS = 0.02, 256


def train_models(
    dataset: Dataset,
    rows: pa.Table,
    background: pa.Table,
    labels: list[str],
    keywords: list[str],
    window: int,
    steps: int,
    seed: int,
    device: str,
    workers: int | None,
) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """The float model and the int8 model, for windows of `window` samples. `labels` orders their outputs."""
    which, names = codes(rows["label"])
    classes = np.array([labels.index(name) for name in names])[which]
    keyword, speech = among(rows["label"], pa.array(keywords)), ~equals(rows["label"], SILENCE)
    weights = _balanced(to_numpy(rows["weight"]), which, keyword, speech)
    clips = TrainingClips.read(dataset, rows, window, workers)
    recorded = BackgroundFrames.read(dataset, background, workers) if len(background) else None
    sampler = WindowSampler(clips, classes, weights, keyword, speech, labels.index(UNKNOWN), seed, recorded)
    model = to_onnx(_train(sampler, len(labels), steps, device))
    calibration = rows.take(np.random.default_rng(seed).permutation(len(rows))[:CALIBRATION_CLIPS])
    return model, quantised(model, fixed_length(dataset.read(calibration), window))


def _train(sampler: WindowSampler, classes: int, steps: int, device: str) -> Classifier:
    """One thread splices windows while another trains on them, so the core count changes nothing."""

    def loss(network: Classifier, batch: tuple[Array, Array]) -> Tensor:
        inputs, targets = (to_tensor(each, device) for each in batch)
        with network.autocast(device):
            logits = network(inputs)
        return cross_entropy(logits.float(), targets, label_smoothing=LABEL_SMOOTHING)

    build, batches = partial(keyword_network, classes), thread_map(sampler.batch, range(steps), 1)
    with one_torch_thread(), progress.bar("model", steps) as advance:
        return fit(build, batches, loss, warmup_cosine(steps), sampler.seed, device, advance).cpu()


def _balanced(weights: Array, classes: Array, keyword: Array, speech: Array) -> Array:
    """Each class gets its share whatever its size, and a row's own weight counts within its class."""
    spoken = min(KEYWORD_SHARE + 0.04 * max(len(np.unique(classes[keyword])) - 3, 0), 0.7)
    weights = weights / np.bincount(classes, weights)[classes]
    for rows, share in (
        (keyword, spoken),
        (~speech, SILENCE_SHARE),
        (speech & ~keyword, 1 - spoken - SILENCE_SHARE),
    ):
        weights[rows] *= share / weights[rows].sum() if rows.any() else 0
    return np.asarray(weights / weights.sum())
