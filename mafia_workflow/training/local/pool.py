"""The workers as Ray actors: sharing out games, and replacing a worker that dies."""

import logging
from collections.abc import Sequence
from typing import Any

import ray

from mafia_workflow.errors import Outage, RunFailed
from mafia_workflow.models.checkpoint import Adapter
from mafia_workflow.ray_cluster import fetch, placements
from mafia_workflow.training.local.worker import State, Worker
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.plan import Seating
from mafia_workflow.training.samples import Rollout, Sample
from mafia_workflow.workflow.episode import Episode, Match

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 120


class Pool:
    def __init__(self, seating: Seating) -> None:
        self._seating = seating
        self._shares = placements(seating.config.local.device, seating.config.local.workers)
        self.actors = [self._actor(share) for share in self._shares]

    def start(self) -> State:
        self._await_room(self.actors)
        calls = [actor.start.remote() for actor in self.actors]
        started = [self._insist(place, call, "start") for place, call in enumerate(calls)]
        log.info("%d worker(s) ready (%s).", len(started), started[0][1])
        return started[0][0]

    def play(self, groups: Sequence[Sequence[Match]], adapter: Adapter) -> list[list[Rollout]]:
        """A group stays on one worker, because its games share their prefixes."""
        count, weights = min(len(self.actors), len(groups)), ray.put(adapter)
        shares = [[match for group in groups[place::count] for match in group] for place in range(count)]
        calls = [self.actors[place].play.remote(share, weights) for place, share in enumerate(shares)]
        results = []
        for place, (call, share) in enumerate(zip(calls, shares, strict=True)):
            try:
                results.append(iter(self._retried(place, call, "play", share, weights)))
            except Outage as outage:
                results.append(iter([Rollout.of(Episode.void(match, str(outage))) for match in share]))
        return [[next(results[number % count]) for _ in group] for number, group in enumerate(groups)]

    def learn(self, samples: Sequence[Sample], state: State) -> tuple[State, Metrics]:
        return self._insist(0, self.actors[0].learn.remote(samples, state), "learn", samples, state)

    def _actor(self, share: dict[str, float]) -> Any:
        # Ray would otherwise give a worker that holds a GPU and no cores a single thread.
        threads = {"env_vars": {"OMP_NUM_THREADS": str(int(share["num_cpus"]) or 4)}}
        return ray.remote(Worker).options(**share, runtime_env=threads).remote(self._seating)

    def _await_room(self, actors: Sequence[Any]) -> None:
        """Ray queues an actor that does not fit, for ever and in silence."""
        calls = [actor.__ray_ready__.remote() for actor in actors]
        if ray.wait(calls, num_returns=len(calls), timeout=_PATIENCE_SECONDS)[1]:
            raise RunFailed(
                f"The Ray cluster found no room for our workers in {_PATIENCE_SECONDS} seconds. "
                "`ray status` shows what is using it."
            )

    def _retried(self, place: int, call: Any, method: str, *arguments: Any) -> Any:
        try:
            return fetch(call)
        except Outage:
            log.warning("Worker %d died. A new one takes over its work.", place)
            ray.kill(self.actors[place])
            self.actors[place] = self._actor(self._shares[place])
            self._await_room([self.actors[place]])
            return fetch(getattr(self.actors[place], method).remote(*arguments))

    def _insist(self, place: int, call: Any, method: str, *arguments: Any) -> Any:
        try:
            return self._retried(place, call, method, *arguments)
        except Outage as outage:
            raise RunFailed(
                f"{outage} So did its replacement. Is mafia-workflow installed on every node? "
                "If it is, lower local.pass_tokens or local.cache_mb."
            ) from None
