"""From a group's rewards to advantages. Each estimator has the form that a user's own has."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

from mafia_workflow.rules import Side, chance
from mafia_workflow.workflow.traces.trace import Trace

MIN_STD = 1e-4
EPSILON = 1e-6
BASELINE_DECAY = 0.95

# One side's, for each game of a group. None is a void game.
Rewards = Sequence[float | None]
# For a whole game, or by a turn's place in `decisions`. None leaves the game out.
Advantage = float | Mapping[int, float] | None
Estimator = Callable[[Rewards, Sequence[Trace], Side], Sequence[Advantage]]


def grpo(rewards: Rewards, traces: Sequence[Trace], side: Side) -> list[float | None]:
    """Shao et al., 2024."""
    return _less_the_mean(rewards, scale=lambda counted: statistics.stdev(counted) + EPSILON)


def dr_grpo(rewards: Rewards, traces: Sequence[Trace], side: Side) -> list[float | None]:
    """Liu et al., 2025."""
    return _less_the_mean(rewards, scale=lambda counted: 1.0)


def rloo(rewards: Rewards, traces: Sequence[Trace], side: Side) -> list[float | None]:
    """Ahmadian et al., 2024. This scale makes it each reward less the mean of the others."""
    return _less_the_mean(rewards, scale=lambda counted: (len(counted) - 1) / len(counted))


def _less_the_mean(rewards: Rewards, scale: Callable[[list[float]], float]) -> list[float | None]:
    """A group whose rewards are equal has nothing to teach, and is left out."""
    counted = [reward for reward in rewards if reward is not None]
    if len(counted) < 2 or statistics.stdev(counted) < MIN_STD:
        return [None] * len(rewards)
    mean = statistics.fmean(counted)
    divisor = scale(counted)
    return [None if reward is None else (reward - mean) / divisor for reward in rewards]


def reinforce(baselines: dict[Side, float]) -> Estimator:
    """Against each side's running mean, which it moves on. It is SPIRAL's baseline by role (Liu et al., 2025)."""

    def estimate(rewards: Rewards, traces: Sequence[Trace], side: Side) -> list[float | None]:
        baselines.setdefault(side, 0.0)
        advantages: list[float | None] = []
        for reward in rewards:
            if reward is not None:
                baselines[side] = BASELINE_DECAY * baselines[side] + (1 - BASELINE_DECAY) * reward
            advantages.append(None if reward is None else reward - baselines[side])
        return advantages

    return estimate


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
