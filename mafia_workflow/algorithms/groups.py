"""From a group's trajectories to rewards, advantages and samples. The trajectories themselves never change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mafia_workflow.algorithms.advantages import Advantage, Estimator, dr_grpo, grpo, reinforce, rloo, shuffled
from mafia_workflow.algorithms.credits import bonuses_of
from mafia_workflow.algorithms.own_estimator import OwnEstimator
from mafia_workflow.algorithms.samples import Sample, Source, grpo_samples, supervised_samples
from mafia_workflow.config.schema import Algorithm
from mafia_workflow.errors import RunFailed
from mafia_workflow.rules import Side
from mafia_workflow.workflow.rewards.judges import Rubric, Score
from mafia_workflow.workflow.traces.trace import Trace, stored
from mafia_workflow.workflow.traces.trajectory import Trajectory


@dataclass(frozen=True)
class ScoredGame:
    trajectory: Trajectory
    score: Score
    advantages: Mapping[Side, float | None]
    samples: Sequence[Sample]
    # By decision: what the rewards of turns and seats add to the advantage, and what an estimator gave a turn.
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
    built_in: dict[str, Estimator] = {"grpo": grpo, "dr_grpo": dr_grpo, "rloo": rloo}
    built_in["reinforce"] = reinforce({} if baselines is None else baselines)
    estimator = built_in.get(algorithm.estimator) or OwnEstimator(algorithm.estimator)
    scored = zip(groups, rubric.score_groups(groups), strict=True)
    return [_compared(group, scores, estimator, algorithm.shuffle_rewards) for group, scores in scored]


def _compared(
    group: Sequence[Trajectory], scores: Sequence[Score], estimator: Estimator, shuffle: bool
) -> list[ScoredGame]:
    # Each side has its own baseline.
    by_side = {side: _advantages(group, scores, estimator, side, shuffle) for side in scores[0].rewards}
    games = []
    for place, bonuses in enumerate(bonuses_of(group, scores, shuffle)):
        advantages: dict[Side, float | None] = {}
        for side in by_side:
            given = by_side[side][place]
            advantages[side] = None if isinstance(given, Mapping) else given
            if isinstance(given, Mapping):
                bonuses |= {turn: bonuses.get(turn, 0.0) + advantage for turn, advantage in given.items()}
        samples = []
        for side, advantage in advantages.items():
            own = [sequence for sequence in group[place].sequences if sequence.side == side]
            samples += grpo_samples(own, advantage, bonuses)
        games.append(ScoredGame(group[place], scores[place], advantages, samples, bonuses))
    return games


def _advantages(
    group: Sequence[Trajectory], scores: Sequence[Score], estimator: Estimator, side: Side, shuffle: bool
) -> Sequence[Advantage]:
    # Traces take time to make, and no built-in estimator reads them.
    games = zip(group, scores, strict=True) if isinstance(estimator, OwnEstimator) else ()
    traces = [stored(game) | score.to_json() for game, score in games]
    advantages = estimator([score.rewards[side] for score in scores], traces, side)
    if not shuffle:
        return advantages
    whole_games = [advantage for advantage in advantages if not isinstance(advantage, Mapping)]
    if len(whole_games) < len(advantages):
        raise RunFailed("algorithm.shuffle_rewards needs one advantage for each game, and the estimator gave a dict.")
    return shuffled(whole_games, group[0].seed, side)


def demonstration(trajectory: Trajectory) -> ScoredGame:
    """A warm start's game. It is compared with no other, and all its replies are copied."""
    rewards = trajectory.outcome_rewards
    samples = supervised_samples(trajectory.sequences, Source.TEACHER)
    return ScoredGame(trajectory, Score(rewards), dict.fromkeys(rewards), samples)
