"""A step's samples as prefix trees, one tree per forward pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mafia_workflow.models.tree_attention import Branch
from mafia_workflow.training.samples import Sample


@dataclass
class Pass:
    """`sources` has, for each target of each sample in turn, the node whose output predicts it."""

    samples: list[Sample] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    size: int = 0


def inputs_of(sample: Sample) -> list[int]:
    """Nothing from the last target on affects the loss."""
    return sample.tokens[: sample.targets[-1].position]


def pack(samples: Sequence[Sample], budget: int) -> Iterator[Pass]:
    """Passes of at most `budget` tokens, except that a longer sample gets a pass to itself.

    In sorted order, the longest prefix that a sample shares with any earlier one is shared with the
    one just before it.
    """
    current = Pass()
    previous: list[int] = []
    path: list[int] = []
    for sample in sorted(samples, key=inputs_of):
        tokens = inputs_of(sample)
        unlike = (at for at, (old, new) in enumerate(zip(previous, tokens, strict=False)) if old != new)
        shared = next(unlike, min(len(previous), len(tokens)))
        if current.size and shared < len(tokens) and current.size + len(tokens) - shared > budget:
            yield current
            current, shared = Pass(), 0
        path = path[:shared] + list(range(current.size, current.size + len(tokens) - shared))
        if shared < len(tokens):
            current.branches.append(Branch(tokens[shared:], path))
            current.size += len(tokens) - shared
        current.samples.append(sample)
        current.sources += [path[target.position - 1] for target in sample.targets]
        previous = tokens
    if current.samples:
        yield current


def one_by_one(samples: Sequence[Sample]) -> Iterator[Pass]:
    for sample in samples:
        yield from pack([sample], budget=0)
