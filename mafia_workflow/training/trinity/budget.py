"""How a cluster's GPUs are shared between the policy's engines, the auxiliary's and the trainer."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

from mafia_workflow.errors import BadInput


@dataclass(frozen=True)
class Budget:
    nodes: int = 0
    per_node: int = 0
    policy: int = 0
    auxiliary: int = 0

    @property
    def total(self) -> int:
        return self.nodes * self.per_node

    @property
    def trainer(self) -> int:
        return self.total - self.policy - self.auxiliary

    def __str__(self) -> str:
        if not self.total:
            return "GPU budget: none. The Tinker service samples and trains."
        return (
            f"GPU budget: {self.nodes} node(s) x {self.per_node} = {self.total}. "
            f"Policy {self.policy}, auxiliary {self.auxiliary}, trainer {self.trainer}."
        )

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Budget":
        """From Trinity's settings, so that it counts what the `trinity:` block changed."""
        if settings["model"].get("tinker", {}).get("enable"):
            return cls()
        explorer, cluster = settings["explorer"], settings["cluster"]
        engines = [explorer["rollout_model"], *explorer["auxiliary_models"]]
        sizes = [prod(e.get(f"{kind}_parallel_size", 1) for kind in ("tensor", "data", "pipeline")) for e in engines]
        policy, *auxiliary = (size * engine.get("engine_num", 1) for size, engine in zip(sizes, engines, strict=True))
        budget = cls(cluster["node_num"], cluster["gpu_per_node"], policy, sum(auxiliary))
        if problem := budget._problem(sizes, settings["trainer"]["ulysses_sequence_parallel_size"]):
            raise BadInput(f"cluster: the GPUs do not add up: {problem} {budget}")
        return budget

    def _problem(self, engine_sizes: list[int], sequence_shards: int) -> str | None:
        if self.total < 2:
            return "Trinity needs at least two. For one GPU, use the local backbone and configs/gpu.yaml."
        if self.trainer < 1:
            return "none is left for the trainer. Use fewer engines."
        if any(size > self.per_node and size % self.per_node for size in (self.trainer, *engine_sizes)):
            return "the trainer, and each engine, must fit in one node or fill whole nodes."
        if sequence_shards < 1 or self.trainer % sequence_shards:
            return f"the trainer's GPUs must divide by ulysses_sequence_parallel_size ({sequence_shards})."
        return None
