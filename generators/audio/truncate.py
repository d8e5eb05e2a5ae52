"""Recordings that stop too soon."""

import numpy as np

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.engine.options import Share
from synth.loading.transform import Plan

from .backends import Clips, Values
from .effect import TimeDomainEffect

FRAME_S, ONSET, LEAD_FRAMES = 0.01, 0.01, 6


class Truncate(TimeDomainEffect):
    """Cut the recording off in mid-word, as early endpointing does. Put it after BackgroundNoise."""

    min_kept: Share = 0.35
    """The range of the share of the sound that is kept, measured as amplitude summed over time."""
    max_kept: Share = 1
    padded: Share = 0.6
    """The chance that digital silence follows the cut. Otherwise the cut is the clip's end."""
    longest_padding: Share = 0.45
    """The most silence after the cut, as a share of the clip."""

    def draw(self, draws: Draws) -> Plan:
        padding = draws.uniform("padding", 0, self.longest_padding) * draws.chance("padded", self.padded)
        return super().draw(draws) | {"padding": padding}

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        """The clip moves so that the cut falls in its place. What came before the sound fills its start."""
        on, hop = clips.on, min(max(1, round(FRAME_S * clips.rate)), clips.length)
        levels = on.get(on.rms(on.windows(waves, hop)[:, ::hop]))[..., 0]
        sound = np.cumsum((levels - 2 * np.quantile(levels, 0.3, axis=1, keepdims=True)).clip(0), 1)

        def frame_at(share: Array | float) -> Array:
            return np.asarray((sound < sound[:, -1:] * share).sum(1, keepdims=True))

        cut = np.where(sound[:, -1:] > 0, (frame_at(plan["kept"][:, None]) + 1) * hop, clips.length)
        lead = np.maximum(frame_at(ONSET) - LEAD_FRAMES, 1) * hop
        end = np.rint(clips.length * (1 - plan["padding"][:, None])).astype(np.int64)
        places = np.arange(clips.length) + cut - end
        places = np.where(places < 0, lead - abs(-places % (2 * lead) - lead), places)
        moved = waves[on.arange(len(waves))[:, None], on.put(places.clip(0, clips.length - 1))]
        return moved * on.put(np.arange(clips.length) < end)
