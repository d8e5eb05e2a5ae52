"""Augmented views of samples: drawn into a few bytes, and rendered from those bytes alone."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from synth.data import audio
from synth.data.columns import Array, sizes_of
from synth.data.spill import for_random_access
from synth.engine.draws import Draws
from synth.errors import SynthError
from synth.loading.chain import Chain, chain_for, part_of
from synth.loading.examples import Examples
from synth.loading.named import name_and_options
from synth.loading.reading import BATCH_COLUMNS, Reader
from synth.loading.transform import Plan, index_type

from ..audio.fitting import centred
from ..image.compose import PairedChain

TAKE_A_SIZE = ("crop", "randomresizedcrop", "randomcrop", "centercrop", "fit", "letterbox", "mosaic")


def image_chain(transforms: list[Any], size: int) -> Chain:
    """Crops default to this size. A chain with no crop starts by fitting images to it."""
    named = [name_and_options(transform) for transform in transforms]
    sized = [name.lower().replace("_", "") in TAKE_A_SIZE for name, _ in named]
    members = [
        {"name": name} | ({"size": size} if takes_size else {}) | options
        for (name, options), takes_size in zip(named, sized, strict=True)
    ]
    chain = chain_for("image", members if any(sized) else [{"name": "Fit", "size": size}, *members])
    if "normalize" in chain.names:
        raise SynthError("A teacher normalises its own input. Give the student's Normalize to the loader.")
    return chain


class Views:
    """A chain applied to a reader's rows. `positions` index those rows, one for each view."""

    def __init__(self, reader: Reader, chain: Chain) -> None:
        self.reader, self.chain = reader, chain
        self._paired = PairedChain(chain) if chain.mixes else None
        self._rows = for_random_access(reader.rows.select(BATCH_COLUMNS))

    def _sizes(self, positions: Array) -> Array:
        """Clips are planned as if endless, so that their draws do not depend on the views' duration."""
        if self.reader.kind != "image":
            return np.full(len(positions), np.inf)
        return sizes_of(self._rows.take(positions, ["height", "width"]))

    def draw(self, draws: Draws, positions: Array) -> Plan:
        """The fields of each view's record."""
        if not self._paired:
            return self.chain.pack(self.chain.plan(draws, self._sizes(positions)))
        count = len(self._rows)
        partners = self._paired.partners(draws, positions, count)
        plan = self._paired.plan(draws, self._sizes(positions), *map(self._sizes, partners.values()))
        return plan | {name: own.astype(index_type(count)) for name, own in partners.items()}

    def render(self, positions: Array, records: Array, device: str) -> Examples:
        return self.finish(self.begin(positions, records, device, 0), records, 0)

    def steps_in_workers(self, crops: bool) -> int | None:
        """How many transforms must run before a GPU takes over. None if it cannot take over."""
        early = self.chain.split(crops)[0]
        stays = early.mixes or (self._paired and any(transform.needs_cpu for transform in early.transforms))
        return None if stays else len(early.transforms)

    def begin(self, positions: Array, records: Array, device: str, steps: int) -> list[Examples]:
        """The samples after the first `steps` transforms, and likewise their partners if they have any."""
        plan, early = self._plan(records), self.chain[:steps]
        begun = [early.render(self._read(positions, device), plan)]
        for name in self._paired.partner_names if self._paired else ():
            partners = self._read(plan[name].astype(np.int64), device)
            begun.append(early.render(partners, part_of(name, plan)))
        return begun

    def finish(self, begun: list[Examples], records: Array, steps: int) -> Examples:
        """The views, from what `begin` gave."""
        plan, late = self._plan(records), self.chain[steps:]
        return (
            PairedChain(late).render(begun[0], plan, *begun[1:])
            if self._paired
            else late.render(begun[0], plan)
        )

    def _plan(self, records: Array) -> Plan:
        plan = {name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()}
        return plan if self._paired else self.chain.unpack(plan)

    def _read(self, positions: Array, device: str) -> Examples:
        """A sample is decoded once, however many of its views are wanted."""
        distinct, which = np.unique(positions, return_inverse=True)
        if len(distinct) == len(positions):
            return self._decode(self._rows.take(positions)).to(device)
        examples = self._decode(self._rows.take(distinct)).to(device)
        media = [examples.media[i] for i in which] if examples.is_ragged else examples.media[which]
        return replace(examples, media=None).map_tensors(lambda values: values[which]).with_media(media)

    def _decode(self, rows: pa.Table) -> Examples:
        """A clip is cut around its loudest part, where the loader would take its start."""
        reader, rate = self.reader, self.reader.sample_rate
        if reader.kind != "audio":
            return reader.read(rows)[0]
        waves = [centred(audio.decode(data, rate), reader.samples or 1) for data in reader.dataset.read(rows)]
        return replace(reader.labelled(rows), media=torch.from_numpy(np.stack(waves)), sample_rate=rate)
