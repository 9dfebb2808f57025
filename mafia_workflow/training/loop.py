"""The one training loop: roll out, score, compute advantages, update, evaluate, log and save."""

from collections.abc import Sequence
from contextlib import suppress

from mafia_workflow.errors import RunFailed
from mafia_workflow.training.backbone import Backbone, RepeatStep
from mafia_workflow.training.batches import PendingBatch, begin_batch
from mafia_workflow.training.checkpoints import Checkpoints
from mafia_workflow.training.curriculum import Curriculum
from mafia_workflow.training.logger import Logger
from mafia_workflow.training.metrics import Metrics, win_rate_of
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.schedules import hyperparameters_at
from mafia_workflow.training.signals import held_back
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.trajectory import Trajectory


class TrainingLoop:
    """It goes on from where the logger stands, so a resumed run needs nothing else."""

    def __init__(self, plan: Plan, backbone: Backbone, logger: Logger, checkpoints: Checkpoints) -> None:
        self._plan = plan
        self._backbone = backbone
        self._logger = logger
        self._checkpoints = checkpoints
        self._curriculum = Curriculum(plan.config, logger.win_rates())
        # Under `local.overlap`, the next step's games. They fill the tail of this step's, and its update.
        self._next_batch: PendingBatch | None = None

    def run(self) -> None:
        try:
            self._run_steps()
        except BaseException as error:
            if self._save_on_the_way_out() and isinstance(error, KeyboardInterrupt):
                step = self._logger.position.step
                raise RunFailed(f"Stopped, with step {step} saved. The same command resumes.") from None
            raise

    def _run_steps(self) -> None:
        plan = self._plan
        algorithm = plan.config.algorithm
        if self._logger.position.step == 0:
            self._logger.doing("controls")
            for name, matches in plan.controls().items():
                self._logger.control(name, self._play_each(matches))
            self._evaluate(0)
        for step in range(self._logger.position.step + 1, plan.config.last_step + 1):
            try:
                metrics = self._train(step)
            except RepeatStep:
                metrics = self._train(step)
            if plan.is_due(step, algorithm.eval_interval_steps):
                metrics |= self._evaluate(step)
            with held_back():
                self._logger.step(step, metrics)
                if plan.is_due(step, algorithm.save_interval_steps):
                    self._checkpoints.save(self._backbone, self._logger.position)
        # A run that is resumed only to end where it stopped has had no held-out games there.
        if not self._logger.has_held_out(plan.config.last_step):
            self._evaluate(plan.config.last_step)

    def _train(self, step: int) -> Metrics:
        config = self._plan.config
        self._logger.doing("playing")
        finish_batch = self._next_batch or self._begin_batch(step, staleness=0)
        overlaps = self._backbone.can_overlap and self._plan.overlaps(step)
        self._next_batch = self._begin_batch(step + 1, staleness=1) if overlaps else None
        batch = finish_batch(self._logger.last_metrics)
        self._logger.stop_if_mostly_void(batch.games)
        self._curriculum.win_rates[step] = win_rate_of(batch.games)

        self._logger.doing("learning")
        update_metrics = self._backbone.update(step, batch.samples, hyperparameters_at(config, step))
        if step == config.warm_steps:
            # The moments of the warm start's loss would mislead GRPO's first updates.
            self._backbone.reset_optimiser()

        return self._logger.training_games(batch.games) | batch.metrics | update_metrics

    def _begin_batch(self, step: int, staleness: int) -> PendingBatch:
        return begin_batch(self._plan, self._backbone, step, self._curriculum.stage(step), staleness)

    def _evaluate(self, step: int) -> Metrics:
        if not self._plan.eval_deals:
            return {}
        self._logger.doing("held-out games")
        return self._logger.held_out(step, self._play_each(self._plan.held_out(step)))

    def _play_each(self, matches: Sequence[Match]) -> list[Trajectory]:
        rollout = self._backbone.begin_rollout([[match] for match in matches])
        return [trajectory for (trajectory,) in rollout()]

    def _save_on_the_way_out(self) -> bool:
        """Whatever stopped the run, the backbone may still hold the last whole step."""
        position = self._logger.position
        if position.step and self._backbone.can_save(position.step):
            with held_back(), suppress(OSError, RunFailed):
                self._checkpoints.save(self._backbone, position)
        return self._checkpoints.has(position.step)
