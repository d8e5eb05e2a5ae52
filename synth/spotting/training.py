"""Training the small keyword network on streams."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, mse_loss

from synth import progress
from synth.engine.executor import one_torch_thread
from synth.parallel import thread_map
from synth.spotting.detector import AVERAGED
from synth.spotting.network import StreamingNetwork, log_mel
from synth.spotting.streams import Stream, StreamSampler
from synth.training.loop import fit, to_tensor, warmup_cosine

DELAY = 5
"""The steps of the encoder that may pass before a teacher's target is due."""
ALARM_WEIGHT, ALARM_RAMP = 1.0, 0.3
"""The weight of each piece's worst false alarm, and the share of the training over which it comes in."""


def train_small(
    sampler: StreamSampler, classes: int, others: list[int], steps: int, device: str
) -> StreamingNetwork:
    """One thread splices streams while another trains on them, so the core count changes nothing.

    Args:
        sampler: Gives the streams.
        classes: The number of labels.
        others: The classes that are no keywords.
        steps: One stream each.
        device: Where to train.
    """

    def loss(network: StreamingNetwork, numbered: tuple[int, Stream]) -> Tensor:
        step, stream = numbered
        put = partial(to_tensor, device=device)
        inputs = log_mel(put(stream.power)[None]) * put(stream.unmasked)
        with network.autocast(device):
            encoded, logits = network.encoded_and_logits(inputs)
            guesses = network.imitation(encoded[0, DELAY:]) if stream.targets.size else None
        weight = 0.1 + ALARM_WEIGHT * min(step / steps / ALARM_RAMP, 1)
        total = _detection_loss(logits[0].float().log_softmax(1), stream, others, weight)
        if guesses is not None:
            due = slice(1, -2 * DELAY, 2)
            errors = mse_loss(guesses.float(), put(stream.targets[due].copy()).float(), reduction="none")
            total += sampler.settings.imitation * (errors.mean(1) * put(stream.is_taught[due].copy())).mean()
        return total

    build = partial(StreamingNetwork, classes, sampler.words.clips.length)
    streams = enumerate(thread_map(sampler.stream, range(steps), 1))
    with one_torch_thread(), progress.bar("small model", steps) as advance:
        return fit(build, streams, loss, warmup_cosine(steps), sampler.seed, device, advance).cpu()


def _detection_loss(logs: Tensor, stream: Stream, others: list[int], alarm_weight: float) -> Tensor:
    """A max-pooling loss: a keyword is judged by its best score, and any other piece by its worst."""
    piece, classes, is_negative = (
        to_tensor(each, str(logs.device)) for each in (stream.piece, stream.classes, stream.is_negative)
    )
    losses = -logs.gather(1, classes.clamp_min(0)[:, None])[:, 0]
    averaged = avg_pool1d(losses.where(~is_negative & (classes >= 0), torch.inf)[None], AVERAGED, 1)[0]
    pieces = logs.new_zeros(int(stream.piece.max()) + 1)
    misses = (pieces + torch.inf).scatter_reduce(0, piece[: len(averaged)], averaged, "amin")
    is_keyword = misses.isfinite()
    alarms = pieces.scatter_reduce(0, piece, -logs[:, others].logsumexp(1) * is_negative, "amax")
    both = misses.where(is_keyword, 0).sum() + alarm_weight * alarms.sum()
    return both / is_keyword.sum().clamp_min(1) + (losses * is_negative).mean()
