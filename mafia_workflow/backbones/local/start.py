"""From our settings to a running local backbone, on the engine that `local.engine` picks."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from mafia_workflow import ray_cluster
from mafia_workflow.checkpoint_format import read_progress
from mafia_workflow.config.schema import Local
from mafia_workflow.engines.selection import uses_vllm
from mafia_workflow.training.backbone import Backbone
from mafia_workflow.training.plan import Plan

log = logging.getLogger(__name__)


@contextmanager
def open_backbone(plan: Plan, checkpoint: Path | None) -> Iterator[Backbone]:
    from mafia_workflow.engines.pretrained import keeping_merges

    plan = _with_local(plan, keeping_merges(plan.config.local, [plan.players.policy.model]))
    opener = _on_vllm if uses_vllm(plan.config.local) else _on_transformers
    # Ray reads its settings when it is first imported, and `connect` sets them. So the imports below wait.
    with ray_cluster.connect(ray_cluster.passed_on(*plan.config.hosted.key_variables)):
        has_gpu = any(node.get("GPU") for node in ray_cluster.nodes())
        is_on_cpu = plan.config.local.device == "cpu" or not has_gpu
        with opener(keeping_float32(plan, checkpoint) if is_on_cpu else plan, checkpoint) as backbone:
            stored = read_progress(checkpoint).get("dtype") if checkpoint else None
            if stored not in (None, backbone.dtype):
                log.warning("This run was in %s, and goes on in %s. local.dtype chooses.", stored, backbone.dtype)
            yield backbone


def keeping_float32(plan: Plan, checkpoint: Path | None) -> Plan:
    """On a CPU, `auto` leaves a float32 run in float32. A checkpoint that notes no precision is of such a run."""
    config = plan.config
    if checkpoint is None or config.local.dtype != "auto" or read_progress(checkpoint).get("dtype") == "bfloat16":
        return plan
    return _with_local(plan, config.local.model_copy(update={"dtype": "float32"}))


def _with_local(plan: Plan, local: Local) -> Plan:
    config = plan.config.model_copy(update={"local": local})
    return replace(plan, config=config, players=replace(plan.players, config=config))


@contextmanager
def _on_transformers(plan: Plan, checkpoint: Path | None) -> Iterator[Backbone]:
    from mafia_workflow.backbones.local.backbone import LocalBackbone
    from mafia_workflow.backbones.local.worker import Worker
    from mafia_workflow.ray_workers import Workers, placements

    local = plan.config.local
    shares = placements(ray_cluster.nodes(), local.device, local.workers)
    workers = Workers(Worker, [[plan.players]] * len(shares), shares)
    yield LocalBackbone(workers, local.overlap, checkpoint)


@contextmanager
def _on_vllm(plan: Plan, checkpoint: Path | None) -> Iterator[Backbone]:
    from mafia_workflow.backbones.local.vllm_backbone import VllmBackbone
    from mafia_workflow.engines.vllm.pool import VllmPool

    with closing(VllmPool(plan.config.local)) as pool:
        yield VllmBackbone(plan, pool, checkpoint)
