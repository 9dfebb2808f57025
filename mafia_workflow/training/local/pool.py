"""The training workers as one pool. Import it only inside `ray_cluster.connect`."""

import logging
from collections.abc import Sequence
from typing import Any

import ray

from mafia_workflow.errors import Outage, RunFailed
from mafia_workflow.models.checkpoint import Adapter
from mafia_workflow.ray_workers import Workers
from mafia_workflow.training.local.worker import State, Worker
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import Seating
from mafia_workflow.training.samples import Rollout, Sample
from mafia_workflow.workflow.arena import share_out
from mafia_workflow.workflow.episode import Match

log = logging.getLogger(__name__)


class Pool:
    def __init__(self, seating: Seating) -> None:
        self._workers = Workers(Worker, [seating], seating.config.local.device, seating.config.local.workers)

    def start(self) -> State:
        (state, device), *_ = self._insist("start", [()] * len(self._workers))
        log.info("%d worker(s) ready (%s).", len(self._workers), device)
        return state

    def play(self, groups: Sequence[Sequence[Match]], adapter: Adapter) -> list[list[Rollout]]:
        return share_out(groups, self._workers, Rollout.of, ray.put(adapter))

    def learn(self, samples: Sequence[Sample], state: State) -> tuple[State, Metrics]:
        return self._insist("learn", [(samples, state)])[0]

    def _insist(self, method: str, arguments: Sequence[Sequence[Any]]) -> list[Any]:
        results = self._workers.call(method, arguments)
        for result in results:
            if isinstance(result, Outage):
                raise RunFailed(f"{result} Its replacement failed too.")
        return results
