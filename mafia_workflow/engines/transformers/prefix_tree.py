"""Which prefixes are held, and in which slots. The tensors are the cache's business."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from mafia_workflow.engines.transformers.tree_layout import Branch

Root = str | None


@dataclass(eq=False)
class Walk:
    """A growing sequence, and the slots of as much of it as one tree holds."""

    tokens: list[int]
    path: list[int] = field(default_factory=list)
    # Where in the path its last segment begins.
    segment_start: int = 0
    generation: object = None

    @property
    def is_whole(self) -> bool:
        return len(self.path) == len(self.tokens)


class _Segment(NamedTuple):
    """Nodes that were added together, each the child of the one before."""

    tokens: list[int]
    slots: list[int]


def shared_length(first: list[int], second: list[int]) -> int:
    if first == second:
        return len(first)
    return sum(takewhile(bool, map(eq, first, second)))


class PrefixTree:
    """A node is one token after one prefix under one root. It owns one of `capacity` slots.

    Nodes are stored in segments, as in a radix tree, so that a long prompt is found in a few steps. A segment may
    hang from any node of another.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.clear()

    def clear(self) -> None:
        # By the slot or root that each hangs from, and its first token. A parent is entered before its children.
        self._segments: dict[tuple[int | Root, int], _Segment] = {}
        self._free = list(reversed(range(self.capacity)))
        # Only the end of a path is stamped as it is used. Its ancestors are brought up to date before an eviction.
        self._last_used = [0] * self.capacity
        self._clock = 0
        self._generation = object()

    def forget(self, root: Root) -> None:
        gone: set[int | Root] = {root}
        for (parent, _), segment in self._segments.items():
            if parent in gone:
                gone.update(segment.slots)
        self._release(lambda slot: slot in gone)

    def grow(self, root: Root, walks: Sequence[Walk], ends: Sequence[int], budget: int) -> list[tuple[Walk, Branch]]:
        """Give slots to at most `budget` new tokens, each walk's up to its end. Earlier walks are served first."""
        self._clock += 1
        for walk in walks:
            self._follow(root, walk)
        missing = sum(max(0, end - len(walk.path)) for walk, end in zip(walks, ends, strict=True))
        wanted = min(budget, missing)
        if len(self._free) < wanted:
            self._evict(walks, wanted)
        grown = []
        for walk, end in zip(walks, ends, strict=True):
            self._follow(root, walk)
            known = len(walk.path)
            new = walk.tokens[known : min(end, known + budget, known + len(self._free))]
            if new:
                self._add(root, walk, new)
                budget -= len(new)
                grown.append((walk, Branch(new, walk.path)))
            if walk.path:
                self._last_used[walk.path[-1]] = self._clock
        return sorted(grown, key=lambda item: item[0].tokens)  # Puts branches with a common prefix side by side.

    def _follow(self, root: Root, walk: Walk) -> None:
        """Advance along nodes that already exist. The walk's last segment may reach further than it did."""
        if walk.generation is not self._generation:
            walk.path, walk.segment_start, walk.generation = [], 0, self._generation
        if walk.is_whole:
            return
        tokens, path = walk.tokens, walk.path
        start = walk.segment_start
        while start < len(tokens):
            segment = self._segments.get((path[start - 1] if start else root, tokens[start]))
            if segment is None:
                return
            length = shared_length(segment.tokens, tokens[start : start + len(segment.tokens)])
            path[start:] = segment.slots[:length]
            walk.segment_start = start
            start += length

    def _add(self, root: Root, walk: Walk, tokens: list[int]) -> None:
        slots = [self._free.pop() for _ in tokens]
        parent = walk.path[-1] if walk.path else root
        self._segments[parent, tokens[0]] = _Segment(tokens, slots)
        walk.segment_start = len(walk.path)
        walk.path += slots

    def _evict(self, walks: Sequence[Walk], wanted: int) -> None:
        """Free the least recently used nodes. When the walks do not all fit, the later ones give way to the earlier."""
        last_used = self._last_used
        needed: set[int] = set()
        for walk in walks:
            needed.update(walk.path)
            if walk is not walks[0] and len(needed) + wanted > self.capacity:
                break
            if walk.path:
                last_used[walk.path[-1]] = self._clock
        self._stamp_ancestors()
        stamps = sorted(last_used[slot] for segment in self._segments.values() for slot in segment.slots)
        # An eviction reads the whole tree, so it frees a good part of it.
        goal = min(len(stamps), max(wanted - len(self._free), self.capacity // 8))
        newest_evicted = min(stamps[goal - 1], self._clock - 1)
        self._release(lambda slot: last_used[slot] <= newest_evicted)

    def _stamp_ancestors(self) -> None:
        """Afterwards no parent is older than its child, so an eviction by age leaves no orphan."""
        last_used = self._last_used
        for (parent, _), segment in reversed(self._segments.items()):
            newest = 0
            for slot in reversed(segment.slots):
                newest = max(newest, last_used[slot])
                last_used[slot] = newest
            if isinstance(parent, int):
                last_used[parent] = max(newest, last_used[parent])

    def _release(self, is_stale: Callable[[int], bool]) -> None:
        """The descendants of a stale node must be stale too."""
        for key, segment in list(self._segments.items()):
            stale = list(filter(is_stale, segment.slots))
            self._free += stale
            kept = len(segment.slots) - len(stale)
            if kept == 0:
                del self._segments[key]
            elif stale:
                self._segments[key] = _Segment(segment.tokens[:kept], segment.slots[:kept])
        self._generation = object()
