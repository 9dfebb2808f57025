"""Playing a step's games, and making its training samples of them."""

import time
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

from mafia_workflow.models.checkpoint import Adapter
from mafia_workflow.training.advantage import credit_group
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.samples import Rollout, Sample
from mafia_workflow.workflow.trace import Trace

if TYPE_CHECKING:
    from mafia_workflow.training.local.pool import Pool


class Batch(NamedTuple):
    traces: list[Trace]
    samples: list[Sample]
    figures: Metrics


def play_batch(plan: Plan, pool: "Pool", adapter: Adapter, step: int, stage: int, round: Hashable) -> Batch:
    """While fewer than `batch_size` groups have something to teach, more are played, up to `refill_groups`."""
    began, algorithm = time.monotonic(), plan.config.algorithm
    batch, groups, played, teaching = Batch([], [], {"stage": stage}), plan.groups(step, stage), 0, 0
    while groups:
        for group in pool.play(groups, adapter, round):
            samples = _samples(plan, step, group)
            batch.traces.extend(rollout.trace for rollout in group)
            batch.samples.extend(samples)
            played, teaching = played + 1, teaching + bool(samples)
        more = min(algorithm.batch_size - teaching, algorithm.batch_size + algorithm.refill_groups - played)
        is_short = more > 0 and step > plan.config.warm_steps
        groups = plan.groups(step, stage, range(played, played + more)) if is_short else []
    batch.figures["rollout_seconds"] = time.monotonic() - began
    return batch


def _samples(plan: Plan, step: int, group: list[Rollout]) -> list[Sample]:
    algorithm = plan.config.algorithm
    if step <= plan.config.warm_steps:
        return [sample for rollout in group for sample in rollout.samples if sample.targets]
    for rollout in group:
        plan.rubric.score(rollout.trace)
    games = credit_group(group, algorithm.length_normalisation, algorithm.shuffle_rewards)
    return [sample for game in games for sample in game]
