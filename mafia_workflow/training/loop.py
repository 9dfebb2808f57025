"""The one training loop: roll out, score, compute advantages, update, evaluate, log and save."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from mafia_workflow.algorithms.sampler_gap import GapCheck
from mafia_workflow.config.ineffective import ineffective_weights
from mafia_workflow.errors import RunFailed
from mafia_workflow.evaluation.probed_player import probe_row
from mafia_workflow.evaluation.report import HELD_OUT_MEASURES, Row
from mafia_workflow.evaluation.run_report import curves
from mafia_workflow.rules import Ruling
from mafia_workflow.training.backbone import Backbone, RepeatStep
from mafia_workflow.training.batches import Batch, PendingBatch, begin_batch
from mafia_workflow.training.curriculum import Curriculum, StepResult
from mafia_workflow.training.plan import Plan, Series
from mafia_workflow.training.records.checkpoints import Checkpoints
from mafia_workflow.training.records.logger import Logger
from mafia_workflow.training.records.metrics import Metrics, held_out_metrics, step_metrics
from mafia_workflow.training.schedules import hyperparameters_at
from mafia_workflow.training.signals import held_back
from mafia_workflow.user_code import names_code
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.player_names import AUXILIARY
from mafia_workflow.workflow.traces.trace import stored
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
        results = {line["step"]: StepResult.of(line) for line in lines}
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
            if not plan.keeps_step_zero:
                self._probe(0)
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
        self._evaluate(plan.config.last_step)
        if plan.keeps_step_zero:
            self._probe(0)
        self._probe(plan.config.last_step)

    def _train(self, step: int) -> Metrics:
        config = self._plan.config
        self._logger.doing("playing")
        finish_batch = self._next_batch or self._begin_batch(step, staleness=0)
        overlaps = self._backbone.stale_gap and self._plan.overlaps(step)
        self._next_batch = self._begin_batch(step + 1, staleness=1) if overlaps else None
        batch = finish_batch(self._last_metrics)
        self._stop_if_unplayable([game.trajectory for game in batch.games])
        metrics = step_metrics(batch.games, config.trainable_sides) | batch.metrics
        self._curriculum.results[step] = StepResult.of(metrics)

        if step == config.warm_steps + 1 and any(map(names_code, config.reward.judges)):
            # Only in play does a user's judge show whether it scores games or turns.
            for key, reason in ineffective_weights(config, self._plan.rubric.game_judges):
                log.warning("%s has no effect %s.", key, reason)

        self._logger.doing("learning")
        update_metrics = self._update(step, batch)
        if step == config.warm_steps:
            # The moments of the warm start's loss would mislead GRPO's first updates.
            self._backbone.reset_optimiser()

        self._logger.training_games(batch.games)
        return metrics | update_metrics

    def _update(self, step: int, batch: Batch) -> Metrics:
        plan = self._plan
        is_warm = plan.is_warm(step)
        if plan.reference_step and not (is_warm or self._has_reference):
            self._backbone.set_reference(self._checkpoints.reference())
            self._has_reference = True
        samples = batch.samples(plan.config.algorithm.length_normalisation and not is_warm)
        metrics = self._check_stale_games(batch) if batch.metrics["staleness"] else {}
        metrics |= self._backbone.update(step, samples, hyperparameters_at(plan.config, step))
        if "logprob_gap_mean" in metrics and not batch.metrics["staleness"] and self._backbone.scores_as_sampled:
            metrics["sampler_gap"] = metrics["logprob_gap_mean"]
            self._gap_check.check(metrics["sampler_gap"])
        return metrics

    def _check_stale_games(self, batch: Batch) -> Metrics:
        """The update's own gap would hold a whole update too. So some samples are scored by the weights that played."""
        algorithm = self._plan.config.algorithm
        # Any later groups are refills, which newer weights played.
        samples = batch.a_few_samples(algorithm.batch_size * algorithm.group_size)
        if not (samples and self._backbone.stale_gap):
            return {}
        gap = self._backbone.stale_gap(samples)
        self._gap_check.check(gap)
        return {"sampler_gap": gap}

    def _begin_batch(self, step: int, staleness: int) -> PendingBatch:
        return begin_batch(self._plan, self._backbone, step, self._curriculum.stage(step), staleness)

    def _evaluate(self, step: int) -> Metrics:
        """Play the held-out games that the report lacks. The controls wait until the first update is behind."""
        judges = self._plan.held_out_judges
        for series in self._missing(self._plan.controls()) if step else ():
            self._logger.doing(f"control {series[0].lineup.name}")
            traces = list(map(stored, self._play_each(series)))
            self._logger.add_row(Row.of(series[0].lineup, traces, 0, HELD_OUT_MEASURES, judges))
        missing = self._missing(self._plan.held_out(step))
        if not missing:
            return {}
        self._logger.doing("held-out games")
        games = self._play_each([match for series in missing for match in series])
        self._stop_if_unplayable(games)
        waiting = map(stored, games)
        for series in missing:
            lineup, traces = series[0].lineup, list(islice(waiting, len(series)))
            row = Row.of(lineup, traces, step, HELD_OUT_MEASURES, judges if lineup.name == AUXILIARY else None)
            self._logger.add_held_out(row, traces)
        metrics = held_out_metrics([row for curve in curves(self._logger.rows).values() for row in curve[-1:]])
        self._logger.evaluated(step, metrics)
        return metrics

    def _probe(self, step: int) -> None:
        for series in self._missing(self._plan.probes(step)):
            self._logger.doing("probes")
            traces = list(map(stored, self._play_each(series)))
            self._logger.add_probe(probe_row(series[0].lineup, traces, step), traces if step else [])

    def _missing(self, all_series: Sequence[Series]) -> list[Series]:
        """Those that have no row yet on the same deals, or only one that an outage spoilt."""
        played = {row.key: set(row.games) for row in self._logger.rows if 2 * len(row.finished) >= len(row.games)}

        def is_played(series: Series) -> bool:
            lineup, step = series[0].lineup, series[0].context["step"]
            deals = {(match.seed, match.context.get("table", "")) for match in series}
            return played.get((lineup.purpose, lineup.name, lineup.side, step)) == deals

        return [series for series in all_series if not is_played(series)]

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
        frozen = {seat.name: seat.player for seat in game.seats if not seat.is_policy}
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
