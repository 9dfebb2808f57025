"""From our settings to a running local backbone, on the engine that `local.engine` picks."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mafia_workflow import ray_cluster
from mafia_workflow.engines.selection import uses_vllm
from mafia_workflow.training.backbone import Backbone
from mafia_workflow.training.plan import Plan


@contextmanager
def open_backbone(plan: Plan, checkpoint: Path | None) -> Iterator[Backbone]:
    opener = _on_vllm if uses_vllm(plan.config.local) else _on_transformers
    # Ray reads its settings when it is first imported, and `connect` sets them. So the imports below wait.
    with ray_cluster.connect(ray_cluster.passed_on(*plan.config.hosted.key_variables)):
        yield from opener(plan, checkpoint)


def _on_transformers(plan: Plan, checkpoint: Path | None) -> Iterator[Backbone]:
    from mafia_workflow.backbones.local.backbone import LocalBackbone
    from mafia_workflow.backbones.local.worker import Worker
    from mafia_workflow.ray_workers import Workers, placements

    local = plan.config.local
    shares = placements(ray_cluster.nodes(), local.device, local.workers)
    workers = Workers(Worker, [[plan.matchmaker]] * len(shares), shares)
    yield LocalBackbone(workers, local.overlap, checkpoint)


def _on_vllm(plan: Plan, checkpoint: Path | None) -> Iterator[Backbone]:
    from mafia_workflow.backbones.local.vllm_backbone import VllmBackbone
    from mafia_workflow.engines.vllm.pool import VllmPool

    with closing(VllmPool(plan.config.local)) as pool:
        yield VllmBackbone(plan, pool, checkpoint)
