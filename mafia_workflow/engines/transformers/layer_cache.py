"""The keys, values and outputs of a range of layers, for each node of a prefix tree of bounded size."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from mafia_workflow.engines.pretrained import head_channels
from mafia_workflow.engines.transformers.model import LoadedModel
from mafia_workflow.engines.transformers.prefix_tree import PrefixTree, Walk
from mafia_workflow.engines.transformers.tree_layout import Branch, Layout

_MOST_TOKENS = 2**20


def cache_tokens(config: Any, cache_mb: int, dtype: torch.dtype) -> int:
    """`local.cache_mb` pays for two caches, which cover all layers between them."""
    keys_and_values = 2 * config.num_hidden_layers * config.num_key_value_heads * head_channels(config)
    numbers_per_token = keys_and_values + 2 * config.hidden_size
    return min(cache_mb * 2**20 // (numbers_per_token * dtype.itemsize), _MOST_TOKENS)


class LayerCache:
    def __init__(self, model: LoadedModel) -> None:
        assert model.tree_forward, "only a model that shares prefixes has such a cache"
        self.model = model
        self.forward = model.tree_forward
        config = model.config
        self.capacity = cache_tokens(config, model.settings.cache_mb, model.dtype)
        self.tree = PrefixTree(self.capacity)
        self.hidden = torch.empty(self.capacity, config.hidden_size, dtype=model.dtype, device=model.device)
        self._shape = 2, self.capacity, config.num_key_value_heads, head_channels(config)
        self._keys_and_values: dict[int, Tensor] = {}
        # For the benchmark.
        self.computed_tokens = 0
        self.seconds = 0.0

    def cover(self, layers: range) -> None:
        """Start afresh if these are other layers than before. A new adapter can reach further down."""
        if list(self._keys_and_values) != list(layers):
            self.tree.clear()
            self._keys_and_values = {}
            self._keys_and_values = {layer: self.hidden.new_empty(self._shape) for layer in layers}

    def fill(self, branches: Sequence[Branch], run_layers: Callable[[Layout], Tensor]) -> None:
        """Compute the nodes that the tree has just grown."""
        began = perf_counter()
        try:
            layout = self.forward.lay_out(branches)
            layout.store = self._keys_and_values
            with torch.no_grad():
                self.hidden[layout.nodes] = run_layers(layout)
        except BaseException:
            self.tree.clear()  # It holds nodes that were never computed.
            raise
        self.computed_tokens += len(layout.nodes)
        self.seconds += perf_counter() - began


class FrozenLayerCache(LayerCache):
    """The frozen layers are the same for the policy, for frozen seats and for the learner, which can all share this."""

    def advance(self, walks: Sequence[Walk]) -> list[tuple[Walk, Branch]]:
        """Compute one micro-batch of what these walks lack, and return what was computed."""
        self.cover(self.model.adapters.frozen_layers)
        ends = [len(walk.tokens) for walk in walks]
        grown = self.tree.grow(None, walks, ends, self.model.micro_batch_tokens)
        if grown:
            self.fill([branch for _, branch in grown], self.forward.frozen)
        return grown

    def outputs(self, spans: Sequence[tuple[list[int], int]]) -> Tensor:
        """For each sequence from its given start on: [tokens, hidden]. The rollout has left most of them here."""
        waiting = {Walk(tokens): place for place, (tokens, _) in enumerate(spans)}
        rows: dict[int, Tensor] = {}
        while waiting:
            self.advance(list(waiting))
            for walk in [walk for walk in waiting if walk.is_whole]:
                place = waiting.pop(walk)
                _, start = spans[place]
                rows[place] = self.hidden[walk.path[start:]]
        return torch.cat([rows[place] for place in range(len(spans))])
