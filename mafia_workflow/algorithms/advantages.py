"""From rewards to advantages, with the game as the unit."""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence

from mafia_workflow.rules import chance

MIN_STD = 1e-4
EPSILON = 1e-6
BASELINE_DECAY = 0.95


def group_advantages(rewards: Sequence[float | None], estimator: str = "grpo") -> list[float | None]:
    """For one side's rewards. None for a void game, and for every game of a group that has nothing to teach."""
    counted = [reward for reward in rewards if reward is not None]
    std = statistics.stdev(counted) if len(counted) > 1 else 0.0
    if std < MIN_STD:
        return [None] * len(rewards)
    mean = statistics.fmean(counted)
    scale = {
        "grpo": std + EPSILON,  # Shao et al., 2024
        "dr_grpo": 1.0,  # Liu et al., 2025
        "rloo": (len(counted) - 1) / len(counted),  # Ahmadian et al., 2024: the same as less the others' mean
    }[estimator]
    return [None if reward is None else (reward - mean) / scale for reward in rewards]


def reinforce_advantages(rewards: Sequence[float | None], baseline: float) -> tuple[list[float | None], float]:
    """Against one side's running mean, which is returned too. It is SPIRAL's baseline by role (Liu et al., 2025)."""
    advantages: list[float | None] = []
    for reward in rewards:
        if reward is not None:
            baseline = BASELINE_DECAY * baseline + (1 - BASELINE_DECAY) * reward
        advantages.append(None if reward is None else reward - baseline)
    return advantages, baseline


def centred(rewards: Sequence[float], kinds: Sequence[Hashable]) -> list[float]:
    """Each reward, less the mean of those of its kind."""
    by_kind = defaultdict(list)
    for reward, kind in zip(rewards, kinds, strict=True):
        by_kind[kind].append(reward)
    means = {kind: statistics.fmean(alike) for kind, alike in by_kind.items()}
    return [reward - means[kind] for reward, kind in zip(rewards, kinds, strict=True)]


def shuffled(advantages: Sequence[float | None], *key: int | str) -> list[float | None]:
    """The same advantages on other games, so that they say nothing about the play."""
    dealt = iter(chance.shuffled([advantage for advantage in advantages if advantage is not None], *key))
    return [None if advantage is None else next(dealt) for advantage in advantages]
