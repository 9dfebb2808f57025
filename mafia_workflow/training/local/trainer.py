"""The training loop of the local backbone."""

import time
from typing import TYPE_CHECKING

from mafia_workflow import ray_cluster
from mafia_workflow.models.checkpoint import Adapter, write_checkpoint
from mafia_workflow.training.advantage import credit_group
from mafia_workflow.training.journal import Journal, open_journal
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.run_folder import RunFolder

if TYPE_CHECKING:
    from mafia_workflow.training.local.pool import Pool


def train(plan: Plan, folder: RunFolder) -> Metrics:
    started, algorithm = time.monotonic(), plan.config.algorithm
    with ray_cluster.connect(ray_cluster.passed_on(*plan.config.hosted.key_variables)):
        # Ray reads its settings when it is first imported, and `connect` sets them.
        from mafia_workflow.training.local.pool import Pool

        pool = Pool(plan.seating)
        state = pool.start()
        with open_journal(folder, started) as journal:
            _evaluate(plan, 0, pool, state.adapter, journal)
            for step in range(1, algorithm.total_steps + 1):
                journal.doing("playing")
                began = time.monotonic()
                groups = pool.play(plan.groups(step), state.adapter)
                games = [game for group in groups for game in credit_group(group, algorithm.length_normalisation)]
                metrics = journal.games([rollout.trace for group in groups for rollout in group])
                journal.doing("learning")
                played = time.monotonic()
                state, learnt = pool.learn([sample for game in games for sample in game], state)
                metrics |= learnt | {
                    "rollout_seconds": played - began,
                    "learner_seconds": time.monotonic() - played,
                }
                if plan.is_due(step, algorithm.save_interval_steps):
                    write_checkpoint(folder.path, step, state.adapter, state.optimiser)
                if plan.is_due(step, algorithm.eval_interval_steps):
                    metrics |= _evaluate(plan, step, pool, state.adapter, journal)
                journal.step(step, metrics)
            return journal.finish()


def _evaluate(plan: Plan, step: int, pool: "Pool", adapter: Adapter, journal: Journal) -> Metrics:
    if not plan.eval_seeds:
        return {}
    journal.doing("held-out games")
    groups = pool.play([[match] for match in plan.held_out(step)], adapter)
    return journal.held_out(step, [rollout.trace for (rollout,) in groups])
