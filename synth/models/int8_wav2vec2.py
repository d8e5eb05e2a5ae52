"""The default speech recogniser in int8, for the CPU. It needs neither torch nor transformers."""

import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from synth.data.columns import Array
from synth.models.int8_transformer import CONTRIB, INPUT, Int8Transformer, Layer

SWAPPED = [0, 2, 1]


@lru_cache(1)
def int8_wav2vec2(folder: Path) -> Callable[[Array], Array]:
    """The function from a clip's normalised samples to logits `[frames, symbols]`. It stays loaded."""
    config = json.loads((folder / "config.json").read_bytes())
    add = Int8Transformer(folder, config["num_attention_heads"], config["layer_norm_eps"])
    x = add.norm(_frames(add, config), "wav2vec2.feature_projection.layer_norm")
    x = add.exact(x, add.layer("wav2vec2.feature_projection.projection"))
    x = add.norm(add("Add", x, _positions(add, x, config)), "wav2vec2.encoder.layer_norm")
    for name in (f"wav2vec2.encoder.layers.{number}" for number in range(config["num_hidden_layers"])):
        *projections, output = (add.layer(f"{name}.attention.{part}_proj") for part in ("q", "k", "v", "out"))
        x = add.norm(add("Add", x, add.attention(x, projections, output)), f"{name}.layer_norm")
        layers = (add.layer(f"{name}.feed_forward.{part}_dense") for part in ("intermediate", "output"))
        x = add.norm(add("Add", x, add.feed_forward(x, *layers)), f"{name}.final_layer_norm")
    session = add.session(add.exact(x, add.layer("lm_head")))
    return lambda samples: session.run(None, {INPUT: samples[None, None].astype(np.float32)})[0][0]


def _frames(add: Int8Transformer, config: dict[str, Any]) -> str:
    name = "wav2vec2.feature_extractor.conv_layers"
    first, *strides = config["conv_stride"]
    x = add("Conv", INPUT, add.tensor(f"{name}.0.conv.weight"), strides=[first])
    x = add("Gelu", add("InstanceNormalization", x, *add.layer(f"{name}.0.layer_norm")), domain=CONTRIB)
    x = add("Transpose", x, perm=SWAPPED)
    for number, stride in enumerate(strides, 1):
        x = add("Gelu", add.convolution(x, add.layer(f"{name}.{number}.conv"), stride), domain=CONTRIB)
    return x


def _positions(add: Int8Transformer, x: str, config: dict[str, Any]) -> str:
    name = "wav2vec2.encoder.pos_conv_embed.conv"
    length, direction, bias = (add.tensor(f"{name}.{part}") for part in ("weight_g", "weight_v", "bias"))
    layer = Layer(direction * (length / np.sqrt(np.square(direction).sum((0, 1)))), bias)
    half, groups = direction.shape[2] // 2, config["num_conv_pos_embedding_groups"]
    x = add("Conv", add("Transpose", x, perm=SWAPPED), *layer, group=groups, pads=[half, half - 1])
    return add("Transpose", add("Gelu", x, domain=CONTRIB), perm=SWAPPED)
