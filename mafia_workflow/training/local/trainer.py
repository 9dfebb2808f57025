"""The training loop of the local backbone."""

import time
from typing import TYPE_CHECKING, NamedTuple

from mafia_workflow import ray_cluster
from mafia_workflow.models.checkpoint import write_checkpoint
from mafia_workflow.training.advantage import credit_group
from mafia_workflow.training.journal import Journal, open_journal
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.run_folder import RunFolder
from mafia_workflow.training.samples import Sample
from mafia_workflow.workflow.trace import Trace

if TYPE_CHECKING:
    from mafia_workflow.training.local.pool import Pool


def train(plan: Plan, folder: RunFolder) -> Metrics:
    started = time.monotonic()
    with ray_cluster.connect(ray_cluster.passed_on(*plan.config.hosted.key_variables)):
        # Ray reads its settings when it is first imported, and `connect` sets them.
        from mafia_workflow.training.local.pool import Pool

        pool = Pool(plan.seating)
        with open_journal(folder, started) as journal:
            _Loop(plan, folder, pool, journal).run()
            return journal.finish()


class _Batch(NamedTuple):
    traces: list[Trace]
    samples: list[Sample]
    figures: Metrics


class _Loop:
    def __init__(self, plan: Plan, folder: RunFolder, pool: "Pool", journal: Journal) -> None:
        self.plan, self.folder, self.pool, self.journal = plan, folder, pool, journal
        self.state = pool.first_state
        # Under `local.overlap`, the next step's games, played while this step was learnt.
        self._ahead: _Batch | None = None

    def run(self) -> None:
        plan, algorithm = self.plan, self.plan.config.algorithm
        self._evaluate(0)
        for step in range(1, algorithm.total_steps + 1):
            metrics = self._step(step)
            if plan.is_due(step, algorithm.save_interval_steps):
                write_checkpoint(self.folder.path, step, self.state.adapter, self.state.optimiser)
            if plan.is_due(step, algorithm.eval_interval_steps):
                metrics |= self._evaluate(step)
            self.journal.step(step, metrics)

    def _step(self, step: int) -> Metrics:
        config, pool = self.plan.config, self.pool
        for attempt in range(2):
            deaths = pool.deaths
            batch, self._ahead = self._ahead or self._play(step, attempt, staleness=0), None
            self.journal.doing("learning")
            learnt = pool.begin_learning(batch.samples, self.state, (step, attempt))
            # Nothing is in flight at a checkpoint, so a checkpoint is all that the rest of the run depends on.
            if config.local.overlap and not self.plan.is_due(step, config.algorithm.save_interval_steps):
                self._ahead = self._play(step + 1, attempt, staleness=1)
            state, figures = learnt()
            # A new worker lacks what the step had cached so far, and would get other last bits.
            if pool.deaths == deaths or config.local.overlap or not pool.is_deterministic:
                break
        self.state = state
        return self.journal.games(batch.traces) | batch.figures | figures

    def _play(self, step: int, attempt: int, staleness: int) -> _Batch:
        self.journal.doing("playing")
        began, algorithm = time.monotonic(), self.plan.config.algorithm
        groups = self.pool.play(self.plan.groups(step), self.state.adapter, (step, attempt))
        games = [game for group in groups for game in credit_group(group, algorithm.length_normalisation)]
        return _Batch(
            [rollout.trace for group in groups for rollout in group],
            [sample for game in games for sample in game],
            {"staleness": staleness, "rollout_seconds": time.monotonic() - began},
        )

    def _evaluate(self, step: int) -> Metrics:
        if not self.plan.eval_seeds:
            return {}
        self.journal.doing("held-out games")
        groups = self.pool.play([[match] for match in self.plan.held_out(step)], self.state.adapter, (step, "held out"))
        return self.journal.held_out(step, [rollout.trace for (rollout,) in groups])
