"""The three default embedders in int8, for the CPU. They need neither torch nor transformers."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from synth.data import audio
from synth.data.columns import Array
from synth.data.media import codec
from synth.models.encoder_inputs import mean_frames, middle_of
from synth.models.int8_transformer import CONTRIB, INPUT, Int8Transformer

PROJECTIONS = ("query", "key", "value")


class Dinov2:
    """Items are uint8 `[H, W, 3]` or `[H, W]`. A vector is that of the class token."""

    def __init__(self, folder: Path, side: int | None) -> None:
        config, self._settings = _settings(folder, "config"), _settings(folder, "preprocessor_config")
        own = self._settings["crop_size"]["height"]
        self._side = side or own
        self._short_side = round(self._settings["size"]["shortest_edge"] * self._side / own)
        add = Int8Transformer(folder, config["num_attention_heads"], config["layer_norm_eps"])
        x, depth = self._tokens(add, config["patch_size"]), config["num_hidden_layers"]
        for number in range(depth):
            name, is_last = f"encoder.layer.{number}", number == depth - 1
            first, second = (add.tensor(f"{name}.layer_scale{which}.lambda1") for which in (1, 2))
            projections = [add.layer(f"{name}.attention.attention.{part}") for part in PROJECTIONS]
            output = add.layer(f"{name}.attention.output.dense").scaled(first)
            attended = add.attention(add.norm(x, f"{name}.norm1"), projections, output, first_only=is_last)
            x = add("Add", add.first_token(x) if is_last else x, attended)
            layers = add.layer(f"{name}.mlp.fc1"), add.layer(f"{name}.mlp.fc2").scaled(second)
            x = add("Add", x, add.feed_forward(add.norm(x, f"{name}.norm2"), *layers))
        self._session = add.session(add.norm(x, "layernorm"))

    def _tokens(self, add: Int8Transformer, patch: int) -> str:
        [positions] = add.tensor("embeddings.position_embeddings")
        own, wanted, width = round((len(positions) - 1) ** 0.5), self._side // patch, positions.shape[1]
        grid = positions[1:].T.reshape(1, width, own, own)
        resized = add("Resize", grid, "", "", np.array([1, width, wanted, wanted]), mode="cubic")
        patches = add(
            "Conv", INPUT, *add.layer("embeddings.patch_embeddings.projection"), strides=[patch] * 2
        )
        flat = add("Reshape", add("Add", patches, resized), np.array([1, width, -1]))
        first = add.tensor("embeddings.cls_token") + positions[0]
        return add("Concat", first, add("Transpose", flat, perm=[0, 2, 1]), axis=1)

    def decode(self, stored: bytes) -> Array:
        return codec("image").decode(stored)

    def __call__(self, items: Sequence[Array]) -> Array:
        return np.stack([self._session.run(None, {INPUT: self._pixels(item)})[0][0, 0] for item in items])

    def _pixels(self, item: Array) -> Array:
        """As the model's processor does it: a bicubic resize by the short side, and a centre crop."""
        image, box = Image.fromarray(middle_of(item)), []
        for length in image.size:
            resized = int(self._short_side * length / min(image.size))
            start = (resized - self._side) // 2
            box.append([edge * length / resized for edge in (start, start + self._side)])
        (left, right), (top, bottom) = box
        cropped = image.resize((self._side,) * 2, Image.Resampling.BICUBIC, (left, top, right, bottom))
        mean, std = (np.array(self._settings[name], np.float32) for name in ("image_mean", "image_std"))
        scaled: Array = (np.atleast_3d(np.asarray(cropped)) / np.float32(255) - mean) / std
        return scaled.transpose(2, 0, 1)[None]


class Whisper:
    """Items are float waves at 16 kHz. A vector is the mean over the clip's own frames."""

    def __init__(self, folder: Path) -> None:
        config, settings = _settings(folder, "config"), _settings(folder, "preprocessor_config")
        self._rate, self._size, self._hop = (
            settings[key] for key in ("sampling_rate", "n_fft", "hop_length")
        )
        self._mel_filters = np.array(settings["mel_filters"], np.float32)
        add = Int8Transformer(folder, config["encoder_attention_heads"], 1e-5)
        x = _with_positions(add, self._tokens(add), "model.encoder.embed_positions.weight")
        for name in (f"model.encoder.layers.{number}" for number in range(config["encoder_layers"])):
            projections = [add.layer(f"{name}.self_attn.{part[0]}_proj") for part in PROJECTIONS]
            output = add.layer(f"{name}.self_attn.out_proj")
            x = add("Add", x, add.attention(add.norm(x, f"{name}.self_attn_layer_norm"), projections, output))
            layers = add.layer(f"{name}.fc1"), add.layer(f"{name}.fc2")
            x = add("Add", x, add.feed_forward(add.norm(x, f"{name}.final_layer_norm"), *layers))
        self._session = add.session(add.norm(x, "model.encoder.layer_norm"))

    @staticmethod
    def _tokens(add: Int8Transformer) -> str:
        x = add("Gelu", add("Conv", INPUT, *add.layer("model.encoder.conv1"), pads=[1, 1]), domain=CONTRIB)
        x = add("Pad", add("Transpose", x, perm=[0, 2, 1]), np.array([0, 1, 0, 0, 1, 0]))
        return add("Gelu", add.convolution(x, add.layer("model.encoder.conv2"), 2), domain=CONTRIB)

    def decode(self, stored: bytes) -> Array:
        return audio.decode(stored, self._rate)

    def __call__(self, items: Sequence[Array]) -> Array:
        return np.stack(mean_frames(items, self._rate, self._frames))

    def _frames(self, waves: list[Array]) -> Any:
        from scipy.fft import rfft

        padded = np.pad(np.array(waves, np.float32), [(0, 0), (self._size // 2,) * 2], "reflect")
        windows = np.lib.stride_tricks.sliding_window_view(padded, self._size, 1)[:, : -1 : self._hop]
        power = np.abs(rfft(windows * np.hanning(self._size + 1)[:-1].astype(np.float32))) ** 2
        levels = np.log10(np.maximum(self._mel_filters @ power.swapaxes(1, 2), 1e-10))
        features = (np.maximum(levels, levels.max((1, 2), keepdims=True) - 8) + 4) / 4
        return self._session.run(None, {INPUT: features})[0]


class Bert:
    """Items are strings. A vector is the mean over tokens, scaled to a mean square of one."""

    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        config = _settings(folder, "config")
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(config["max_position_embeddings"])
        add = Int8Transformer(folder, config["num_attention_heads"], config["layer_norm_eps"])
        self._words = add.tensor("embeddings.word_embeddings.weight")
        x = add("Add", INPUT, add.tensor("embeddings.token_type_embeddings.weight")[0])
        x = add.norm(_with_positions(add, x, "embeddings.position_embeddings.weight"), "embeddings.LayerNorm")
        for name in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
            projections = [add.layer(f"{name}.attention.self.{part}") for part in PROJECTIONS]
            attended = add.attention(x, projections, add.layer(f"{name}.attention.output.dense"))
            x = add.norm(add("Add", x, attended), f"{name}.attention.output.LayerNorm")
            layers = add.layer(f"{name}.intermediate.dense"), add.layer(f"{name}.output.dense")
            x = add.norm(add("Add", x, add.feed_forward(x, *layers)), f"{name}.output.LayerNorm")
        self._session = add.session(x)

    def decode(self, stored: str) -> str:
        return stored

    def __call__(self, items: Sequence[str]) -> Array:
        """Texts with the same number of tokens go together, so nothing is padded."""
        tokens, alike = [self._tokenizer.encode(text).ids for text in items], defaultdict(list)
        for item, ids in enumerate(tokens):
            alike[len(ids)].append(item)
        sums = np.empty((len(items), self._words.shape[1]), np.float32)
        for some in alike.values():
            [states] = self._session.run(None, {INPUT: self._words[[tokens[item] for item in some]]})
            sums[some] = states.sum(1)
        return np.asarray(sums / np.sqrt(np.square(sums).mean(1, keepdims=True)))


def _with_positions(add: Int8Transformer, x: str, name: str) -> str:
    return add("Add", x, add("Slice", add.tensor(name), np.array([0]), add("Shape", x, start=1, end=2)))


def _settings(folder: Path, name: str) -> Any:
    return json.loads((folder / f"{name}.json").read_bytes())


@lru_cache(4)
def int8_encoder(kind: str, folder: Path, side: int | None) -> Dinov2 | Whisper | Bert:
    """The default embedder of this kind, from its files. It stays loaded.

    Args:
        kind: `image`, `audio` or `text`.
        folder: The model's snapshot from the hub.
        side: For images, the size in pixels that the model sees. By default, its own.
    """
    return Dinov2(folder, side) if kind == "image" else Whisper(folder) if kind == "audio" else Bert(folder)
