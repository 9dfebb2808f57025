"""From a group's trajectories to rewards, advantages and samples. The trajectories themselves never change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mafia_workflow.algorithms.advantages import group_advantages, reinforce_advantages, shuffled
from mafia_workflow.algorithms.samples import Sample, grpo_samples, supervised_samples
from mafia_workflow.config.schema import Algorithm
from mafia_workflow.rules import Side
from mafia_workflow.training.credits import bonuses_of
from mafia_workflow.workflow.judges import Rubric, Score
from mafia_workflow.workflow.trace import Trace, stored
from mafia_workflow.workflow.trajectory import Trajectory


@dataclass(frozen=True)
class ScoredGame:
    trajectory: Trajectory
    score: Score
    advantages: Mapping[Side, float | None]
    samples: Sequence[Sample]
    # By decision: what the rewards of turns and seats add to the advantage.
    bonuses: Mapping[int, float] = field(default_factory=dict)

    @property
    def teaches(self) -> bool:
        return bool(self.bonuses) or any(advantage is not None for advantage in self.advantages.values())

    def trace(self) -> Trace:
        trace: Trace = stored(self.trajectory) | self.score.to_json() | {"advantages": dict(self.advantages)}
        for number, bonus in self.bonuses.items():
            trace["decisions"][number]["bonus"] = round(bonus, 5)
        return trace


def score_groups(
    groups: Sequence[Sequence[Trajectory]],
    rubric: Rubric,
    algorithm: Algorithm,
    baselines: dict[Side, float] | None = None,
) -> list[list[ScoredGame]]:
    """Under `reinforce`, it moves the `baselines` on."""
    baselines = {} if baselines is None else baselines
    scored = zip(groups, rubric.score_groups(groups), strict=True)
    return [_compared(group, scores, algorithm, baselines) for group, scores in scored]


def _compared(
    group: Sequence[Trajectory], scores: Sequence[Score], algorithm: Algorithm, baselines: dict[Side, float]
) -> list[ScoredGame]:
    # Each side has its own baseline.
    by_side = {}
    for side in scores[0].rewards:
        rewards = [score.rewards[side] for score in scores]
        if algorithm.estimator == "reinforce":
            by_side[side], baselines[side] = reinforce_advantages(rewards, baselines.get(side, 0.0))
        else:
            by_side[side] = group_advantages(rewards, algorithm.estimator)
    if algorithm.shuffle_rewards:
        by_side = {side: shuffled(advantages, group[0].seed, side) for side, advantages in by_side.items()}
    games = []
    for place, bonuses in enumerate(bonuses_of(group, scores, algorithm.shuffle_rewards)):
        advantages = {side: by_side[side][place] for side in by_side}
        samples = []
        for side, advantage in advantages.items():
            own = [sequence for sequence in group[place].sequences if sequence.side == side]
            samples += grpo_samples(own, advantage, algorithm.length_normalisation, bonuses)
        games.append(ScoredGame(group[place], scores[place], advantages, samples, bonuses))
    return games


def demonstration(trajectory: Trajectory) -> ScoredGame:
    """A warm start's game. It is compared with no other, and all its replies are copied."""
    rewards = trajectory.outcome_rewards
    return ScoredGame(trajectory, Score(rewards), dict.fromkeys(rewards), supervised_samples(trajectory.sequences))
