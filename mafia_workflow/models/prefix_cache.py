"""Next-token distributions for many sequences, with keys and values kept in prefix trees of bounded size.

The model is cut where its adapters begin. The *trunk* below the cut is the same for the policy, for frozen
seats and for the learner, so they share one tree of it. The *top* has a root for each adapter.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from mafia_workflow.models.network import Network
from mafia_workflow.models.prefix_tree import PrefixTree, Walk
from mafia_workflow.models.tree_attention import Branch

log = logging.getLogger(__name__)


class Cursor:
    """A growing sequence, and where a scorer has got to in it."""

    def __init__(self, tokens: list[int], familiar: int = 0) -> None:
        self.tokens = tokens
        # How many of the tokens this seat has had computed before.
        self.familiar = familiar
        self.allowed: tuple[int, ...] | None = None
        self.trunk, self.top = Walk(tokens), Walk(tokens)
        self.state: Any = None


@dataclass
class Work:
    """What a scorer has computed so far. A token counts once in each part of the model that it went through."""

    calls: int = 0
    trunk_tokens: int = 0
    top_tokens: int = 0
    seconds: float = 0.0


@dataclass
class _Part:
    layers: range
    tree: PrefixTree
    outputs: Tensor
    store: dict[int, Tensor] = field(default_factory=dict)


class PrefixCache:
    def __init__(self, network: Network) -> None:
        self.network = network
        config = network.config
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        layers, heads = config.num_hidden_layers, config.num_key_value_heads
        slot_bytes = 2 * (layers * heads * width + config.hidden_size) * network.dtype.itemsize
        self.capacity = min(network.settings.cache_mb * 2**20 // slot_bytes, 2**20)
        store = torch.empty(layers, 2, self.capacity, heads, width, dtype=network.dtype, device=network.device)
        self._trunk, self._top = (
            _Part(range(0), PrefixTree(self.capacity), store.new_empty(self.capacity, config.hidden_size))
            for _ in range(2)
        )
        self._trunk.store = self._top.store = dict(enumerate(store))
        self.work = Work()
        self._warned = False

    def clear(self) -> None:
        self._trunk.tree.clear()
        self._top.tree.clear()

    def forget(self, adapter: str) -> None:
        """Drop what was computed with this adapter, whose weights have changed."""
        self._top.tree.forget(adapter)

    def logits(self, adapter: str | None, cursors: Sequence[Cursor]) -> list[Tensor | None]:
        """One pass. Earlier cursors are served first, and those that it does not reach get None.

        Cursors at the same point get the same tensor.
        """
        grown = self._grow_trunk([cursor.trunk for cursor in cursors])
        familiar = {cursor.trunk: cursor.familiar for cursor in cursors}
        if any(familiar[walk] > len(path) - len(tokens) for walk, (tokens, path) in grown):
            self._warn_of_lost_history()
        below = {cursor.top: cursor.trunk.path for cursor in cursors}
        ends = [len(path) for path in below.values()]
        if grown := self._top.tree.grow(adapter, list(below), ends, self.network.pass_tokens):
            rows = [slot for walk, (new, path) in grown for slot in below[walk][len(path) - len(new) : len(path)]]
            self.network.use(adapter)
            self._compute(self._top, [branch for _, branch in grown], self._trunk.outputs[rows])
            self.work.top_tokens += len(rows)
        return self._read_out(cursors)

    def trunk_outputs(self, spans: Sequence[tuple[list[int], int]]) -> Tensor:
        """The top's input for each sequence from its given start on. Only what play did not leave is computed."""
        waiting = {Walk(tokens): place for place, (tokens, _) in enumerate(spans)}
        rows: dict[int, Tensor] = {}
        while waiting:
            self._grow_trunk(list(waiting))
            for walk in [walk for walk in waiting if walk.is_whole]:
                place = waiting.pop(walk)
                rows[place] = self._trunk.outputs[walk.path[spans[place][1] :]]
        return torch.cat([rows[place] for place in range(len(spans))])

    def _grow_trunk(self, walks: Sequence[Walk]) -> list[tuple[Walk, Branch]]:
        network = self.network
        if (self._trunk.layers, self._top.layers) != (network.trunk, network.top):
            self._trunk.layers, self._top.layers = network.trunk, network.top
            self.clear()
        ends = [len(walk.tokens) for walk in walks]
        if grown := self._trunk.tree.grow(None, walks, ends, network.pass_tokens):
            self._compute(self._trunk, [branch for _, branch in grown], None)
            self.work.trunk_tokens += sum(len(branch.tokens) for _, branch in grown)
        return grown

    def _compute(self, part: _Part, branches: list[Branch], inputs: Tensor | None) -> None:
        began = perf_counter()
        try:
            layout = self.network.lay_out(branches)
            layout.store = part.store
            with torch.no_grad():
                part.outputs[layout.nodes] = self.network.run(part.layers, layout, inputs)
        except BaseException:
            self.clear()  # The tree holds nodes that were never computed.
            raise
        self.work.seconds += perf_counter() - began

    def _warn_of_lost_history(self) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "The cache of %d tokens is too small for the games in play, so histories are being computed again. "
                "For speed, raise local.cache_mb or lower local.concurrent_games.",
                self.capacity,
            )

    def _read_out(self, cursors: Sequence[Cursor]) -> list[Tensor | None]:
        began, network = perf_counter(), self.network
        points = [(cursor.top.path[-1], cursor.allowed) if cursor.top.is_whole else None for cursor in cursors]
        logits: dict[Any, Tensor] = {}
        if free := list(dict.fromkeys(point for point in points if point and point[1] is None)):
            logits.update(zip(free, network.head(self._top.outputs[[end for end, _ in free]]).cpu(), strict=True))
        if limited := list(dict.fromkeys((point[0], point[1]) for point in points if point and point[1])):
            width = max(len(allowed) for _, allowed in limited)
            ids = torch.tensor([allowed + (0,) * (width - len(allowed)) for _, allowed in limited])
            rows = network.head(self._top.outputs[[end for end, _ in limited]], ids.to(network.device)).cpu()
            logits.update((point, row[: len(point[1])]) for point, row in zip(limited, rows, strict=True))
        self.work.seconds += perf_counter() - began
        return [logits.get(point) for point in points]


class PlainScorer:
    """For architectures that cannot be packed: each sequence runs alone, with transformers' own cache."""

    capacity = 2**31

    def __init__(self, network: Network) -> None:
        self.network = network
        self.work = Work()

    def clear(self) -> None:
        """Nothing outlives a reply."""

    def forget(self, adapter: str) -> None:
        """Nothing outlives a reply."""

    def logits(self, adapter: str | None, cursors: Sequence[Cursor]) -> list[Tensor | None]:
        # Finishing one reply before starting the next keeps a single cache in memory.
        cursor, began = cursors[0], perf_counter()
        known, cache = cursor.state or (0, None)
        new = torch.tensor([cursor.tokens[known:]], device=self.network.device)
        self.network.use(adapter)
        output = self.network.model(input_ids=new, cache=cache, use_cache=True)
        cursor.state = len(cursor.tokens), output.cache
        row = output.logits[0, -1].float().cpu()
        self.work.top_tokens += new.shape[1]
        self.work.seconds += perf_counter() - began
        return [row if cursor.allowed is None else row[list(cursor.allowed)], *[None] * (len(cursors) - 1)]
