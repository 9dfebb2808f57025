"""The local backbone on our own engine: Ray workers that each hold the model. The first also learns."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.backbones.local.states import StateKeeper
from mafia_workflow.training.backbone import RepeatStep, Rollout
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.workflow.arena import share_out
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.run_phase import HELD_OUT_PHASES
from mafia_workflow.workflow.traces.trajectory import Trajectory

if TYPE_CHECKING:
    from mafia_workflow.ray_workers import Workers

log = logging.getLogger(__name__)


class LocalBackbone(StateKeeper):
    scores_as_sampled = True

    def __init__(self, workers: "Workers", overlap: bool, checkpoint: Path | None) -> None:
        can_overlap = overlap and len(workers) > 1
        self.stale_gap: Callable[[Sequence[Sample]], float] | None = self._stale_gap if can_overlap else None
        if overlap and not can_overlap:
            log.warning("local.overlap has no effect: it needs vLLM, or two workers, and there is one.")
        untrained, device, dtype, is_deterministic = workers.call("start", [()] * len(workers))[0]
        log.info("%d worker(s) ready (%s, %s%s).", len(workers), device, dtype, ", deterministic" * is_deterministic)
        workers.call("check_adapters", [(untrained.adapter,)])
        self.dtype: str | None = dtype
        super().__init__(untrained, checkpoint)
        self._learner = workers.split_off_first() if can_overlap else workers
        self._players = workers
        self._is_bit_exact = is_deterministic and not can_overlap
        self._repeated_step: int | None = None
        self._deaths_before_step: int | None = None

    def begin_rollout(self, groups: Sequence[Sequence[Match]]) -> Rollout:
        context = groups[0][0].context
        is_held_out = context["phase"] in HELD_OUT_PHASES
        if not is_held_out and self._deaths_before_step is None:
            self._deaths_before_step = self._players.deaths
        round = (context["step"], "held out") if is_held_out else self._round(context["step"])
        return share_out(groups, self._players, Trajectory.of, self._players.shared(self.state.adapter), round)

    def update(self, step: int, samples: Sequence[Sample], hyperparameters: Hyperparameters) -> Metrics:
        ((state, metrics),) = self._learner.call("learn", [(samples, self.state, self._round(step), hyperparameters)])
        has_lost_a_worker = self._deaths_before_step not in (None, self._players.deaths)
        self._deaths_before_step = None
        # A new worker lacks what the step had cached so far, and would get other last bits.
        if self._is_bit_exact and has_lost_a_worker and self._repeated_step != step:
            self._repeated_step = step
            raise RepeatStep
        self.keep(step, state)
        return metrics

    def _stale_gap(self, samples: Sequence[Sample]) -> float:
        return self._learner.call("gap", [(self.state_before_the_last_update.adapter, samples)])[0]

    def _round(self, step: int) -> tuple[int, str]:
        return step, "repeated" if step == self._repeated_step else "training"
