"""How a cluster's GPUs are shared between the policy's engines, the auxiliary's and the trainer."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, prod
from typing import Any

from mafia_workflow.errors import BadInput

# What verl asks Ray for. Trinity asks for one more with each engine.
CPUS_PER_TRAINER_GPU = 3


@dataclass(frozen=True)
class Budget:
    nodes: int = 0
    per_node: int = 0
    policy: int = 0
    auxiliary: int = 0
    # An engine counts once for each node that it spans.
    engines: int = 0

    @property
    def total(self) -> int:
        return self.nodes * self.per_node

    @property
    def trainer(self) -> int:
        """On one GPU, it shares that with the engine."""
        return 1 if self.total == 1 else self.total - self.policy - self.auxiliary

    @property
    def cpus(self) -> int:
        return CPUS_PER_TRAINER_GPU * self.trainer + self.engines

    def __str__(self) -> str:
        if not self.total:
            return "GPU budget: none. The Tinker service samples and trains."
        if self.total == 1:
            return "GPU budget: one, which the policy's engine and the trainer share."
        return (
            f"GPU budget: {self.nodes} node(s) x {self.per_node} = {self.total}. "
            f"Policy {self.policy}, auxiliary {self.auxiliary}, trainer {self.trainer}."
        )

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Budget":
        """From Trinity's settings, so that it counts what the `trinity:` block changed."""
        if settings["model"].get("tinker", {}).get("enable"):
            return cls()
        explorer = settings["explorer"]
        per_node = settings["cluster"]["gpu_per_node"]
        models = [explorer["rollout_model"], *explorer["auxiliary_models"]]
        sizes = [prod(m.get(f"{kind}_parallel_size", 1) for kind in ("tensor", "data", "pipeline")) for m in models]
        counts = [model.get("engine_num", 1) for model in models]
        policy, *auxiliary = (size * count for size, count in zip(sizes, counts, strict=True))
        engines = sum(ceil(size / per_node) * count for size, count in zip(sizes, counts, strict=True))
        budget = cls(settings["cluster"]["node_num"], per_node, policy, sum(auxiliary), engines)
        if problem := budget._problem(sizes, settings["trainer"]["ulysses_sequence_parallel_size"]):
            raise BadInput(f"cluster: the GPUs do not add up: {problem} {budget}")
        return budget

    def _problem(self, engine_sizes: list[int], sequence_shards: int) -> str | None:
        if self.total == 1 and self.policy + self.auxiliary > 1:
            return "one GPU holds one engine."
        if self.trainer < 1:
            return "none is left for the trainer. Use fewer engines."
        if any(size > self.per_node and size % self.per_node for size in (self.trainer, *engine_sizes)):
            return "the trainer, and each engine, must fit in one node or fill whole nodes."
        if sequence_shards < 1 or self.trainer % sequence_shards:
            return f"the trainer's GPUs must divide by ulysses_sequence_parallel_size ({sequence_shards})."
        return None
