"""What a model is given for each row, and how that is augmented: the media, spectrograms or embeddings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from synth.data import audio
from synth.data.cache import disk_cache, key_of
from synth.data.columns import Array
from synth.data.digest import digest
from synth.engine.draws import Draws
from synth.loading.chain import chain_for
from synth.loading.named import Transforms
from synth.models.embedder import Embedder
from synth.parallel import Once
from synth.training import networks
from synth.training.augmentation import (
    Augmentation,
    FreshViews,
    StoredViews,
    shift_and_mask,
    transformed,
    usual_transforms,
)
from synth.training.decoding import READ_BATCH, Decoder
from synth.training.scaling import centre_and_scale
from synth.training.spectrograms import RATE, int8_log_mel
from synth.training.user_function import UserFunction

FEWEST_STEPS = 200
SPECTROGRAM_VIEWS, EMBEDDED_VIEWS = (3000, 100), (1000, 4)
"""The most stored views in all, and of one row."""
ZOOM = 2
"""Random resized crops are cut from images of this many times the model's side, if the files have that."""


@dataclass(frozen=True)
class Features:
    inputs: Array
    """One input a row. It may be a memory map."""
    network: Callable[[int], networks.Classifier] | UserFunction
    """Makes the network that takes them, for a number of classes."""
    model: dict[str, Any]
    """Its description, for the report."""
    decoder: Decoder | None = None
    augmenter: Callable[[Transforms, Array], Augmentation] | None = None
    """Takes a chain, and the rows that need views if views are stored. Ready embeddings have none."""
    fewest_steps: int = FEWEST_STEPS
    one_at_a_time: bool = False
    """Whether a model needs all the cores and the global random generators to itself."""

    @property
    def is_probe(self) -> bool:
        return "embedder" in self.model

    def usual_augmentation(self, rows: Array) -> Augmentation | None:
        """`rows` get views where those must be stored. Elsewhere every row does."""
        if not (self.decoder and self.augmenter):
            return None
        if self.network is networks.keyword_network:
            return shift_and_mask
        decoder = self.decoder
        return self.augmenter(usual_transforms(decoder.kind, decoder.side, decoder.seconds), rows)


def media_features(decoder: Decoder, network: Any, model: dict[str, Any], largest_side: int = 0) -> Features:
    """For a model that takes the media itself. `largest_side` is the most detail that most images have."""
    inputs, once = decoder.whole(), Once()
    zoomed = replace(decoder, side=min(ZOOM * decoder.side, largest_side))

    def augmenter(transforms: Transforms, rows: Array) -> Augmentation:
        is_zoomed = transforms[0]["name"] == "RandomResizedCrop" and zoomed.side > decoder.side
        media = once("zoomed", "cpu", lambda _: zoomed.whole()) if is_zoomed else inputs
        return FreshViews(chain_for(decoder.kind, transforms), media, decoder.rate)

    size: dict[str, Any] = {"image": {"image_size": decoder.side}, "audio": {"seconds": decoder.seconds}}
    return Features(inputs, network, size.get(decoder.kind, {}) | model, decoder, augmenter)


def spectrogram_features(decoder: Decoder) -> Features:
    def augmenter(transforms: Transforms, rows: Array) -> Augmentation:
        total, each = SPECTROGRAM_VIEWS
        owners = _owners(rows, max(total, len(rows)), each)
        return StoredViews(owners, _views(decoder, transforms, owners, int8_log_mel))

    model = {"name": "a TC-ResNet8", "seconds": decoder.seconds}
    return Features(decoder.whole(int8_log_mel), networks.keyword_network, model, decoder, augmenter)


def embedding_features(
    vectors: Array,
    training: Array,
    about: dict[str, Any],
    decoder: Decoder | None = None,
    embedder: Embedder | None = None,
) -> Features:
    """The vectors are standardised in place, by the statistics of the training rows."""
    centre, scale = centre_and_scale(vectors[training])
    vectors -= centre
    vectors /= np.float32(scale)

    def augmenter(transforms: Transforms, rows: Array) -> Augmentation:
        assert decoder and embedder
        owners = _owners(rows, *EMBEDDED_VIEWS)
        if not len(owners):
            return StoredViews(owners, vectors[:0])
        key = digest("views", about, decoder.side, decoder.seconds, transforms, key_of(vectors[owners]))
        embed = partial(_embedded, embedder)
        [views] = disk_cache("answers", key, lambda: [_views(decoder, transforms, owners, embed)])
        return StoredViews(owners, (views - centre) / np.float32(scale))

    model = {"name": f"a probe on {about['name']}", "embedder": about}
    return Features(
        vectors, partial(networks.linear, vectors.shape[1]), model, decoder, augmenter if embedder else None
    )


def _owners(rows: Array, total: int, each: int) -> Array:
    """The row behind each view, in order, as evenly as the limits allow."""
    return np.sort(np.resize(np.random.default_rng(0).permutation(rows), min(total, each * len(rows))))


def _views(
    decoder: Decoder, transforms: Transforms, owners: Array, encode: Callable[[Array], Array]
) -> Array:
    chain, draws, views = chain_for(decoder.kind, transforms), Draws(np.arange(len(owners))), []
    for span in (slice(start, start + READ_BATCH) for start in range(0, len(owners), READ_BATCH)):
        media, _ = transformed(
            chain, decoder.at(owners[span]), None, draws[span].child("views"), decoder.rate
        )
        views.append(encode(media))
    return np.concatenate(views)


def _embedded(embedder: Embedder, media: Array) -> Array:
    encoder = embedder.encoder
    if embedder.kind == "audio":
        return encoder([encoder.decode(audio.encode(wave, RATE).data) for wave in media])
    return encoder(
        [*(media if embedder.kind == "text" else np.ascontiguousarray(media.transpose(0, 2, 3, 1)))]
    )
