"""The audio generator: a chain of effects on a dataset's clips."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from synth.data import audio
from synth.data.columns import Array, Columns, to_arrow, to_numpy
from synth.data.dataset import Dataset
from synth.data.rows import Rows
from synth.devices import for_device
from synth.engine.draws import Draws
from synth.engine.generator import Amount, Augmenter, Batch, Rendered, Slots
from synth.engine.options import Input, Role
from synth.errors import SynthError, unknown
from synth.loading.chain import part_of
from synth.loading.transform import Plan
from synth.spotting.background import CROP

from .audiomentations import Audiomentations
from .backends import backend_for
from .background import BackgroundNoise
from .effect import AudioChain, Effect
from .filters import Equalizer, HighPass, LowPass, Prevoicing
from .fitting import centred, cropped
from .levels import Distortion, Dynamics, Gain, Level
from .long_clips import LongClips
from .masks import SpecAugment
from .named import CHAIN, NamedEffect
from .rendering import APPLIED, NOT_FINITE, SILENCED, render, steps_of
from .reverb import Reverb
from .shift import Shift
from .voice import Speed, VoiceChange

SPEECH_RMS_DB = -28
BATCH_SAMPLES = {"cpu": 1 << 23, "cuda": 1 << 26}
PADDING, PADDING_STEP_S = "padding_s", 0.05
"""The column with the silence that is added at each end of a transcribed clip, before it is slowed down."""
IN_PIECES = "in_pieces"
"""The column that says which rows are rendered as long clips. Only a dataset that has some gets it."""


def default_effects() -> list[Effect]:
    """From speaker to room to microphone. Every clip gets noise, whose level says nothing of its label."""
    return [
        VoiceChange(p=0.8, min_tract=0.92, max_tract=1.08, min_tempo=0.85, max_tempo=1.3),
        Speed(p=1, min_rate=0.8, max_rate=1.2),
        Dynamics(p=0.8, min_ratio=0.7, max_ratio=1.3),
        Shift(p=1, min_shift_s=-0.3, max_shift_s=0.3, edges="keep"),
        Prevoicing(p=0.5),
        Reverb(p=0.4),
        Equalizer(p=1),
        HighPass(p=0.3),
        LowPass(p=0.3, min_cutoff_hz=3500, rolloff_db=48),
        SpecAugment(p=0.9, time_masks=0, max_frequency_share=0.15),
        Distortion(p=0.15),
        Level(p=1, min_rms_db=SPEECH_RMS_DB, max_rms_db=SPEECH_RMS_DB),
        BackgroundNoise(p=1, min_snr_db=3, max_snr_db=55, silence_rms_db=SPEECH_RMS_DB),
        Gain(p=1, min_gain_db=-12, max_gain_db=6),
    ]


def with_sounds(effects: list[Effect], noise: Dataset | None, rooms: Dataset | None) -> list[Effect]:
    """The effects, with these sounds for those that name none of their own."""

    def supplied(effect: Effect) -> Effect:
        for kind, sounds in ((BackgroundNoise, noise), (Reverb, rooms)):
            if isinstance(effect, kind) and effect.source is None and sounds is not None:
                own = type(effect)
                options: dict[str, Any] = {name: getattr(effect, name) for name in own.model_fields}
                options["source"] = sounds
                return own.model_construct(**options)
        return effect

    return [supplied(effect) for effect in effects]


class Audio(Augmenter):
    """Augment audio with random changes of voice, room, microphone, noise and level."""

    name = "audio"
    reads_other_columns = False
    media = "audio"
    libraries = ("scipy", "soxr", "soundfile", "audiomentations")
    batch_sizes = {"cpu": 256, "cuda": 256}

    noise: Input | None = None
    """Recordings of background noise. By default, coloured noise, hum and babble are generated."""
    rooms: Input | None = None
    """Room impulse responses for reverberation. By default, rooms are simulated."""
    duration: float | None = Field(None, ge=0.01, le=audio.MAX_MADE_SECONDS)
    """Crop or pad every clip to this many seconds, centred on its loudest part. By default, each clip keeps
    its length, except that a clip with a transcript grows when it is slowed down, so that no word is lost."""
    random_crop: Annotated[bool, Role.ADDED] = False
    """With --duration, crop longer clips at a random position for each view."""
    sample_rate: int | None = Field(None, ge=audio.RATES.start, lt=audio.RATES.stop)
    """Resample every clip to this rate. By default each keeps its own."""
    effects: Annotated[list[NamedEffect], CHAIN] = Field(default_factory=default_effects)
    """The effects to apply, in order, such as `[{name: Reverb, p: 1}, Gain]`. The default chain is tuned for
    keywords."""
    more_effects: Annotated[list[NamedEffect], CHAIN, Role.ADDED] = []
    """Effects to add to the end of the chain."""
    paired: Annotated[bool, Role.ADDED] = False
    """Apply the same random effects to the nth generated clip of every label, so that a model cannot infer
    the label from the effects."""
    label_views: Annotated[dict[str, Amount], Role.AMOUNT] = {}
    """Overrides --views for some labels, such as `{_unknown_: 8}`."""

    @model_validator(mode="after")
    def _supply_sounds(self) -> Self:
        self.effects = with_sounds(self.effects, self.noise, self.rooms)
        self.more_effects = with_sounds(self.more_effects, self.noise, self.rooms)
        return self

    @cached_property
    def _chain(self) -> AudioChain:
        return AudioChain([*self.effects, *self.more_effects])  # type: ignore[call-arg]

    def views_of(self, rows: Rows) -> Array:
        if self.label_views and (self.count or not self.views):
            raise SynthError("--label-views needs --views, and cannot be used with --count.")
        which, labels = rows.codes("label")
        if absent := sorted(self.label_views.keys() - {*labels}):
            raise unknown("label in --label-views", absent[0], [label for label in labels if label])
        return np.array([self.label_views.get(label or "", self.views or 1) for label in labels])[which]

    @cached_property
    def _longest(self) -> tuple[float, int]:
        """The most seconds of any parent or child, and the most samples of any child."""
        seconds, samples = self.duration or 0.0, 1
        for parents in self.training_rows.batches(["duration", "sample_rate"]):
            durations, rates = to_numpy(parents["duration"]), to_numpy(parents["sample_rate"])
            seconds = max(seconds, durations.max())
            samples = max(samples, int(np.max((self.duration or durations) * (self.sample_rate or rates))))
        return seconds, samples

    def slots(self) -> Slots:
        if self._longest[1] > audio.MAX_WAV_SAMPLES:
            raise SynthError("A clip is too long for one WAV file. Lower --sample-rate, or cut it up.")
        if self.random_crop and (not self.duration or self._longest[0] > audio.LONG_S):
            raise SynthError(f"--random-crop needs --duration, and clips of up to {audio.LONG_S:g} s.")
        return super().slots()

    def rows_in_batch(self, device: str) -> int:
        fitting = for_device(BATCH_SAMPLES, device) // self._longest[1]
        return max(1, min(super().rows_in_batch(device), fitting))

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        """A column for each effect: its drawn values, or null for a clip that goes without it."""
        seconds = np.full(len(bases), self.duration) if self.duration else to_numpy(bases["duration"])
        plan = self._chain.plan(self._paired(draws, bases) if self.paired else draws, seconds)
        columns: Columns = {name: _column(e, part_of(name, plan)) for name, e in self._chain.items()}
        if self._pads_transcribed:
            growth = (self._greatest_stretch(plan, len(bases)) - 1) * to_numpy(bases["text"].is_valid())
            columns[PADDING] = np.ceil(seconds * growth / 2 / PADDING_STEP_S) * PADDING_STEP_S
        if self._longest[0] > audio.LONG_S:
            columns[IN_PIECES] = np.maximum(seconds, to_numpy(bases["duration"])) > audio.LONG_S
        return columns | ({CROP: draws.uniform(CROP)} if self.random_crop else {})

    @cached_property
    def _pads_transcribed(self) -> bool:
        """A clip that kept its length while it was slowed down would lose words that its text has."""
        return not self.duration and not self.training_rows.is_null("text").all()

    def _greatest_stretch(self, plan: Plan, count: int) -> Array:
        """How many times as long each clip's sound is at any point in the chain, at most."""
        stretch = greatest = np.ones(count)
        for name, effect in self._chain.items():
            if isinstance(effect, Speed | VoiceChange):
                drawn = part_of(name, plan)
                pace = drawn["rate" if isinstance(effect, Speed) else "tempo"]
                stretch = stretch / np.where(drawn[APPLIED], pace, 1)
                greatest = np.maximum(greatest, stretch)
        return greatest

    def _paired(self, draws: Draws, bases: pa.Table) -> Draws:
        if "index" not in self.training_rows.column_names:
            return draws
        places = self.training_rows.take(self.training_rows.find(bases["id"]), ["index"])["index"]
        shared = self._own(Draws(to_numpy(places.fill_null(0)))).at(to_numpy(bases["index"]))
        return Draws(
            np.where(to_numpy(places.is_valid()) & (to_numpy(bases["attempt"]) == 0), shared.keys, draws.keys)
        )

    def render(self, batch: Batch) -> Sequence[Rendered]:
        steps = [
            (effect, _plan_in(batch.rows[name].combine_chunks())) for name, effect in self._chain.items()
        ]
        on, results = backend_for(batch.device), {}
        parents = batch.parents()
        is_padded = PADDING in batch.rows.column_names
        padding = to_numpy(batch.rows[PADDING].fill_null(0)) if is_padded else np.zeros(len(batch))
        in_pieces = batch.rows[IN_PIECES].to_pylist() if IN_PIECES in batch.rows.column_names else ()
        for row in (row for row, is_long in enumerate(in_pieces) if is_long):
            [parent] = parents.slice(row, 1).to_pylist()
            own, rate = steps_of(steps, slice(row, row + 1)), self.sample_rate or parent["sample_rate"]
            results[row] = self._long_clips.render(own, parent, rate, batch.device, padding[row])
        crops = batch[CROP] if self.random_crop else None
        for (rate, _), clips in self._by_shape(parents, crops, padding, skipped={*results}).items():
            rows, lost = np.array(list(clips)), np.zeros(len(clips), bool)
            waves = render(steps_of(steps, rows), on.put(np.stack([*clips.values()])), rate, on, lost)
            for row, wave, gone in zip(clips, on.get(waves), lost, strict=True):
                results[row] = (
                    Rendered(audio.encode(wave, rate), rejected=SILENCED if gone else None)
                    if np.isfinite(wave).all()
                    else Rendered(rejected=NOT_FINITE)
                )
        return [results[row] for row in range(len(batch))]

    @cached_property
    def _long_clips(self) -> LongClips:
        return LongClips(self.source.home, self.duration, self.workers)

    def _by_shape(
        self, parents: pa.Table, crops: Array | None, padding: Array, skipped: set[int]
    ) -> dict[tuple[int, int], dict[int, Array]]:
        """Each row's parent clip, decoded once and grouped by sample rate and length."""
        decoded: dict[str, Array] = {}
        groups: dict[tuple[int, int], dict[int, Array]] = defaultdict(dict)
        for row, parent in enumerate(parents.select(["id", "sample_rate"]).to_pylist()):
            if row in skipped:
                continue
            rate = self.sample_rate or parent["sample_rate"]
            length = round(self.duration * rate) if self.duration else None
            if parent["id"] not in decoded:
                wave = audio.decode(self.source.read(parents.slice(row, 1))[0], rate)
                is_fitted = not len(wave) or (length and (crops is None or len(wave) <= length))
                decoded[parent["id"]] = centred(wave, length or 1) if is_fitted else wave
            wave = decoded[parent["id"]]
            if crops is not None and length and len(wave) > length:
                wave = cropped(wave, length, crops[row])
            if padding[row]:
                wave = np.pad(wave, round(padding[row] * rate))
            groups[rate, len(wave)][row] = wave
        return groups


def _column(effect: Effect, plan: Plan) -> pa.StructArray:
    """audiomentations draws among its files by itself, so a clip's lineage names them all."""
    fields = {name: to_arrow(values) for name, values in plan.items() if name != APPLIED}
    if isinstance(effect, Audiomentations) and effect.source is not None:
        fields["sounds"] = pa.repeat(effect.source.fingerprint, len(plan[APPLIED]))
    return pa.StructArray.from_arrays([*fields.values()], [*fields], mask=pa.array(~plan[APPLIED]))


def _plan_in(column: pa.StructArray) -> Plan:
    plan = {APPLIED: to_numpy(column.is_valid())}
    for field, values in zip(column.type, column.drop_null().flatten(), strict=True):
        present = to_numpy(values)
        plan[field.name] = np.zeros((len(column), *present.shape[1:]), present.dtype)
        plan[field.name][plan[APPLIED]] = present
    return plan
