"""The training workers as one pool. Import it only inside `ray_cluster.connect`."""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import ray

from mafia_workflow.errors import BadInput, Outage, RunFailed
from mafia_workflow.models.checkpoint import Adapter
from mafia_workflow.ray_workers import Workers
from mafia_workflow.training.local.lesson import Lesson
from mafia_workflow.training.local.worker import State, Worker
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.samples import Rollout, Sample
from mafia_workflow.training.seating import Seating
from mafia_workflow.workflow.arena import share_out
from mafia_workflow.workflow.episode import Match

log = logging.getLogger(__name__)


class Pool:
    """The first worker learns. It also plays, unless `local.overlap` keeps it for learning alone."""

    def __init__(self, seating: Seating) -> None:
        local = seating.config.local
        self._players = self._learner = Workers(Worker, [seating], local.device, local.workers)
        if local.overlap and len(self._players) < 2:
            raise BadInput(
                "local.overlap needs at least two workers, and there is one. Set local.workers, or add GPUs."
            )
        (self.first_state, device, self.is_deterministic), *_ = _insist(
            self._players.begin("start", [()] * len(self._players))()
        )
        log.info("%d worker(s) ready (%s%s).", len(self._players), device, ", deterministic" * self.is_deterministic)
        if local.overlap:
            self._learner = self._players.split_off_first()

    @property
    def deaths(self) -> int:
        return self._players.deaths

    def play(self, groups: Sequence[Sequence[Match]], adapter: Adapter, round: Hashable) -> list[list[Rollout]]:
        return share_out(groups, self._players, Rollout.of, ray.put(adapter), round)

    def begin_learning(
        self, samples: Sequence[Sample], state: State, round: Hashable, lesson: Lesson
    ) -> Callable[[], tuple[State, Metrics]]:
        results = self._learner.begin("learn", [(samples, state, round, lesson)])
        return lambda: _insist(results())[0]


def _insist(results: list[Any]) -> list[Any]:
    for result in results:
        if isinstance(result, Outage):
            raise RunFailed(f"{result} Its replacement failed too.")
    return results
