"""Group-relative advantage (GRPO; Shao et al., 2024), with the game as the unit."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from mafia_workflow.rules import chance
from mafia_workflow.training.samples import Rollout, Sample

MIN_STD = 1e-4
EPSILON = 1e-6


def advantages(rewards: Sequence[float | None]) -> list[float | None]:
    """None for a void game, and for every game of a group that has nothing to teach."""
    counted = [reward for reward in rewards if reward is not None]
    if len(counted) < 2 or (std := statistics.stdev(counted)) < MIN_STD:
        return [None] * len(rewards)
    mean = statistics.fmean(counted)
    return [None if reward is None else (reward - mean) / (std + EPSILON) for reward in rewards]


def credited(samples: Sequence[Sample], advantage: float, length_normalisation: bool) -> list[Sample]:
    """One side's samples of one game, with their advantage. A rejected reply is never reinforced."""
    kept = [[target for target in sample.targets if advantage < 0 or not target.rejected] for sample in samples]
    decisions = len({target.decision for targets in kept for target in targets})
    share = advantage / decisions if length_normalisation and decisions else advantage
    return [replace(s, targets=targets, advantage=share) for s, targets in zip(samples, kept, strict=True)]


def credit_group(group: Sequence[Rollout], length_normalisation: bool, shuffle: bool = False) -> list[list[Sample]]:
    """The samples to train on, game by game. Each trace gains its `advantages`. Sides have separate baselines.

    `shuffle` deals the group's rewards out anew, so that they say nothing about the play.
    """
    trained: list[list[Sample]] = [[] for _ in group]
    for side in group[0].trace["rewards"]:
        side_advantages = advantages([rollout.trace["rewards"][side] for rollout in group])
        if shuffle:
            dealt = iter(chance.shuffled([a for a in side_advantages if a is not None], group[0].trace["seed"], side))
            side_advantages = [None if advantage is None else next(dealt) for advantage in side_advantages]
        for rollout, advantage, samples in zip(group, side_advantages, trained, strict=True):
            rollout.trace.setdefault("advantages", {})[side] = advantage
            if advantage is not None:
                own = [sample for sample in rollout.samples if sample.side == side]
                samples += [sample for sample in credited(own, advantage, length_normalisation) if sample.targets]
    return trained
