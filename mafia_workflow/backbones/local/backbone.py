"""The local backbone: Ray workers that each hold the model. The first also learns."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mafia_workflow import ray_cluster
from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.backbones.local.worker import State, Worker
from mafia_workflow.checkpoint_format import OPTIMISER, read_adapter, write_adapter
from mafia_workflow.errors import BadInput, Outage, RunFailed
from mafia_workflow.training.backbone import RepeatStep
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.arena import share_out
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.trajectory import Trajectory

if TYPE_CHECKING:
    from mafia_workflow.ray_workers import Workers

log = logging.getLogger(__name__)


@contextmanager
def open_backbone(plan: Plan, checkpoint: Path | None) -> Iterator["LocalBackbone"]:
    local = plan.config.local
    with ray_cluster.connect(ray_cluster.passed_on(*plan.config.hosted.key_variables)):
        # Ray reads its settings when it is first imported, and `connect` sets them.
        from mafia_workflow.ray_workers import Workers, placements

        shares = placements(ray_cluster.nodes(), local.device, local.workers)
        workers = Workers(Worker, [[plan.matchmaker]] * len(shares), shares)
        yield LocalBackbone(workers, local.overlap, checkpoint)


class LocalBackbone:
    """The weights live here, and travel with each call. So a fresh worker can take over any call."""

    def __init__(self, workers: "Workers", overlap: bool, checkpoint: Path | None) -> None:
        if overlap and len(workers) < 2:
            raise BadInput(
                "local.overlap needs at least two workers, and there is one. Set local.workers, or add GPUs."
            )
        first_state, device, is_deterministic = _unless_dead(workers.begin("start", [()] * len(workers))())[0]
        log.info("%d worker(s) ready (%s%s).", len(workers), device, ", deterministic" * is_deterministic)
        self._learner = workers.split_off_first() if overlap else workers
        self._players = workers
        self._fresh_optimiser = first_state.optimiser
        # The states at the end of the last two steps. The newer may be of a step that is not yet logged.
        self._states = {0: _load(checkpoint) if checkpoint else first_state}
        self._is_bit_exact = is_deterministic and not overlap
        self._repeated_step: int | None = None
        self._deaths_before_step: int | None = None

    def rollout(self, groups: Sequence[Sequence[Match]]) -> list[list[Trajectory]]:
        context = groups[0][0].context
        is_held_out = context["phase"] == "eval"
        if not is_held_out and self._deaths_before_step is None:
            self._deaths_before_step = self._players.deaths
        round = (context["step"], "held out") if is_held_out else self._round(context["step"])
        return share_out(groups, self._players, Trajectory.of, self._players.shared(self._state.adapter), round)

    def begin_update(
        self, step: int, samples: Sequence[Sample], hyperparameters: Hyperparameters
    ) -> Callable[[], Metrics]:
        results = self._learner.begin("learn", [(samples, self._state, self._round(step), hyperparameters)])

        def finish() -> Metrics:
            ((state, metrics),) = _unless_dead(results())
            has_lost_a_worker = self._players.deaths != self._deaths_before_step
            self._deaths_before_step = None
            # A new worker lacks what the step had cached so far, and would get other last bits.
            if self._is_bit_exact and has_lost_a_worker and self._repeated_step != step:
                self._repeated_step = step
                raise RepeatStep
            self._states = {step - 1: self._state, step: state}
            return metrics

        return finish

    def reset_optimiser(self) -> None:
        self._states[max(self._states)] = replace(self._state, optimiser=self._fresh_optimiser)

    def can_save(self, step: int) -> bool:
        return step in self._states

    def save(self, step: int, folder: Path) -> None:
        write_adapter(folder, self._states[step].adapter)
        (folder / OPTIMISER).write_bytes(self._states[step].optimiser)

    @property
    def _state(self) -> State:
        return self._states[max(self._states)]

    def _round(self, step: int) -> tuple[int, str]:
        return step, "repeated" if step == self._repeated_step else "training"


def _load(checkpoint: Path) -> State:
    adapter = read_adapter(checkpoint)
    assert adapter, "The local backbone saves only adapters."
    return State(adapter, (checkpoint / OPTIMISER).read_bytes())


def _unless_dead(results: list[Any]) -> list[Any]:
    for result in results:
        if isinstance(result, Outage):
            raise RunFailed(f"{result} Its replacement failed too.")
    return results
