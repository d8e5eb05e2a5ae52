"""`synth doctor`'s checks of searching, measuring, training and running networks on a GPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from synth.data.columns import Array
from synth.engine.checks import GPU_PATHS, Finding, compared
from synth.measure.distances import Embeddings, Space, frechet, pairwise
from synth.models.onnx_session import onnx_session
from synth.models.precision import fast_dtype
from synth.search.clusters import kmeans
from synth.search.neighbours import nearest
from synth.search.pair_search import PairSearch
from synth.training.networks import small_cnn
from synth.training.supervised import TrainingPlan, TrainingSet, predict, train

ROWS, CLASSES, WIDTH = 256, 4, 48
LABELS = np.arange(ROWS) % CLASSES
_random = np.random.default_rng(0)
VECTORS = (4 * _random.normal(size=(CLASSES, WIDTH))[LABELS] + _random.normal(size=(ROWS, WIDTH))).astype("f")
"""Clusters that lie well apart, so that rounding changes no decision."""
GRAPH = """<ir_version: 10, opset_import: ["" : 18]>
correlate (float[N, 3, W] x) => (float[N, N, 1] y) { y = Conv(x, x) }"""


def findings(device: str) -> Iterator[Finding]:
    if device == "cpu":
        return
    yield compared(
        "nearest neighbours", lambda on: nearest(VECTORS[:64], VECTORS[64:], 3, on)[0], device, 1e-2
    )
    yield compared("k-means", lambda on: kmeans(VECTORS, CLASSES, device=on)[0], device, 1e-3)
    yield compared("near pairs", _pairs, device, 0)
    yield compared("domain gap", _gap, device, 1e-2)
    yield compared("networks in half precision", _network, device, 0.03)
    yield compared("training", _trained, device, 0.1, np.mean)
    if device.startswith("cuda"):
        yield _onnx_runtime(device)


def _pairs(device: str) -> Array:
    vectors = np.concatenate([VECTORS, VECTORS[::8] * 2])
    return PairSearch(0.999, device=device)(vectors).pairs.earlier


def _gap(device: str) -> list[float]:
    space = Space.of(VECTORS, device)
    real, other = Embeddings(VECTORS[::2], space), Embeddings(VECTORS[1::2], space)
    return [np.log(frechet(real, other)), *pairwise(real, other).values()]


def _network(device: str) -> Tensor:
    """A convolution and attention, which use cuDNN and cuBLAS. The CPU's result is in float32."""
    values = torch.tensor(VECTORS / 4).to(device, torch.float32 if device == "cpu" else fast_dtype(device))
    maps = nn.functional.conv2d(values.view(4, 3, 32, 32), values[:16].view(16, 3, 4, 4) / 8, stride=4)
    tokens = maps.flatten(2)[:, None]
    return nn.functional.scaled_dot_product_attention(tokens, tokens, tokens)


def _trained(device: str) -> Array:
    """Training magnifies rounding, so only the predicted classes are compared."""
    images = (VECTORS * 12 + 128).clip(0, 255).astype(np.uint8).reshape(ROWS, 3, 4, 4)
    ones, rows = np.ones(ROWS, np.float32), np.arange(ROWS)
    examples = TrainingSet(images, LABELS[:, None], ones[:, None], ones, ones > 0, CLASSES)
    network = train(lambda: small_cnn(3, CLASSES), examples, TrainingPlan([(rows, 1.0)]), 30, 0, device)
    return np.asarray(np.concatenate([*predict(network, images, rows, device)]).argmax(1) + 1)


def _onnx_runtime(device: str) -> Finding:
    import onnxruntime

    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        return Finding(GPU_PATHS, "ONNX Runtime", "runs on the CPU: replace onnxruntime with onnxruntime-gpu")

    def run(on: str) -> Any:
        session = onnx_session(onnx.parser.parse_model(GRAPH), on)
        if on != "cpu" and "CUDAExecutionProvider" not in session.get_providers():
            raise RuntimeError("it could not load CUDA or cuDNN, and fell back to the CPU")
        return session.run(None, {"x": VECTORS.reshape(ROWS, 3, -1)})[0]

    return compared("ONNX Runtime", run, device, 1e-2)
