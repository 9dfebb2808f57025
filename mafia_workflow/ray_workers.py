"""A set of Ray actors that can each be replaced. Import it only inside `ray_cluster.connect`."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mafia_workflow.errors import BadInput, Outage, RunFailed
from mafia_workflow.garbage import model_environment
from mafia_workflow.ray_cluster import nodes

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 120
_LOOK_SECONDS = 10


class Workers:
    """The actors must hold no state that a fresh one would lack."""

    def __init__(self, kind: type, arguments: Sequence[Sequence[Any]], shares: Sequence[dict[str, Any]]) -> None:
        """One actor of this class for each share of the cluster's resources, each with its own arguments."""
        self._kind = kind
        self._recipes = list(zip(arguments, shares, strict=True))
        self._nodes = len(nodes())
        self.deaths = 0
        self._actors = [self._actor(*recipe) for recipe in self._recipes]
        self._await_room(self._actors)

    def __len__(self) -> int:
        return len(self._actors)

    def split_off_first(self) -> "Workers":
        first = copy(self)
        first._actors = [self._actors.pop(0)]
        first._recipes = [self._recipes.pop(0)]
        return first

    def shared(self, value: Any) -> Any:
        """An argument for several calls, which is sent to each node once."""
        return ray.put(value)

    def begin(self, method: str, arguments: Sequence[Sequence[Any]]) -> Callable[[], list[Any]]:
        """One call on each of the first workers, all at once. Returns a function that waits for the results.

        Where a worker dies twice, its result is an Outage.
        """
        actors = self._actors[: len(arguments)]
        calls = [getattr(actor, method).remote(*given) for actor, given in zip(actors, arguments, strict=True)]

        def results() -> list[Any]:
            return [self._result(at, actors[at], call, method, arguments[at]) for at, call in enumerate(calls)]

        return results

    def call(self, method: str, arguments: Sequence[Sequence[Any]]) -> list[Any]:
        """The same, for work that the run cannot do without."""
        results = self.begin(method, arguments)()
        for result in results:
            if isinstance(result, Outage):
                raise RunFailed(f"{result} Its replacement failed too.")
        return results

    def _result(self, place: int, actor: Any, call: Any, method: str, arguments: Sequence[Any]) -> Any:
        result = _fetch(call)
        if not isinstance(result, Outage):
            return result
        # An earlier call may have found it dead already.
        if actor is self._actors[place]:
            self._replace(place)
        return _fetch(getattr(self._actors[place], method).remote(*arguments))

    def _replace(self, place: int) -> None:
        log.warning("Worker %d died. A new one takes over its work.", place)
        self.deaths += 1
        ray.kill(self._actors[place])
        self._actors[place] = self._actor(*self._recipes[place])
        survivors = [actor for at, actor in enumerate(self._actors) if at != place]
        if not self._await_room([self._actors[place]], give_up=lambda: bool(survivors) and self._has_shrunk()):
            log.warning("The cluster has lost a node, so another worker does that work as well as its own.")
            ray.kill(self._actors[place])
            self._actors[place] = survivors[0]

    def _actor(self, arguments: Sequence[Any], share: dict[str, Any]) -> Any:
        # Ray would otherwise give a worker that holds a GPU and no cores a single thread.
        cores = str(int(share["num_cpus"]) or 4)
        variables = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or cores, **model_environment()}
        return ray.remote(self._kind).options(**share, runtime_env={"env_vars": variables}).remote(*arguments)

    def _has_shrunk(self) -> bool:
        return len(nodes()) < self._nodes

    def _await_room(self, actors: Sequence[Any], give_up: Callable[[], bool] = lambda: False) -> bool:
        """Ray queues an actor that does not fit, for ever and in silence."""
        calls = [actor.__ray_ready__.remote() for actor in actors]
        for _ in range(_PATIENCE_SECONDS // _LOOK_SECONDS):
            if not ray.wait(calls, num_returns=len(calls), timeout=_LOOK_SECONDS)[1]:
                return True
            if give_up():
                return False
        raise RunFailed(
            f"The Ray cluster found no room for our workers in {_PATIENCE_SECONDS} seconds. "
            "`ray status` shows what is using it."
        )


def placements(nodes: Sequence[Mapping[str, float]], device: str, workers: int | None) -> list[dict[str, float]]:
    """The resources of each worker: one worker per GPU, or with no GPU, one per node with all its cores."""
    gpus = int(sum(node.get("GPU", 0) for node in nodes)) if device in ("auto", "cuda") else 0
    if gpus:
        count = workers or gpus
        return [{"num_gpus": 1 / -(-count // gpus), "num_cpus": 0}] * count
    cores = sorted((int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1), reverse=True)
    count = workers or len(cores)
    if not cores or count > sum(cores):
        raise BadInput(f"local.workers needs {count or 1} cores, and the Ray cluster has {sum(cores)}.")
    shares = [0] * len(cores)
    for _ in range(count):
        shares[max(range(len(cores)), key=lambda at: (not shares[at], cores[at] / (shares[at] + 1)))] += 1
    return [{"num_cpus": total // share} for total, share in zip(cores, shares, strict=True) for _ in range(share)]


def on_this_node(device: str | None) -> dict[str, Any]:
    """For an actor that must reach our loopback. With a device, it gets the resources to run a model there."""
    node = ray.get_runtime_context().get_node_id()
    resources = [each["Resources"] for each in ray.nodes() if each["NodeID"] == node]
    share = placements(resources, device, workers=1)[0] if device else {"num_cpus": 0}
    return {**share, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}


def _fetch(call: Any) -> Any:
    """Our own errors are raised as themselves."""
    try:
        return ray.get(call)
    except ray.exceptions.RayActorError:
        return Outage("A Ray worker died. It may lack memory, or mafia-workflow may not be installed on its node.")
    except (ray.exceptions.OutOfMemoryError, ray.exceptions.ObjectLostError):
        return Outage("A Ray worker ran out of memory. Lower local.pass_tokens or local.cache_mb.")
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, BadInput | RunFailed):
            raise error.cause from None
        raise
