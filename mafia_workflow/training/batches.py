"""A step's batch: its groups, played and scored."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from mafia_workflow.algorithms.samples import Sample, label_samples
from mafia_workflow.rules import Side
from mafia_workflow.training.backbone import Backbone
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.scoring import ScoredGame, demonstration, score_group
from mafia_workflow.workflow.trajectory import Trajectory


@dataclass(frozen=True)
class Batch:
    games: list[ScoredGame]
    metrics: Metrics

    @property
    def samples(self) -> list[Sample]:
        sampled = [sample for game in self.games for sample in game.samples]
        return sampled + label_samples([each for game in self.games for each in game.trajectory.true_ballots])


# Waits for a batch that has begun. It takes the metrics of the step before, which hold the running baselines.
PendingBatch = Callable[[Metrics], Batch]


def begin_batch(plan: Plan, backbone: Backbone, step: int, stage: int, staleness: int) -> PendingBatch:
    began = time.monotonic()
    rollout = backbone.begin_rollout(plan.groups(step, stage))

    def finish(before: Metrics) -> Batch:
        baselines = {side: before[f"baseline/{side}"] for side in Side if f"baseline/{side}" in before}
        scored = [_score(plan, step, group, baselines) for group in rollout()]
        while refill := plan.groups(step, stage, _refill_numbers(plan, step, scored)):
            scored += [_score(plan, step, group, baselines) for group in backbone.begin_rollout(refill)()]
        games = [game for group in scored for game in group]
        metrics = {"stage": stage, "rollout_seconds": time.monotonic() - began, "staleness": staleness}
        return Batch(games, metrics | {f"baseline/{side}": value for side, value in baselines.items()})

    return finish


def _score(plan: Plan, step: int, group: list[Trajectory], baselines: dict[Side, float]) -> list[ScoredGame]:
    if plan.is_warm(step):
        return [demonstration(trajectory) for trajectory in group]
    return score_group(group, plan.rubric, plan.config.algorithm, baselines)


def _refill_numbers(plan: Plan, step: int, scored: list[list[ScoredGame]]) -> range:
    """While fewer than `batch_size` groups have something to teach, more are played, up to `refill_groups`."""
    algorithm = plan.config.algorithm
    teaching = sum(any(game.samples for game in group) for group in scored)
    missing = 0 if plan.is_warm(step) else algorithm.batch_size - teaching
    return range(len(scored), min(len(scored) + missing, algorithm.batch_size + algorithm.refill_groups))
