"""Which prefixes are held, and in which slots. The tensors are the cache's business."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mafia_workflow.engines.transformers.tree_attention import Branch

Root = str | None


@dataclass(eq=False)
class Walk:
    """A growing sequence, and the slots of as much of it as one tree holds."""

    tokens: list[int]
    path: list[int] = field(default_factory=list)
    generation: object = None

    @property
    def is_whole(self) -> bool:
        return len(self.path) == len(self.tokens)


class PrefixTree:
    """A node is one token after one prefix under one root. It owns one of `capacity` slots."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.clear()

    def clear(self) -> None:
        self._nodes: dict[tuple[int | Root, int], int] = {}  # (parent or root, token) to slot
        self._free = list(reversed(range(self.capacity)))
        self._last_used = np.zeros(self.capacity, dtype=np.int64)
        self._clock = 0
        self._generation = object()

    def forget(self, root: Root) -> None:
        gone: set[int | Root] = {root}
        # A parent is always entered before its children.
        for (parent, _), slot in self._nodes.items():
            if parent in gone:
                gone.add(slot)
        self._release([slot in gone for slot in range(self.capacity)])

    def grow(self, root: Root, walks: Sequence[Walk], ends: Sequence[int], budget: int) -> list[tuple[Walk, Branch]]:
        """Give slots to at most `budget` new tokens, each walk's up to its end. Earlier walks are served first."""
        self._clock += 1
        for walk in walks:
            self._follow(root, walk)
        missing = sum(max(0, end - len(walk.path)) for walk, end in zip(walks, ends, strict=True))
        self._make_room(walks, min(budget, missing))
        grown = []
        for walk, end in zip(walks, ends, strict=True):
            self._follow(root, walk)
            path, known = walk.path, len(walk.path)
            new = walk.tokens[known : min(end, known + budget, known + len(self._free))]
            if new:
                for token in new:
                    slot = self._free.pop()
                    self._nodes[path[-1] if path else root, token] = slot
                    path.append(slot)
                budget -= len(new)
                self._last_used[path] = self._clock
                grown.append((walk, Branch(new, path)))
        return sorted(grown, key=lambda item: item[0].tokens)  # Puts branches with a common prefix side by side.

    def _follow(self, root: Root, walk: Walk) -> None:
        """Advance along nodes that already exist."""
        if walk.generation is not self._generation:
            walk.path, walk.generation = [], self._generation
        path, find = walk.path, self._nodes.get
        node = path[-1] if path else root
        for token in walk.tokens[len(path) :]:
            node = find((node, token))
            if node is None:
                return
            path.append(node)

    def _make_room(self, walks: Sequence[Walk], wanted: int) -> None:
        """Evict the least recently used nodes. A parent is never older than its child, so none is orphaned."""
        kept, last_used = 0, self._last_used
        for walk in walks:
            if walk.path and last_used[walk.path[-1]] != self._clock:
                path = np.array(walk.path)
                # When the waiting sequences do not all fit, the later ones give way to the earlier.
                kept += int((last_used[path] != self._clock).sum())
                if walk is not walks[0] and kept + wanted > self.capacity:
                    break
                last_used[path] = self._clock
        if len(self._free) < wanted:
            ages = np.sort(last_used[list(self._nodes.values())])
            goal = min(len(ages), max(wanted - len(self._free), self.capacity // 8))
            self._release((last_used <= min(ages[goal - 1], self._clock - 1)).tolist())

    def _release(self, stale: Sequence[bool]) -> None:
        self._free += [slot for slot in self._nodes.values() if stale[slot]]
        self._nodes = {key: slot for key, slot in self._nodes.items() if not stale[slot]}
        self._generation = object()
