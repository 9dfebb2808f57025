"""Checks that take seconds, ahead of a start that takes minutes and would otherwise hang."""

import math
import os
import urllib.error
import urllib.request
from collections.abc import Mapping, Sequence

from mafia_workflow import ray_cluster
from mafia_workflow.backbones.trinity.settings import schema
from mafia_workflow.backbones.trinity.settings.budget import CPUS_PER_TRAINER_GPU, Budget
from mafia_workflow.backbones.trinity.settings.translation import tinker_url
from mafia_workflow.config import Config
from mafia_workflow.errors import BadInput, RunFailed


def before_joining(config: Config) -> None:
    if not schema.is_installed():
        raise BadInput(f"backbone: trinity needs the cluster extra. In the checkout, run: {schema.INSTALL}")
    if url := tinker_url(config):
        if not os.environ.get("TINKER_API_KEY"):
            raise BadInput("Set TINKER_API_KEY to the key of the Tinker service.")
        if not tinker_answers(url):
            raise RunFailed(f"The Tinker service at {url} does not answer.")
    if ray_cluster.running_address() is None:
        raise BadInput(
            "backbone: trinity needs a running Ray cluster. Run `ray start --head` here, or set RAY_ADDRESS. "
            "docs/cluster.md has the steps."
        )


def tinker_answers(url: str) -> bool:
    """Tinker's own client would retry for five minutes before it gave up."""
    try:
        urllib.request.urlopen(f"{url.rstrip('/')}/api/v1/healthz", timeout=8).close()
    except urllib.error.HTTPError as error:
        return error.code < 500
    except (OSError, ValueError):
        return False
    return True


def after_joining(budget: Budget) -> None:
    import ray

    nodes = ray_cluster.nodes()
    sizes = [int(node.get("GPU", 0)) for node in nodes]
    if sum(size >= budget.per_node for size in sizes) < budget.nodes:
        raise BadInput(f"cluster: too few GPUs. Ray has {len(sizes)} node(s) with {sum(sizes)} in all. {budget}")
    _check_cpus(budget, [node for node in nodes if node.get("GPU")])
    free = ray.available_resources()
    for kind, needed in {"GPU": budget.total, "CPU": budget.cpus}.items():
        if free.get(kind, 0) < needed:
            raise RunFailed(
                f"Too few {kind}s are free: {free.get(kind, 0):g}, of {needed} needed. "
                f"`ray status` shows what holds the rest. {budget}"
            )


def _check_cpus(budget: Budget, gpu_nodes: Sequence[Mapping[str, float]]) -> None:
    """Ray would wait in silence for more. The trainer's share of a node must have its CPUs on that node."""
    if not budget.total:
        return
    cpus = [int(node.get("CPU", 0)) for node in gpu_nodes]
    per_trainer_node = CPUS_PER_TRAINER_GPU * min(budget.trainer, budget.per_node)
    trainer_nodes = math.ceil(budget.trainer / budget.per_node)
    if sum(cpus) < budget.cpus or sum(count >= per_trainer_node for count in cpus) < trainer_nodes:
        raise BadInput(
            f"cluster: too few CPUs. Trinity reserves {CPUS_PER_TRAINER_GPU} for each trainer GPU and 1 for each "
            f"engine. That is {budget.cpus} in all, with {per_trainer_node} on each of the trainer's nodes, and Ray's "
            f"GPU nodes have {', '.join(map(str, cpus))}. `ray start --num-cpus` may name more than a node has."
        )
