"""From a group's trajectories to rewards, advantages and samples. The trajectories themselves never change."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from mafia_workflow.algorithms.advantages import Advantage, Estimator, dr_grpo, grpo, reinforce, rloo, shuffled
from mafia_workflow.algorithms.credits import bonuses_of
from mafia_workflow.algorithms.expected import expected_advantages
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
        sides = {seat.name: seat.role.side for seat in self.trajectory.seats}
        for number, bonus in self.bonuses.items():
            trace["decisions"][number]["bonus"] = round(bonus, 5)
            # None would mark the game as dropped, though its turns are trained.
            side = sides[self.trajectory.decisions[number].player]
            trace["advantages"][side] = trace["advantages"][side] or 0.0
        return trace


# From a group's games and their scores to one side's advantages.
GroupEstimator = Callable[[Sequence[Trajectory], Sequence[Score], Side], Sequence[Advantage]]


def score_groups(
    groups: Sequence[Sequence[Trajectory]],
    rubric: Rubric,
    algorithm: Algorithm,
    baselines: dict[Side, float] | None = None,
) -> list[list[ScoredGame]]:
    """Judge each game, and compare it with its group. Under `reinforce`, this moves the `baselines` on."""
    estimator = _estimator(algorithm.estimator, rubric, {} if baselines is None else baselines)
    scored = zip(groups, rubric.score_groups(groups), strict=True)
    return [_compared(group, scores, estimator, algorithm) for group, scores in scored]


def _estimator(name: str, rubric: Rubric, baselines: dict[Side, float]) -> GroupEstimator:
    built_in: dict[str, Estimator] = {"grpo": grpo, "dr_grpo": dr_grpo, "rloo": rloo, "reinforce": reinforce(baselines)}

    def estimate(group: Sequence[Trajectory], scores: Sequence[Score], side: Side) -> Sequence[Advantage]:
        rewards = [score.rewards[side] for score in scores]
        if name == "expected":
            return expected_advantages(group, rewards, side, rubric.win_weight)
        if name in built_in:
            # Traces take time to make, and none of these reads them.
            return built_in[name](rewards, [], side)
        traces = [stored(game) | score.to_json() for game, score in zip(group, scores, strict=True)]
        return OwnEstimator(name)(rewards, traces, side)

    return estimate


def _compared(
    group: Sequence[Trajectory], scores: Sequence[Score], estimator: GroupEstimator, algorithm: Algorithm
) -> list[ScoredGame]:
    # Each side has its own baseline.
    by_side = {side: estimator(group, scores, side) for side in scores[0].rewards}
    if algorithm.shuffle_rewards:
        by_side = {side: _shuffled(advantages, group[0].seed, side) for side, advantages in by_side.items()}
    games = []
    for place, bonuses in enumerate(bonuses_of(group, scores, algorithm.shuffle_rewards)):
        advantages: dict[Side, float | None] = {}
        for side in by_side:
            given = by_side[side][place]
            advantages[side] = None if isinstance(given, Mapping) else given
            if isinstance(given, Mapping):
                bonuses |= {turn: bonuses.get(turn, 0.0) + advantage for turn, advantage in given.items()}
        samples = []
        for side, advantage in advantages.items():
            # A collapsed policy plays a group's games alike. Only the KL term can then pull it back.
            if advantage is None and algorithm.kl_coefficient and scores[place].rewards[side] is not None:
                advantage = 0.0
            own = [sequence for sequence in group[place].sequences if sequence.side == side]
            samples += grpo_samples(own, advantage, bonuses)
        games.append(ScoredGame(group[place], scores[place], advantages, samples, bonuses))
    return games


def _shuffled(advantages: Sequence[Advantage], seed: int, side: Side) -> Sequence[Advantage]:
    whole_games = [advantage for advantage in advantages if not isinstance(advantage, Mapping)]
    if len(whole_games) < len(advantages):
        raise RunFailed("algorithm.shuffle_rewards needs one advantage for each game, and the estimator gave a dict.")
    return shuffled(whole_games, seed, side)


def demonstration(trajectory: Trajectory) -> ScoredGame:
    """A warm start's game. It is compared with no other, and all its replies are copied."""
    rewards = trajectory.outcome_rewards
    samples = supervised_samples(trajectory.sequences, Source.TEACHER)
    return ScoredGame(trajectory, Score(rewards), dict.fromkeys(rewards), samples)
