"""A causal language model on the CPU, which sees a batch's tokens packed into one row.

Nothing is padded, a prefix that prompts share is computed once, and an answer that has ended costs no more.
Products are in int16 with a scale for each token. So a row's logits are the same, bit for bit, in any batch.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from synth.data.columns import Array
from synth.engine.executor import one_torch_thread, ranges
from synth.models.int16_layers import Int16Linear
from synth.models.simd import COLUMNS

from .attention import attend
from .decoding import Decoding

FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "gemma3_text", "smollm3", "olmo2", "granite")
"""In these, tokens meet only in plain attention."""
PROMPT_TOKENS = 288
"""Computed at once."""
CACHE_BYTES, CACHE_TOKENS = 4 << 30, 1 << 14
"""The most keys and values that are kept, unless one row needs more."""
LEAST_WEIGHTS = 1 << 19
"""A smaller share of a layer is not worth a thread."""


class Threads:
    def __init__(self, count: int) -> None:
        self.count, self._pool = count, ThreadPoolExecutor(count)

    def run(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        """The calling thread does the first job."""
        others = [self._pool.submit(job) for job in jobs[1:]]
        return [jobs[0](), *(job.result() for job in others)]


class ShardedLinear(nn.Module):
    """A linear layer whose outputs are shared among threads."""

    def __init__(self, layer: nn.Linear, threads: Threads) -> None:
        super().__init__()
        count = min(threads.count, max(1, layer.weight.numel() // LEAST_WEIGHTS))
        size = -(-layer.out_features // (count * COLUMNS)) * COLUMNS
        weights = layer.weight.float().split(size)
        biases = [None] * len(weights) if layer.bias is None else layer.bias.float().split(size)
        self._threads, self._shards = threads, [*map(Int16Linear, weights, biases)]

    def forward(self, x: Tensor) -> Tensor:
        results: list[Tensor] = self._threads.run([partial(shard.forward, x) for shard in self._shards])
        return torch.cat(results, -1) if len(results) > 1 else results[0]


class PrefixTree:
    """Gives a slot to each distinct prefix of some prompts, after that of the prefix before it."""

    def __init__(self) -> None:
        self._slots: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self._slots)

    def add(self, prompt: Sequence[int]) -> list[int]:
        """The slots of the prompt's tokens."""
        path = [-1]
        for token in prompt:
            path.append(self._slots.setdefault((path[-1], token), len(self._slots)))
        return path[1:]


@dataclass
class Pass:
    """The tokens of one call of the network, and the cache whose next slots they fill."""

    cache: Array
    """`[layers, 2, key heads, slots, width]`"""
    slots: Array
    rows: Array
    positions: Array
    threads: Threads


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _: Any, *, packed: Pass, **options: Any
) -> tuple[Tensor, None]:
    keys, values = packed.cache[module.layer_idx]
    own = packed.slots[packed.rows, packed.positions]
    keys[:, own], values[:, own] = key[0].numpy(), value[0].numpy()
    queries = (query[0].transpose(0, 1) * options["scaling"]).contiguous().numpy()
    out, window = np.empty_like(queries), options.get("sliding_window") or packed.slots.shape[1]
    job = partial(attend, queries, keys, values, packed.slots, packed.rows, packed.positions, window)
    shares = np.array_split(np.arange(queries.shape[1]), min(packed.threads.count, len(keys)))
    packed.threads.run([partial(job, heads, out) for heads in shares])
    return torch.from_numpy(out)[None], None


AttentionInterface.register("synth_packed", _attention)


class PackedModel:
    """Takes over a network of one of the `FAMILIES`, in any precision."""

    def __init__(self, network: Any, threads: int) -> None:
        self._threads, config = Threads(threads), network.config
        for name in [name for name, layer in network.named_modules() if type(layer) is nn.Linear]:
            network.set_submodule(name, ShardedLinear(network.get_submodule(name), self._threads))
        self._network = network.float()
        network.set_attn_implementation("synth_packed")
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self._shape = config.num_hidden_layers, 2, config.num_key_value_heads, width
        self._capacity = min(CACHE_TOKENS, CACHE_BYTES // (4 * math.prod(self._shape)))
        self._tree, self._cache = PrefixTree(), self._new_cache(self._capacity)

    def _new_cache(self, slots: int) -> Array:
        return np.empty((*self._shape[:-1], slots, self._shape[-1]), np.float32)

    def groups(self, prompts: Sequence[list[int]], limits: Sequence[int]) -> Iterator[list[int]]:
        """The rows to run together: prompts that begin alike, as many as the cache holds."""
        group, tree = list[int](), PrefixTree()
        for row in sorted(range(len(prompts)), key=lambda row: prompts[row]):
            tree.add(prompts[row])
            if group and len(tree) + sum(limits[each] for each in (*group, row)) > self._capacity:
                yield group
                group, tree = [], PrefixTree()
                tree.add(prompts[row])
            group.append(row)
        yield group

    def decode(self, prompts: Sequence[list[int]], decoding: Decoding) -> None:
        limits = [request.max_tokens for request in decoding.requests]
        positions = np.array([*map(len, prompts)]) - 1
        slots = np.zeros((len(prompts), positions.max() + max(limits)), np.uint32)
        # torch's threads would round the last few values of their shares in another way.
        with torch.inference_mode(), one_torch_thread():
            self._prefill([prompt[:-1] for prompt in prompts], slots, sum(limits))
            used = len(self._tree)
            while rows := decoding.active:
                slots[rows, positions[rows]] = used + np.arange(len(rows))
                tokens = [((decoding.tokens[row] or prompts[row])[-1], row, positions[row]) for row in rows]
                decoding.step(self._run(self._network, tokens, slots).logits[0])
                positions, used = positions + 1, used + len(rows)

    def _prefill(self, prompts: list[list[int]], slots: Array, spare: int) -> None:
        """Add what the cache lacks of these prompts. It starts afresh if that leaves too few spare slots."""
        tree, self._tree = self._tree, PrefixTree()  # after an error, nothing counts as cached
        known, tokens = len(tree), list[tuple[int, int, int]]()
        for row, prompt in enumerate(prompts):
            before, path = len(tree), tree.add(prompt)
            slots[row, : len(path)] = path
            tokens += [(prompt[i], row, i) for i, slot in enumerate(path) if slot >= before]
        if len(tree) + spare > self._cache.shape[3]:
            if known:
                return self._prefill(prompts, slots, spare)
            self._cache = self._new_cache(len(tree) + spare)
        for run in ranges(len(tokens), PROMPT_TOKENS):
            self._run(self._network.base_model, tokens[run.start : run.stop], slots)
        self._tree = tree
        return None

    def _run(self, network: Any, tokens: Sequence[tuple[int, int, int]], slots: Array) -> Any:
        """Each token comes with its row and its position."""
        ids, rows, positions = np.array(tokens, np.int64).T.copy()
        return network(
            torch.from_numpy(ids)[None],
            position_ids=torch.from_numpy(positions)[None],
            use_cache=False,
            packed=Pass(self._cache, slots, rows, positions, self._threads),
        )
