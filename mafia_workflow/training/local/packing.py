"""A step's samples as a prefix tree, cut into passes that compute each node once.

The prefixes that several passes need form a *stem*, which is a pass of its own. It runs first, the others
attend to its keys and values, and its backward pass comes last.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mafia_workflow.models.tree_attention import Branch
from mafia_workflow.training.samples import Sample


@dataclass
class Pass:
    """Its nodes are numbered after those of its stem."""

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


class Bundle(NamedTuple):
    stem: Pass
    passes: list[Pass]


class _Leaf(NamedTuple):
    """A sample, the node of each of its inputs, and how many of those an earlier sample has brought."""

    sample: Sample
    path: np.ndarray
    shared: int


def inputs_of(sample: Sample) -> list[int]:
    """Nothing from the last target on affects the loss."""
    return sample.tokens[: sample.targets[-1].position]


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    unlike = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(unlike, min(len(first), len(second)))


def pack(samples: Sequence[Sample], budget: int) -> Iterator[Bundle]:
    """Passes and stems of at most `budget` tokens, except that a longer sample gets a pass to itself.

    In sorted order, the longest prefix that a sample shares with any earlier one is shared with the
    one just before it. Only when the stem is full does a new bundle start, and compute a prefix again.
    """
    cuts: list[list[_Leaf]] = [[]]
    stem: set[int] = set()
    previous: list[int] = []
    path, nodes, size = np.arange(0), 0, 0
    for sample in sorted(samples, key=inputs_of):
        tokens = inputs_of(sample)
        shared = shared_length(previous, tokens)
        if size and shared < len(tokens) and size + len(tokens) - shared > budget:
            wider, size = stem | set(path[:shared].tolist()), 0
            if len(wider) <= budget:
                stem = wider
                cuts.append([])
            else:
                yield _bundle(cuts, stem, nodes)
                cuts, stem, nodes, shared = [[]], set(), 0, 0
        new = len(tokens) - shared
        path = np.concatenate([path[:shared], np.arange(nodes, nodes + new)])
        cuts[-1].append(_Leaf(sample, path, shared))
        previous, nodes, size = tokens, nodes + new, size + new
    if samples:
        yield _bundle(cuts, stem, nodes)


def _bundle(cuts: list[list[_Leaf]], stem: set[int], nodes: int) -> Bundle:
    in_stem, numbers = np.zeros(nodes, dtype=bool), np.zeros(nodes, dtype=np.int64)
    in_stem[list(stem)] = True
    numbers[in_stem] = np.arange(len(stem))
    bundle = Bundle(Pass(), [Pass() for _ in cuts])
    for leaves, batch in zip(cuts, bundle.passes, strict=True):
        count = len(stem)
        for sample, path, shared in leaves:
            own = max(shared, int(in_stem[path].sum()))
            numbers[path[own:]] = np.arange(count, count := count + len(path) - own)
            numbered = numbers[path]
            bundle.stem.add(sample.tokens, numbered, shared, own)
            batch.add(sample.tokens, numbered, own, len(path))
            batch.samples.append(sample)
            batch.sources += [int(numbered[target.position - 1]) for target in sample.targets]
    return bundle


def one_by_one(samples: Sequence[Sample]) -> Iterator[Bundle]:
    for sample in samples:
        yield from pack([sample], budget=0)
