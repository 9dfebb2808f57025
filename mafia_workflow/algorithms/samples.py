"""What a learner trains on: a seat's token sequence, with its advantage and its weight in the step."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from mafia_workflow.workflow.traces.sequences import Target, TokenSequence


class Source(IntEnum):
    """Who chose a sample's targets."""

    # The policy, in play.
    SAMPLED = 0
    # The teacher of a warm start.
    TEACHER = 1
    # Nobody: they are the true Mafia's name, for the listening loss.
    LABEL = 2


@dataclass(frozen=True)
class Sample(TokenSequence):
    advantage: float = 0.0
    source: Source = Source.SAMPLED
    # By decision: what a turn's or a seat's own reward adds to the advantage there.
    bonuses: Mapping[int, float] = field(default_factory=dict)
    # `step_samples` sets the rest: its place in the step, its game's, and the weight of each of its targets.
    number: int = 0
    game: int = 0
    weight: float = 0.0

    @property
    def advantages(self) -> list[float]:
        """One for each target."""
        return [self.advantage + self.bonuses.get(target.decision, 0.0) for target in self.targets]

    def temperature(self, policy_temperature: float) -> float:
        """At which its targets are scored. A label trains a belief, and beliefs are read at 1."""
        return 1.0 if self.source is Source.LABEL else policy_temperature


def grpo_samples(
    sequences: Sequence[TokenSequence], advantage: float | None, bonuses: Mapping[int, float]
) -> list[Sample]:
    """One side's samples of one game. With no advantage, only the turns that have a bonus are trained."""

    def is_trained(target: Target) -> bool:
        if advantage is None and target.decision not in bonuses:
            return False
        # A rejected reply is never reinforced.
        return not target.rejected or (advantage or 0.0) + bonuses.get(target.decision, 0.0) < 0

    kept = ((each, list(filter(is_trained, each.targets))) for each in sequences)
    return [
        Sample(each.player, each.side, each.tokens, targets, advantage or 0.0, bonuses=bonuses)
        for each, targets in kept
        if targets
    ]


def supervised_samples(sequences: Sequence[TokenSequence], source: Source) -> list[Sample]:
    """A teacher's rejected reply is not copied."""
    kept = ((each, [target for target in each.targets if not target.rejected]) for each in sequences)
    return [Sample(each.player, each.side, each.tokens, targets, source=source) for each, targets in kept if targets]


def step_samples(games: Sequence[Sequence[Sample]], length_normalisation: bool) -> list[Sample]:
    """A step's samples, numbered and weighted. The weights of each source's targets add up to 1.

    They are fixed before the step is cut into micro-batches, so its loss is a plain sum, whatever the cut.
    """
    shares = [_shares(samples, length_normalisation) for samples in games]
    totals: dict[Source, float] = defaultdict(float)
    for samples, game_shares in zip(games, shares, strict=True):
        for sample, share in zip(samples, game_shares, strict=True):
            totals[sample.source] += share * len(sample.targets)
    weighted: list[Sample] = []
    for game, samples in enumerate(games):
        for sample, share in zip(samples, shares[game], strict=True):
            weighted.append(replace(sample, number=len(weighted), game=game, weight=share / totals[sample.source]))
    return weighted


def _shares(samples: Sequence[Sample], length_normalisation: bool) -> list[float]:
    """For each sample of one game. Normalised, a side's tokens count for less the more turns it had there."""
    if not length_normalisation:
        return [1.0] * len(samples)
    turns: dict[tuple[str, Source], set[int]] = defaultdict(set)
    for sample in samples:
        turns[sample.side, sample.source].update(target.decision for target in sample.targets)
    return [1 / len(turns[sample.side, sample.source]) for sample in samples]
