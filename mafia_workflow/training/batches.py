"""A step's batch: its groups, played and scored."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mafia_workflow.algorithms.groups import ScoredGame, demonstration, score_groups
from mafia_workflow.algorithms.samples import Sample, Source, step_samples, supervised_samples
from mafia_workflow.rules import Side
from mafia_workflow.training.backbone import Backbone
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.workflow.traces.trajectory import Trajectory

_A_FEW = 32


@dataclass(frozen=True)
class Batch:
    games: list[ScoredGame]
    metrics: Metrics
    # In a warm start from a file, no game is played.
    chats: Sequence[Sample] = ()

    def samples(self, length_normalisation: bool) -> list[Sample]:
        games = [
            [*game.samples, *supervised_samples(game.trajectory.true_ballots, Source.LABEL)] for game in self.games
        ]
        return step_samples([*games, self.chats], length_normalisation)

    def a_few_samples(self, games: int) -> list[Sample]:
        """Sampled ones, spread evenly over the first `games` games."""
        samples = step_samples([game.samples for game in self.games[:games]], length_normalisation=False)
        sampled = [sample for sample in samples if sample.source is Source.SAMPLED]
        return sampled[:: max(1, len(sampled) // _A_FEW)]


# Waits for a batch that has begun. It takes the metrics of the step before, which hold the running baselines.
PendingBatch = Callable[[Metrics], Batch]


def begin_batch(plan: Plan, backbone: Backbone, step: int, stage: int, staleness: int) -> PendingBatch:
    if plan.chats and plan.is_warm(step):
        chats = plan.chats.samples(step)
        return lambda _: Batch([], {"stage": stage, "rollout_seconds": 0.0, "staleness": 0}, chats)
    began = time.monotonic()
    rollout = backbone.begin_rollout(plan.groups(step, stage))

    def finish(before: Metrics) -> Batch:
        baselines = {side: before[f"baseline/{side}"] for side in Side if f"baseline/{side}" in before}
        scored = _score(plan, step, rollout(), baselines)
        while refill := plan.groups(step, stage, _refill_numbers(plan, step, scored)):
            scored += _score(plan, step, backbone.begin_rollout(refill)(), baselines)
        games = [game for group in scored for game in group]
        metrics = {"stage": stage, "rollout_seconds": time.monotonic() - began, "staleness": staleness}
        return Batch(games, metrics | {f"baseline/{side}": value for side, value in baselines.items()})

    return finish


def _score(
    plan: Plan, step: int, groups: list[list[Trajectory]], baselines: dict[Side, float]
) -> list[list[ScoredGame]]:
    if plan.is_warm(step):
        return [list(map(demonstration, group)) for group in groups]
    return score_groups(groups, plan.rubric, plan.config.algorithm, baselines)


def _refill_numbers(plan: Plan, step: int, scored: list[list[ScoredGame]]) -> range:
    """While fewer than `batch_size` groups have something to teach, more are played, up to `refill_groups`."""
    algorithm = plan.config.algorithm
    teaching = sum(any(game.teaches and game.samples for game in group) for group in scored)
    missing = 0 if plan.is_warm(step) else algorithm.batch_size - teaching
    return range(len(scored), min(len(scored) + missing, algorithm.batch_size + algorithm.refill_groups))
