"""Group-relative advantage (GRPO; Shao et al., 2024), with the game as the unit."""

import statistics
from collections.abc import Sequence

from mafia_workflow.rules import chance

MIN_STD = 1e-4
EPSILON = 1e-6


def group_advantages(rewards: Sequence[float | None]) -> list[float | None]:
    """For one side's rewards. None for a void game, and for every game of a group that has nothing to teach."""
    counted = [reward for reward in rewards if reward is not None]
    std = statistics.stdev(counted) if len(counted) > 1 else 0.0
    if std < MIN_STD:
        return [None] * len(rewards)
    mean = statistics.fmean(counted)
    return [None if reward is None else (reward - mean) / (std + EPSILON) for reward in rewards]


def shuffled(advantages: Sequence[float | None], *key: int | str) -> list[float | None]:
    """The same advantages on other games, so that they say nothing about the play."""
    dealt = iter(chance.shuffled([advantage for advantage in advantages if advantage is not None], *key))
    return [None if advantage is None else next(dealt) for advantage in advantages]
