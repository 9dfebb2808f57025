"""A step's samples as a prefix tree, cut into micro-batches that compute each node once.

What several micro-batches need is their *shared prefix*, a micro-batch of its own. It runs first, the others attend
to its keys and values, and its backward pass comes last.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.engines.transformers.prefix_tree import shared_length
from mafia_workflow.engines.transformers.tree_layout import Branch


@dataclass
class MicroBatch:
    """Its nodes are numbered after those of its shared prefix."""

    branches: list[Branch] = field(default_factory=list)
    # For each branch: its whole sequence, and where in that the branch starts.
    spans: list[tuple[list[int], int]] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    # For each target of each sample in turn, the node whose output predicts it.
    sources: list[int] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(len(branch.tokens) for branch in self.branches)

    def add(self, tokens: list[int], path: np.ndarray, start: int, end: int) -> None:
        if start < end:
            self.branches.append(Branch(tokens[start:end], path[:end].tolist()))
            self.spans.append((tokens[:end], start))


class PrefixGroup(NamedTuple):
    shared_prefix: MicroBatch
    micro_batches: list[MicroBatch]


class _Leaf(NamedTuple):
    """A sample, the node of each of its inputs, and how many of those an earlier sample has brought."""

    sample: Sample
    path: np.ndarray
    shared: int


def inputs_of(sample: Sample) -> list[int]:
    """Nothing from the last target on affects the loss."""
    return sample.tokens[: sample.targets[-1].position]


def pack(samples: Sequence[Sample], budget: int) -> Iterator[PrefixGroup]:
    """Micro-batches of at most `budget` tokens, except that a longer sample gets one to itself.

    In sorted order, the longest prefix that a sample shares with any earlier one is shared with the one just before
    it. Only when the shared prefix is full does a new group start, and compute a prefix again.
    """
    tree = _Tree()
    for sample in sorted(samples, key=inputs_of):
        if not tree.make_room(sample, budget):
            yield tree.group()
            tree = _Tree()
        tree.add(sample)
    if samples:
        yield tree.group()


def one_by_one(samples: Sequence[Sample]) -> Iterator[PrefixGroup]:
    for sample in samples:
        yield from pack([sample], budget=0)


class _Tree:
    """The samples of one group so far. Nodes are numbered in the order in which they were added."""

    def __init__(self) -> None:
        self._batches: list[list[_Leaf]] = [[]]
        self._prefix_nodes: set[int] = set()
        self._node_count = 0
        self._open_batch_size = 0
        self._last_tokens: list[int] = []
        self._last_path = np.arange(0)

    def make_room(self, sample: Sample, budget: int) -> bool:
        """Open a new micro-batch if the sample needs one. False if that would overfill the shared prefix."""
        tokens = inputs_of(sample)
        shared = shared_length(self._last_tokens, tokens)
        new = len(tokens) - shared
        if not new or not self._open_batch_size or self._open_batch_size + new <= budget:
            return True
        prefix_nodes = self._prefix_nodes | set(self._last_path[:shared].tolist())
        if len(prefix_nodes) > budget:
            return False
        self._prefix_nodes = prefix_nodes
        self._batches.append([])
        self._open_batch_size = 0
        return True

    def add(self, sample: Sample) -> None:
        tokens = inputs_of(sample)
        shared = shared_length(self._last_tokens, tokens)
        new = len(tokens) - shared
        path = np.concatenate([self._last_path[:shared], self._node_count + np.arange(new)])
        self._batches[-1].append(_Leaf(sample, path, shared))
        self._node_count += new
        self._open_batch_size += new
        self._last_tokens, self._last_path = tokens, path

    def group(self) -> PrefixGroup:
        """Number the nodes anew: the shared prefix's from 0, and each micro-batch's own from where those end."""
        prefix_size = len(self._prefix_nodes)
        in_prefix = np.zeros(self._node_count, dtype=bool)
        in_prefix[list(self._prefix_nodes)] = True
        numbers = np.zeros(self._node_count, dtype=np.int64)
        numbers[in_prefix] = np.arange(prefix_size)
        group = PrefixGroup(MicroBatch(), [MicroBatch() for _ in self._batches])
        for leaves, batch in zip(self._batches, group.micro_batches, strict=True):
            next_number = prefix_size
            for sample, path, shared in leaves:
                own_start = max(shared, int(in_prefix[path].sum()))
                own_nodes = path[own_start:]
                numbers[own_nodes] = next_number + np.arange(len(own_nodes))
                next_number += len(own_nodes)
                renumbered = numbers[path]
                group.shared_prefix.add(sample.tokens, renumbered, shared, own_start)
                batch.add(sample.tokens, renumbered, own_start, len(path))
                batch.samples.append(sample)
                batch.sources += [int(renumbered[target.position - 1]) for target in sample.targets]
        return group
