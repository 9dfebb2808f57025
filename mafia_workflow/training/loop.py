"""The one training loop: roll out, score, compute advantages, update, evaluate, log and save."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from mafia_workflow.algorithms.sampler_gap import GapCheck
from mafia_workflow.config.ineffective import ineffective_weights
from mafia_workflow.errors import RunFailed
from mafia_workflow.rules import Ruling
from mafia_workflow.training.backbone import Backbone, RepeatStep
from mafia_workflow.training.batches import Batch, PendingBatch, begin_batch
from mafia_workflow.training.opponents.curriculum import Curriculum, StepResult
from mafia_workflow.training.opponents.matchmaker import is_the_policys
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.probing import probe_policy
from mafia_workflow.training.records.checkpoints import Checkpoints
from mafia_workflow.training.records.logger import Logger
from mafia_workflow.training.records.metrics import Metrics, win_rate_of
from mafia_workflow.training.schedules import hyperparameters_at
from mafia_workflow.training.signals import held_back
from mafia_workflow.user_code import names_code
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.traces.trace import Trace, stored
from mafia_workflow.workflow.traces.trajectory import DecisionRecord, Trajectory

log = logging.getLogger(__name__)

_FEWEST_TURNS_TO_JUDGE = 10


class TrainingLoop:
    """Runs the steps that are left. It goes on from where the logs stand, so a resumed run needs nothing else."""

    def __init__(self, plan: Plan, backbone: Backbone, logger: Logger, checkpoints: Checkpoints) -> None:
        self._plan = plan
        self._backbone = backbone
        self._logger = logger
        self._checkpoints = checkpoints
        lines = logger.metrics_so_far()
        results = {line["step"]: StepResult(line.get("stage", 0), line["win_rate"]) for line in lines}
        self._curriculum = Curriculum(plan.config, results)
        # They hold the running baselines of `reinforce`.
        self._last_metrics = lines[-1] if lines else {}
        self._gap_check = GapCheck(learner_is_float32=backbone.dtype == "float32")
        self._has_reference = False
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
            for name, matches in plan.controls().items():
                self._logger.doing(f"control {name}")
                self._logger.control(name, self._play_each(matches), plan.held_out_judges)
            if plan.probe_deals:
                self._logger.doing("probes")
                self._logger.first_probes(probe_policy(plan, 0, self._play_probe))
            self._evaluate(0)
        for step in range(self._logger.position.step + 1, plan.config.last_step + 1):
            try:
                metrics = self._train(step)
            except RepeatStep:
                metrics = self._train(step)
            if plan.is_due(step, algorithm.eval_interval_steps):
                metrics |= self._evaluate(step)
            self._last_metrics = metrics
            with held_back():
                self._logger.step(step, metrics)
                if plan.is_due(step, algorithm.save_interval_steps):
                    self._checkpoints.save(self._backbone, self._logger.position)
        # A run that is resumed only to end where it stopped has had no held-out games there.
        if not self._logger.has_held_out(plan.config.last_step):
            self._evaluate(plan.config.last_step)
        if plan.probe_deals and self._logger.has_first_probes:
            self._logger.doing("probes")
            self._logger.last_probes(probe_policy(plan, plan.config.last_step, self._play_probe))

    def _train(self, step: int) -> Metrics:
        config = self._plan.config
        self._logger.doing("playing")
        finish_batch = self._next_batch or self._begin_batch(step, staleness=0)
        overlaps = self._backbone.can_overlap and self._plan.overlaps(step)
        self._next_batch = self._begin_batch(step + 1, staleness=1) if overlaps else None
        batch = finish_batch(self._last_metrics)
        self._stop_if_unplayable([game.trajectory for game in batch.games])
        self._curriculum.results[step] = StepResult(batch.metrics["stage"], win_rate_of(batch.games))

        if step == config.warm_steps + 1 and any(map(names_code, config.reward.judges)):
            # Only in play does a user's judge show whether it scores games or turns.
            for key, reason in ineffective_weights(config, self._plan.rubric.game_judges):
                log.warning("%s has no effect %s.", key, reason)

        self._logger.doing("learning")
        update_metrics = self._update(step, batch)
        if step == config.warm_steps:
            # The moments of the warm start's loss would mislead GRPO's first updates.
            self._backbone.reset_optimiser()

        return self._logger.training_games(batch.games) | batch.metrics | update_metrics

    def _update(self, step: int, batch: Batch) -> Metrics:
        plan = self._plan
        is_warm = plan.is_warm(step)
        if plan.reference_step and not (is_warm or self._has_reference):
            self._backbone.set_reference(self._checkpoints.reference())
            self._has_reference = True
        samples = batch.samples(plan.config.algorithm.length_normalisation and not is_warm)
        metrics = self._backbone.update(step, samples, hyperparameters_at(plan.config, step))
        # Under `local.overlap`, older weights may have played, and the gap would also hold a whole update.
        is_on_policy = not batch.metrics["staleness"]
        if "logprob_gap_mean" in metrics and is_on_policy and self._backbone.scores_as_sampled:
            self._gap_check.check(metrics["logprob_gap_mean"])
        return metrics

    def _begin_batch(self, step: int, staleness: int) -> PendingBatch:
        return begin_batch(self._plan, self._backbone, step, self._curriculum.stage(step), staleness)

    def _evaluate(self, step: int) -> Metrics:
        if not self._plan.eval_deals:
            return {}
        self._logger.doing("held-out games")
        games = self._play_each(self._plan.held_out(step))
        self._stop_if_unplayable(games)
        return self._logger.held_out(step, games, self._plan.held_out_judges)

    def _play_probe(self, matches: Sequence[Match]) -> list[Trace]:
        return list(map(stored, self._play_each(matches)))

    def _stop_if_unplayable(self, games: Sequence[Trajectory]) -> None:
        if reason := _mostly_void(games) or _mostly_forfeited(games):
            self._logger.failed_games(games)
            raise RunFailed(reason)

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


def _mostly_void(games: Sequence[Trajectory]) -> str | None:
    outages = [game.outage for game in games if game.outage]
    if 2 * len(outages) <= len(games):
        return None
    return f"{len(outages)} of {len(games)} games were void, so the run stops. {outages[0]}"


def _mostly_forfeited(games: Sequence[Trajectory]) -> str | None:
    """Why to stop, if a frozen player forfeits most of its turns. The policy would learn to beat nobody."""
    turns: dict[str, list[DecisionRecord]] = defaultdict(list)
    for game in games:
        # The policy can still learn the format, and its mimic and its checkpoints follow it.
        frozen = {seat.name: seat.player for seat in game.seats if not is_the_policys(seat.player)}
        for turn in game.decisions:
            if turn.player in frozen and turn.ruling is not Ruling.WARNED:
                turns[frozen[turn.player]].append(turn)
    for player, own in turns.items():
        forfeits = [turn for turn in own if turn.ruling is Ruling.FORFEITED]
        if len(own) >= _FEWEST_TURNS_TO_JUDGE and 2 * len(forfeits) > len(own):
            return (
                f"The frozen player {player} forfeited {len(forfeits)} of {len(own)} turns, so a win over it means "
                f"nothing, and the run stops. Its last mistake was: {forfeits[-1].mistake} "
                "Raise auxiliary_model.max_reply_tokens, set auxiliary_model.thinking=false, or choose another player."
            )
    return None
