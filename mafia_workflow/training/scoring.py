"""From a group's trajectories to rewards, advantages and samples. The trajectories themselves never change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mafia_workflow.algorithms.advantages import group_advantages, reinforce_advantages, shuffled
from mafia_workflow.algorithms.samples import Sample, grpo_samples, supervised_samples
from mafia_workflow.config.schema import Algorithm
from mafia_workflow.rules import Side
from mafia_workflow.workflow.judges import Rubric, Score
from mafia_workflow.workflow.trace import Trace, stored
from mafia_workflow.workflow.trajectory import Trajectory


@dataclass(frozen=True)
class ScoredGame:
    trajectory: Trajectory
    score: Score
    advantages: Mapping[Side, float | None]
    samples: Sequence[Sample]

    def trace(self) -> Trace:
        return stored(self.trajectory) | self.score.to_json() | {"advantages": dict(self.advantages)}


def score_group(
    group: Sequence[Trajectory], rubric: Rubric, algorithm: Algorithm, baselines: dict[Side, float] | None = None
) -> list[ScoredGame]:
    """Under `reinforce`, it moves the `baselines` on."""
    baselines = {} if baselines is None else baselines
    scores = rubric.score_group(group)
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
    for place, (trajectory, score) in enumerate(zip(group, scores, strict=True)):
        advantages = {side: by_side[side][place] for side in by_side}
        samples = _samples(trajectory, advantages, algorithm.length_normalisation)
        games.append(ScoredGame(trajectory, score, advantages, samples))
    return games


def demonstration(trajectory: Trajectory) -> ScoredGame:
    """A warm start's game. It is compared with no other, and all its replies are copied."""
    rewards = trajectory.outcome_rewards
    return ScoredGame(trajectory, Score(rewards), dict.fromkeys(rewards), supervised_samples(trajectory.sequences))


def _samples(trajectory: Trajectory, advantages: Mapping[Side, float | None], normalise: bool) -> list[Sample]:
    samples = []
    for side, advantage in advantages.items():
        if advantage is not None:
            own = [sequence for sequence in trajectory.sequences if sequence.side == side]
            samples += grpo_samples(own, advantage, normalise)
    return samples
