"""What a learner trains on: a seat's token sequence, with the advantage of its game."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from mafia_workflow.workflow.sequences import Target, TokenSequence


@dataclass(frozen=True)
class Sample(TokenSequence):
    advantage: float = 0.0
    # Its targets were not sampled. They are the truth, for the listening loss.
    is_label: bool = False
    # By decision: what a turn's or a seat's own reward adds to the advantage there.
    bonuses: Mapping[int, float] = field(default_factory=dict)

    @property
    def advantages(self) -> list[float]:
        """One for each target."""
        return [self.advantage + self.bonuses.get(target.decision, 0.0) for target in self.targets]


def grpo_samples(
    sequences: Sequence[TokenSequence],
    advantage: float | None,
    length_normalisation: bool,
    bonuses: Mapping[int, float],
) -> list[Sample]:
    """One side's samples of one game. With no advantage, only the turns that have a bonus are trained."""

    def is_trained(target: Target) -> bool:
        if advantage is None and target.decision not in bonuses:
            return False
        # A rejected reply is never reinforced.
        return not target.rejected or (advantage or 0.0) + bonuses.get(target.decision, 0.0) < 0

    kept = [list(filter(is_trained, each.targets)) for each in sequences]
    decisions = len({target.decision for targets in kept for target in targets})
    divisor = decisions if length_normalisation and decisions else 1
    scaled = {decision: bonus / divisor for decision, bonus in bonuses.items()}
    return [
        Sample(sequence.player, sequence.side, sequence.tokens, targets, (advantage or 0.0) / divisor, bonuses=scaled)
        for sequence, targets in zip(sequences, kept, strict=True)
        if targets
    ]


def supervised_samples(sequences: Sequence[TokenSequence]) -> list[Sample]:
    """A teacher's rejected reply is not copied."""
    kept = ((each, [target for target in each.targets if not target.rejected]) for each in sequences)
    return [Sample(each.player, each.side, each.tokens, targets) for each, targets in kept if targets]


def label_samples(sequences: Sequence[TokenSequence]) -> list[Sample]:
    return [replace(sample, is_label=True) for sample in supervised_samples(sequences)]
