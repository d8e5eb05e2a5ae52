"""Planning and rendering a list of effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from scipy.fft import next_fast_len

from synth.data.columns import Array
from synth.engine.draws import Draws

from .backends import Backend, Values
from .effect import Clips, Direct, Drawn, Effect, Linear


@dataclass(frozen=True)
class Planned:
    """One effect's draws for a batch."""

    effect: Any
    chosen: Array
    drawn: Drawn

    def __getitem__(self, rows: slice | Array) -> "Planned":
        return Planned(self.effect, self.chosen[rows], {name: a[rows] for name, a in self.drawn.items()})


def names_of(effects: Sequence[Effect]) -> list[str]:
    """Class names, numbered where they repeat. An effect draws from the stream of its name."""
    kinds = [type(effect).__name__ for effect in effects]
    return [f"{kind}{kinds[:i].count(kind) + 1 if kind in kinds[:i] else ''}" for i, kind in enumerate(kinds)]


def plan(effects: Sequence[Effect], draws: Draws, seconds: Array | None = None) -> list[Planned]:
    """`seconds` are the clips' lengths, where they are known."""
    steps = []
    for effect, name in zip(effects, names_of(effects), strict=True):
        own = draws.child(name)
        drawn = effect.draw(own) if seconds is None else effect.fitted(effect.draw(own), seconds)
        steps.append(Planned(effect, own.chance("p", effect.p), drawn))
    return steps


def render(
    steps: Sequence[Planned], waves: Values, rate: int, on: Backend, lost: Array | None = None
) -> Values:
    """Apply planned effects to float32 `[N, T]` waves, giving new ones.

    `lost` is set for each clip whose sound an effect took away, which later gain or noise would hide.
    """
    clips, result = Clips(on, rate, waves.shape[1]), on.xp.empty_like(waves)
    size = max(1, on.samples_at_once // clips.length)
    for start in range(0, len(waves), size):
        rows = slice(start, start + size)
        watched = None if lost is None else lost[rows]
        result[rows] = _render([step[rows] for step in steps], waves[rows], clips, watched)
    return result


def _render(steps: list[Planned], waves: Values, clips: Clips, lost: Array | None) -> Values:
    given, on = waves, clips.on
    for linear, neighbours in groupby(steps, lambda step: isinstance(step.effect, Linear)):
        for group in [list(neighbours)] if linear else ([step] for step in neighbours):
            chosen = np.logical_or.reduce([step.chosen for step in group])
            if not chosen.any():
                continue
            rows = slice(None) if chosen.all() else on.put(np.flatnonzero(chosen))
            before = waves[rows]
            after = _apply([step[chosen] for step in group], before, clips)
            if lost is not None and (least := group[0].effect.least_kept):
                lost[chosen] |= on.get(_energy(after, on) < least * _energy(before, on))
            if chosen.all():
                waves = after
            else:
                waves = waves + 0 if waves is given else waves
                waves[rows] = after
    return waves


def _energy(waves: Values, on: Backend) -> Values:
    return on.xp.einsum("nt,nt->n", waves, waves)


def _apply(group: list[Planned], waves: Values, clips: Clips) -> Values:
    if isinstance(group[0].effect, Direct):
        return group[0].effect.apply(waves, group[0].drawn, clips)
    on = clips.on
    size = next_fast_len(clips.length + sum(step.effect.tail(clips) for step in group), real=True)
    spectra = on.fft.rfft(waves, size)
    for step in group:
        if step.chosen.all():
            spectra *= step.effect.response(step.drawn, clips, size)
        elif step.chosen.any():
            rows = on.put(np.flatnonzero(step.chosen))
            spectra[rows] *= step.effect.response(step[step.chosen].drawn, clips, size)
    return on.fft.irfft(spectra, size)[:, : clips.length]
