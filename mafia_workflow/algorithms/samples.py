"""What a learner trains on: a seat's token sequence, with the advantage of its game."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mafia_workflow.workflow.sequences import TokenSequence


@dataclass(frozen=True)
class Sample(TokenSequence):
    advantage: float = 0.0
    # Its targets were not sampled. They are the truth, for the listening loss.
    is_label: bool = False


def grpo_samples(sequences: Sequence[TokenSequence], advantage: float, length_normalisation: bool) -> list[Sample]:
    """One side's samples of one game. A rejected reply is never reinforced."""
    kept = [[target for target in each.targets if advantage < 0 or not target.rejected] for each in sequences]
    decisions = len({target.decision for targets in kept for target in targets})
    if length_normalisation and decisions:
        advantage /= decisions
    return [
        Sample(sequence.player, sequence.side, sequence.tokens, targets, advantage)
        for sequence, targets in zip(sequences, kept, strict=True)
        if targets
    ]


def supervised_samples(sequences: Sequence[TokenSequence]) -> list[Sample]:
    return [Sample(each.player, each.side, each.tokens, each.targets) for each in sequences if each.targets]


def label_samples(sequences: Sequence[TokenSequence]) -> list[Sample]:
    return [replace(sample, is_label=True) for sample in supervised_samples(sequences)]
