"""The training loop of the local backbone."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from mafia_workflow import ray_cluster
from mafia_workflow.errors import RunFailed
from mafia_workflow.training.curriculum import Curriculum
from mafia_workflow.training.journal import Bookmark, Journal, open_journal
from mafia_workflow.training.local.batches import Batch, play_batch
from mafia_workflow.training.local.lesson import Lesson
from mafia_workflow.training.local.saving import Checkpoints, Snapshot
from mafia_workflow.training.metrics import Metrics, win_rate_of
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.run_folder import RunFolder
from mafia_workflow.training.signals import held_back, stoppable
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.trace import Trace

if TYPE_CHECKING:
    from mafia_workflow.training.local.pool import Pool


def train(plan: Plan, folder: RunFolder) -> Metrics:
    started, resumed = time.monotonic(), Checkpoints(plan, folder).newest()
    with ray_cluster.connect(ray_cluster.passed_on(*plan.config.hosted.key_variables)), stoppable():
        # Ray reads its settings when it is first imported, and `connect` sets them.
        from mafia_workflow.training.local.pool import Pool

        return train_on(Pool(plan.seating), plan, folder, started, resumed)


def train_on(pool: "Pool", plan: Plan, folder: RunFolder, started: float, resumed: Snapshot | None) -> Metrics:
    start = resumed or Snapshot(pool.first_state, Bookmark())
    with open_journal(folder, started, start.bookmark) as journal:
        loop, checkpoints = _Loop(plan, pool, journal, start), Checkpoints(plan, folder)
        if resumed:
            loop.curriculum.win_rates = {line["step"]: line["win_rate"] for line in folder.metrics()}
        try:
            loop.run(checkpoints)
        except BaseException as error:
            # Whatever stopped the run, the last whole step is still in hand.
            if step := loop.done.bookmark.step:
                with held_back(), suppress(OSError):
                    checkpoints.save(loop.done)
                    if isinstance(error, KeyboardInterrupt):
                        raise RunFailed(f"Stopped, with step {step} saved. The same command resumes.") from None
            raise
        return journal.summary()


class _Loop:
    def __init__(self, plan: Plan, pool: "Pool", journal: Journal, start: Snapshot) -> None:
        self.plan, self.pool, self.journal = plan, pool, journal
        self.done, self.state, self.curriculum = start, start.state, Curriculum(plan.config)
        # Under `local.overlap`, the next step's games, played while this step was learnt.
        self._ahead: Batch | None = None

    def run(self, checkpoints: Checkpoints) -> None:
        plan, algorithm, first = self.plan, self.plan.config.algorithm, self.done.bookmark.step + 1
        if first == 1:
            self.journal.doing("controls")
            for name, matches in plan.controls().items():
                self.journal.control(name, self._games(matches, 0))
            self._evaluate(0)
        for step in range(first, plan.config.last_step + 1):
            metrics = self._step(step)
            if plan.is_due(step, algorithm.eval_interval_steps):
                metrics |= self._evaluate(step)
            with held_back():
                self.done = Snapshot(self.state, self.journal.step(step, metrics))
                if plan.is_due(step, algorithm.save_interval_steps):
                    checkpoints.save(self.done)
        # A run that is resumed only to end where it stopped has had no held-out games there.
        if not self.journal.has_held_out(plan.config.last_step):
            self._evaluate(plan.config.last_step)

    def _step(self, step: int) -> Metrics:
        config, pool = self.plan.config, self.pool
        for attempt in range(2):
            deaths = pool.deaths
            batch, self._ahead = self._ahead or self._play(step, attempt, staleness=0), None
            self.journal.doing("learning")
            learnt = pool.begin_learning(batch.samples, self.state, (step, attempt), Lesson.of(config, step))
            # Nothing is in flight at a checkpoint, so a checkpoint is all that the rest of the run depends on.
            if config.local.overlap and not self.plan.is_due(step, config.algorithm.save_interval_steps):
                self._ahead = self._play(step + 1, attempt, staleness=1)
            state, figures = learnt()
            # A new worker lacks what the step had cached so far, and would get other last bits.
            if pool.deaths == deaths or config.local.overlap or not pool.is_deterministic:
                break
        # The moments of the warm start's loss would mislead GRPO's first updates.
        self.state = replace(state, optimiser=pool.first_state.optimiser) if step == config.warm_steps else state
        return self.journal.games(batch.traces) | batch.figures | figures

    def _play(self, step: int, attempt: int, staleness: int) -> Batch:
        self.journal.doing("playing")
        batch = play_batch(self.plan, self.pool, self.state.adapter, step, self.curriculum.stage(step), (step, attempt))
        batch.figures["staleness"], self.curriculum.win_rates[step] = staleness, win_rate_of(batch.traces)
        return batch

    def _evaluate(self, step: int) -> Metrics:
        if not self.plan.eval_seeds:
            return {}
        self.journal.doing("held-out games")
        return self.journal.held_out(step, self._games(self.plan.held_out(step), step))

    def _games(self, matches: list[Match], step: int) -> list[Trace]:
        groups = self.pool.play([[match] for match in matches], self.state.adapter, (step, "held out"))
        return [rollout.trace for (rollout,) in groups]
