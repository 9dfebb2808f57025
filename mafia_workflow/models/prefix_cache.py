"""Next-token logits for many sequences, with keys and values kept in a prefix tree of bounded size."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mafia_workflow.models.network import Network
from mafia_workflow.models.tree_attention import Branch

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Cursor:
    """A growing sequence, and where a scorer has got to in it."""

    tokens: list[int]
    # How many of the tokens this seat has had computed before.
    familiar: int = 0
    allowed: tuple[int, ...] | None = None
    path: list[int] = field(default_factory=list)
    state: Any = None


class PrefixCache:
    """A node is one token after one prefix under one adapter. It owns a slot of the store."""

    def __init__(self, network: Network) -> None:
        self.network = network
        config = network.config
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        layers, heads = config.num_hidden_layers, config.num_key_value_heads
        slot_bytes = (2 * layers * heads * width + config.hidden_size) * network.dtype.itemsize
        self.capacity = min(network.settings.cache_mb * 2**20 // slot_bytes, 2**20)
        self._store = torch.empty(layers, 2, self.capacity, heads, width, dtype=network.dtype, device=network.device)
        self._hidden = self._store.new_empty(self.capacity, config.hidden_size)
        self.computed_tokens = 0
        self._generation = 0
        self._warned = False
        self.clear()

    def clear(self) -> None:
        self._nodes: dict[tuple[int | str | None, int], int] = {}  # (parent or adapter, token) to slot
        self._free = list(reversed(range(self.capacity)))
        self._last_used = np.zeros(self.capacity, dtype=np.int64)
        self._clock = 0
        self._generation += 1

    def logits(self, adapter: str | None, cursors: Sequence[Cursor]) -> list[Tensor | None]:
        """One pass. Earlier cursors are served first, and those that it does not reach get None."""
        self._clock += 1
        for cursor in cursors:
            self._follow(adapter, cursor)
        grown: list[tuple[list[int], Branch]] = []
        budget = self.network.settings.pass_tokens
        self._make_room(adapter, cursors, min(budget, sum(len(c.tokens) - len(c.path) for c in cursors)))
        for cursor in cursors:
            self._follow(adapter, cursor)
            known = len(cursor.path)
            new = cursor.tokens[known : known + min(budget, len(self._free))]
            for token in new:
                slot = self._nodes[cursor.path[-1] if cursor.path else adapter, token] = self._free.pop()
                cursor.path.append(slot)
            if new:
                self._warn_if_lost(cursor.familiar - known)
                budget -= len(new)
                self._last_used[cursor.path[known:]] = self._clock
                grown.append((cursor.tokens, Branch(new, cursor.path)))
        if grown:
            grown.sort(key=lambda item: item[0])  # Puts branches with a common prefix side by side.
            self._compute(adapter, [branch for _, branch in grown])
        return self._read_out(cursors)

    def _warn_if_lost(self, tokens: int) -> None:
        if tokens > 0 and not self._warned:
            self._warned = True
            log.warning(
                "The cache of %d tokens is too small for the games in play, so histories are being computed again. "
                "For speed, raise local.cache_mb or lower local.concurrent_games.",
                self.capacity,
            )

    def _follow(self, adapter: str | None, cursor: Cursor) -> None:
        """Advance along nodes that already exist."""
        if cursor.state != self._generation:
            cursor.path, cursor.state = [], self._generation
        path = cursor.path
        for token in cursor.tokens[len(path) :]:
            slot = self._nodes.get((path[-1] if path else adapter, token))
            if slot is None:
                return
            path.append(slot)

    def _make_room(self, adapter: str | None, cursors: Sequence[Cursor], wanted: int) -> None:
        """Evict the least recently used nodes. A parent is never older than its child, so none is orphaned."""
        kept = 0
        for cursor in cursors:
            # When the waiting sequences do not all fit, the later ones give way to the earlier.
            kept += int((self._last_used[cursor.path] != self._clock).sum())
            if cursor is not cursors[0] and kept + wanted > self.capacity:
                break
            self._last_used[cursor.path] = self._clock
        if len(self._free) >= wanted:
            return
        ages = np.sort(self._last_used[list(self._nodes.values())])
        goal = min(len(ages), max(wanted - len(self._free), self.capacity // 8))
        stale = (self._last_used <= min(ages[goal - 1], self._clock - 1)).tolist()
        self._free += [slot for slot in self._nodes.values() if stale[slot]]
        self._nodes = {key: slot for key, slot in self._nodes.items() if not stale[slot]}
        self._generation += 1

    def _compute(self, adapter: str | None, branches: list[Branch]) -> None:
        layout = self.network.lay_out(branches)
        layout.store = self._store
        try:
            with self.network.using(adapter):
                self._hidden[layout.nodes] = self.network.hidden(layout)
        except BaseException:
            self.clear()  # The tree holds nodes that were never computed.
            raise
        self.computed_tokens += len(layout.tokens)

    def _read_out(self, cursors: Sequence[Cursor]) -> list[Tensor | None]:
        for cursor in cursors:
            self._last_used[cursor.path] = self._clock
        ready = [cursor for cursor in cursors if len(cursor.path) == len(cursor.tokens)]
        logits: dict[tuple[int, tuple[int, ...] | None], Tensor] = {}
        if ends := list(dict.fromkeys(cursor.path[-1] for cursor in ready if cursor.allowed is None)):
            rows = self.network.head(self._hidden[ends])
            logits = {(end, None): row for end, row in zip(ends, rows, strict=True)}
        for cursor in ready:
            if (key := (cursor.path[-1], cursor.allowed)) not in logits:
                ids = torch.tensor([cursor.allowed], device=self.network.device)
                logits[key] = self.network.head(self._hidden[key[0]][None], ids)[0]
        return [logits[c.path[-1], c.allowed] if len(c.path) == len(c.tokens) else None for c in cursors]


class PlainScorer:
    """For architectures that cannot be packed: each sequence runs alone, with transformers' own cache."""

    capacity = 2**31

    def __init__(self, network: Network) -> None:
        self.network = network
        self.computed_tokens = 0

    def clear(self) -> None:
        """Nothing outlives a reply."""

    def logits(self, adapter: str | None, cursors: Sequence[Cursor]) -> list[Tensor | None]:
        # Finishing one reply before starting the next keeps a single cache in memory.
        cursor = cursors[0]
        known, cache = cursor.state or (0, None)
        new = torch.tensor([cursor.tokens[known:]], device=self.network.device)
        with self.network.using(adapter):
            output = self.network.model(input_ids=new, cache=cache, use_cache=True)
        cursor.state = len(cursor.tokens), output.cache
        self.computed_tokens += new.shape[1]
        row = output.logits[0, -1].float()
        return [row if cursor.allowed is None else row[list(cursor.allowed)], *[None] * (len(cursors) - 1)]
