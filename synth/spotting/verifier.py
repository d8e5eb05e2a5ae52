"""The large model's second stage: a head on the pretrained encoder, for what the small network lets by."""

import tempfile
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.signal import find_peaks
from torch import Tensor
from torch.nn.functional import cross_entropy

from synth import progress
from synth.data.columns import Array
from synth.data.leases import scratch_folder
from synth.engine.executor import one_torch_thread, torch_map
from synth.spotting.detector import STEP
from synth.spotting.frames import RunningSound
from synth.spotting.network import AHEAD, STRIDE, StreamingNetwork, VerifierHead, log_mel
from synth.spotting.verifier_windows import WindowCutter
from synth.spotting.whisper_encoder import Embedder, WhisperEncoder
from synth.training.loop import fit, to_tensor, warmup_cosine
from synth.training.spectrograms import HOP, RATE

PASSED, GATES = 0.02, (1e-5, 0.02)
"""The share of running sound that the small network should let by, and the range of the gate."""
WORDS_A_STEP, MINED_A_STEP, HEAD_STEPS = 1.3, 0.8, 0.4
"""Windows, and steps of the head, for each step of the small network."""
BATCH, BLOCK, SCANNED_FRAMES = 96, 32, 32_000
OFFSET, DROPOUT, LABEL_SMOOTHING = 0.5, 0.1, 0.002


@dataclass(frozen=True)
class Verifier:
    encoder: WhisperEncoder
    length: int
    """The samples that it hears: the end of the small network's window."""
    gate: float
    """The keyword's probability in the small network from which the verifier is asked."""
    mean: Array
    """`[steps, width]`: of the encoder's features."""
    head: VerifierHead


def train_verifier(
    encoder: WhisperEncoder,
    small: StreamingNetwork,
    cutter: WindowCutter,
    columns: list[int],
    steps: int,
    device: str,
    workers: int | None,
) -> Verifier:
    """Train on words, and on the moments of running sound that the small network scores highest.

    Args:
        encoder: The pretrained encoder, which stays as it is.
        small: The trained first stage.
        cutter: Gives the windows.
        columns: The classes that are keywords.
        steps: The small network's training steps, which set the amounts here.
        device: Where to train.
        workers: Threads that run the encoder.
    """
    scores = _scores(small, cutter.running, columns, workers) if cutter.running else np.ones(1)
    peaks = find_peaks(scores, distance=RATE // STEP)[0]
    mined = peaks[np.argsort(-scores[peaks], kind="stable")[: round(MINED_A_STEP * steps)]]
    ends = ((mined + 1) * STRIDE + AHEAD) * HOP
    blocks = [
        partial(cutter.words_block, number, BLOCK) for number in range(-int(-WORDS_A_STEP * steps // BLOCK))
    ]
    blocks += [
        partial(cutter.running_block, ends[first : first + BLOCK]) for first in range(0, len(ends), BLOCK)
    ]
    features, classes, mean = _embedded(blocks, Embedder(encoder, cutter.length, device), workers)
    head = _trained_head(features, classes, mean, small, cutter, max(round(HEAD_STEPS * steps), 1), device)
    gate = float(np.clip(np.quantile(scores, 1 - PASSED), *GATES)) if cutter.running else 1e-3
    return Verifier(encoder, cutter.length, gate, mean, head)


def _scores(small: StreamingNetwork, running: RunningSound, columns: list[int], workers: int | None) -> Array:
    """The highest keyword probability at each step."""
    power = running.clips.frames["power"]

    def score(first: int) -> Array:
        with torch.inference_mode():
            logits = small(log_mel(torch.from_numpy(power[first : first + SCANNED_FRAMES].copy())[None]))
        return np.asarray(logits[0].softmax(1)[:, columns].amax(1))

    return np.concatenate([*torch_map(score, range(0, len(power) - STRIDE + 1, SCANNED_FRAMES), workers)])


def _embedded(
    blocks: list[partial[tuple[Array, Array]]], embed: Embedder, workers: int | None
) -> tuple[Array, Array, Array]:
    """The windows' features at 25 steps a second, as a memory map; their classes; and the features' mean."""

    def work(block: partial[tuple[Array, Array]]) -> tuple[Array, Array]:
        waves, classes = block()
        features = embed(waves)
        return (features[:, ::2] + features[:, 1::2]) / 2, classes

    classes, total = [], np.zeros(())
    with tempfile.TemporaryFile(dir=scratch_folder()) as file, progress.bar("mining", len(blocks)) as advance:
        for features, own in torch_map(work, blocks, workers):
            file.write(features.astype(np.float16).tobytes())
            classes += [*own]
            total = total + features.sum(0)
            advance(1)
        file.flush()
        stored = np.memmap(file, np.float16, "r", shape=(len(classes), *total.shape))
    return stored, np.array(classes), (total / len(classes)).astype(np.float32)


def _trained_head(
    features: Array,
    classes: Array,
    mean: Array,
    small: StreamingNetwork,
    cutter: WindowCutter,
    steps: int,
    device: str,
) -> VerifierHead:
    def loss(head: VerifierHead, step: int) -> Tensor:
        """A random offset for each window stands for another speaker and microphone."""
        random = np.random.default_rng([cutter.seed, step])
        chosen, shape = random.integers(len(classes), size=BATCH), (BATCH, 1, mean.shape[1])
        offsets = to_tensor(OFFSET * spread * random.standard_normal(shape, np.float32), device)
        kept = to_tensor(random.random(shape) > DROPOUT, device) / (1 - DROPOUT)
        inputs = (to_tensor(features[chosen], device) - centre + offsets) * kept
        with head.autocast(device):
            logits = head(inputs)
        return cross_entropy(
            logits.float(), to_tensor(classes[chosen], device), label_smoothing=LABEL_SMOOTHING
        )

    centre = to_tensor(mean, device)
    spread = (features[:: -(-len(features) // 256)] - mean).std((0, 1))
    build = partial(VerifierHead, small.head.out_features, mean.shape[1], cutter.words.clips.length)
    with one_torch_thread(), progress.bar("verifier", steps) as advance:
        return fit(build, range(steps), loss, warmup_cosine(steps), cutter.seed, device, advance).cpu()
