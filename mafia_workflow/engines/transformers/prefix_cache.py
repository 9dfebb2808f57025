"""A decoder that computes each prefix once, however many seats and games share it.

The model is cut where its adapters begin. The frozen layers below the cut have one prefix tree for everyone. The
adapted layers have a tree with a root for each adapter.
"""

import logging
from collections.abc import Sequence
from time import perf_counter
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from mafia_workflow.engines.transformers.decoder import Cursor
from mafia_workflow.engines.transformers.layer_cache import FrozenLayerCache, LayerCache
from mafia_workflow.engines.transformers.prefix_tree import Walk

log = logging.getLogger(__name__)

# A node of the adapted layers' tree, and the ids that are allowed after it.
_Point = tuple[int, tuple[int, ...] | None]


class PrefixCache:
    def __init__(self, frozen: FrozenLayerCache) -> None:
        self.frozen = frozen
        self.adapted = LayerCache(frozen.model)
        self.capacity = frozen.capacity
        self.head_seconds = 0.0
        self._model = frozen.model
        # Where each cursor has got to in the frozen layers' tree, and in the adapted layers'.
        self._walks: WeakKeyDictionary[Cursor, tuple[Walk, Walk]] = WeakKeyDictionary()
        self._warned = False

    def clear(self) -> None:
        self.frozen.tree.clear()
        self.adapted.tree.clear()

    def forget(self, adapter: str) -> None:
        self.adapted.tree.forget(adapter)

    def logits(self, adapter: str | None, cursors: Sequence[Cursor]) -> list[Tensor | None]:
        """Cursors at the same point get the same tensor."""
        for cursor in cursors:
            if cursor not in self._walks:
                self._walks[cursor] = Walk(cursor.tokens), Walk(cursor.tokens)
        frozen_walks, adapted_walks = zip(*(self._walks[cursor] for cursor in cursors), strict=True)
        self._advance_frozen(frozen_walks, cursors)
        self._model.adapters.use(adapter)
        self._advance_adapted(adapter, adapted_walks, frozen_walks)
        points = [
            (walk.path[-1], cursor.allowed) if walk.is_whole else None
            for walk, cursor in zip(adapted_walks, cursors, strict=True)
        ]
        logits = self._head([point for point in dict.fromkeys(points) if point])
        return [logits[point] if point else None for point in points]

    def _advance_frozen(self, walks: Sequence[Walk], cursors: Sequence[Cursor]) -> None:
        resent = {walk: cursor.resent_tokens for walk, cursor in zip(walks, cursors, strict=True)}
        for walk, branch in self.frozen.advance(walks):
            if branch.start < resent[walk] and not self._warned:
                self._warned = True
                log.warning(
                    "The cache of %d tokens is too small for the games in play, so histories are being computed "
                    "again. For speed, raise local.cache_mb or lower local.concurrent_games.",
                    self.capacity,
                )

    def _advance_adapted(self, adapter: str | None, walks: Sequence[Walk], frozen_walks: Sequence[Walk]) -> None:
        """Each walk goes no further than the frozen layers have."""
        self.adapted.cover(self._model.adapters.adapted_layers)
        ends = [len(walk.path) for walk in frozen_walks]
        grown = self.adapted.tree.grow(adapter, walks, ends, self._model.micro_batch_tokens)
        if not grown:
            return
        below = dict(zip(walks, frozen_walks, strict=True))
        nodes = [node for walk, branch in grown for node in below[walk].path[branch.start : len(branch.path)]]
        forward = self.adapted.forward
        self.adapted.fill(
            [branch for _, branch in grown], lambda layout: forward.adapted(layout, self.frozen.hidden[nodes])
        )

    def _head(self, points: Sequence[_Point]) -> dict[_Point, Tensor]:
        began = perf_counter()
        head, hidden = self.adapted.forward.head, self.adapted.hidden
        logits: dict[_Point, Tensor] = {}
        free = [node for node, allowed in points if allowed is None]
        if free:
            for node, row in zip(free, head(hidden[free]).cpu(), strict=True):
                logits[node, None] = row
        limited = [(node, allowed) for node, allowed in points if allowed]
        if limited:
            width = max(len(allowed) for _, allowed in limited)
            padded = [allowed + (0,) * (width - len(allowed)) for _, allowed in limited]
            rows = head(hidden[[node for node, _ in limited]], torch.tensor(padded, device=hidden.device)).cpu()
            for (node, allowed), row in zip(limited, rows, strict=True):
                logits[node, allowed] = row[: len(allowed)]
        self.head_seconds += perf_counter() - began
        return logits
