"""Applying planned effects to a batch of clips."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from scipy.fft import next_fast_len

from synth.data.columns import Array
from synth.loading.transform import Plan, rows_of
from synth.parallel import thread_map

from .backends import NUMPY, Backend, Clips, Values, backend_for
from .recording import Recording

APPLIED = ""
"""The key, in an effect's plan, of whether each clip gets the effect."""
SILENCED, NOT_FINITE = "blank: an effect took the sound away", "not finite"
"""Reasons to reject a clip."""
SAMPLES_A_THREAD = 1 << 19
Step = tuple[Any, Plan]
"""An effect and its plan."""


def steps_of(steps: Sequence[Step], rows: slice | Array) -> list[Step]:
    return [(effect, rows_of(plan, rows)) for effect, plan in steps]


def render_tensor(steps: Sequence[Step], waves: Any, rate: int) -> Any:
    """`render` for a torch tensor. A large batch on the CPU is shared among torch's number of threads."""
    import torch

    if waves.device.type != "cpu":
        return render(steps, waves, rate, backend_for(str(waves.device)))
    threads = min(torch.get_num_threads(), len(waves), waves.numel() // SAMPLES_A_THREAD)
    if threads < 2:
        return torch.from_numpy(render(steps, waves.numpy(), rate, NUMPY))
    size = -(-len(waves) // threads)
    spans = [slice(start, start + size) for start in range(0, len(waves), size)]
    done = thread_map(lambda s: render(steps_of(steps, s), waves[s].numpy(), rate, NUMPY), spans, threads)
    return torch.from_numpy(np.concatenate(list(done)))


def render(steps: Sequence[Step], waves: Values, rate: int, on: Backend, lost: Array | None = None) -> Values:
    """Apply planned effects, giving new waves.

    Args:
        steps: The effects in order, each with a plan of one row a clip.
        waves: float32 `[N, T]`.
        rate: The sample rate, in hertz.
        on: The backend that holds the waves.
        lost: Set to true for each clip that an effect silenced, which later gain or noise would hide.
    """
    clips, result = Clips(on, rate, waves.shape[1]), on.xp.empty_like(waves)
    size = max(1, on.samples_at_once // clips.length)
    if len(waves) <= size:
        result[:] = _render(steps, waves, clips, lost)
        return result
    for some, order in _passes(steps, len(waves)):
        for rows in np.split(order, range(size, len(order), size)):
            own, silenced = on.put(rows), None if lost is None else lost[rows]
            result[own] = _render(steps_of(some, rows), waves[own], clips, silenced)
            if lost is not None:
                lost[rows] = silenced
        waves = result
    return result


def _passes(steps: Sequence[Step], count: int) -> Iterator[tuple[Sequence[Step], Array]]:
    """Runs of effects, each with the order of clips that is quickest for its first effect."""
    starts = sorted({0, *(number for number, (effect, _) in enumerate(steps) if effect.sorted_by)})
    for start, stop in pairwise([*starts, len(steps)]):
        keys = [plan[effect.sorted_by] for effect, plan in steps[start : start + 1] if effect.sorted_by]
        yield steps[start:stop], np.argsort(keys[0]) if keys else np.arange(count)


def render_long(steps: Sequence[Step], recording: Recording) -> tuple[Recording, bool]:
    """`render` for one long clip. It also gives whether an effect silenced the clip."""
    lost = False
    for group in _groups(steps):
        if not any(plan[APPLIED][0] for _, plan in group):
            continue
        (first, plan), before = group[0], recording.energy
        if first.shares_fft:
            recording = recording.in_pieces(partial(_filtered, group), partial(_tail, group))
        else:
            recording = first.process_long(recording, plan)
        lost |= recording.energy < first.energy_floor * before
    return recording, lost


def _groups(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """Each effect alone, except for neighbours that share an FFT."""
    for shares_fft, neighbours in groupby(steps, lambda step: step[0].shares_fft):
        group = list(neighbours)
        yield from [group] if shares_fft else ([step] for step in group)


def _render(steps: Sequence[Step], waves: Values, clips: Clips, lost: Array | None) -> Values:
    given, on = waves, clips.on
    for group in _groups(steps):
        chosen = np.logical_or.reduce([plan[APPLIED] for _, plan in group])
        if not chosen.any():
            continue
        rows = slice(None) if chosen.all() else on.put(np.flatnonzero(chosen))
        before, group = waves[rows], steps_of(group, chosen)
        first, plan = group[0]
        after = _filtered(group, before, clips) if first.shares_fft else first.process(before, plan, clips)
        if lost is not None and first.energy_floor:
            lost[chosen] |= on.get(_energy(after, on) < first.energy_floor * _energy(before, on))
        if chosen.all():
            waves = after
        else:
            waves = waves + 0 if waves is given else waves
            waves[rows] = after
    return waves


def _energy(waves: Values, on: Backend) -> Values:
    return on.xp.einsum("nt,nt->n", waves, waves)


def _tail(filters: list[Step], clips: Clips) -> int:
    return sum(effect.tail(clips) for effect, _ in filters)


def _filtered(filters: list[Step], waves: Values, clips: Clips) -> Values:
    on = clips.on
    size = next_fast_len(clips.length + _tail(filters, clips), real=True)
    spectra = on.fft.rfft(waves, size)
    for effect, plan in filters:
        if (applied := plan[APPLIED]).all():
            spectra *= effect.response(plan, clips, size)
        elif applied.any():
            spectra[on.put(np.flatnonzero(applied))] *= effect.response(rows_of(plan, applied), clips, size)
    return on.fft.irfft(spectra, size)[:, : clips.length]
