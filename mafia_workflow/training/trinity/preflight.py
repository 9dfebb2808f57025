"""Checks that take seconds, ahead of a start that takes minutes and would otherwise hang."""

import os
import urllib.error
import urllib.request
from importlib.util import find_spec

from mafia_workflow import ray_cluster
from mafia_workflow.config import Config
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.training.trinity import schema
from mafia_workflow.training.trinity.budget import Budget
from mafia_workflow.training.trinity.translation import tinker_url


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

    sizes = [int(node["Resources"].get("GPU", 0)) for node in ray.nodes() if node["Alive"]]
    if sum(size >= budget.per_node for size in sizes) < budget.nodes:
        raise BadInput(f"cluster: too few GPUs. Ray has {len(sizes)} node(s) with {sum(sizes)} in all. {budget}")
    if (free := ray.available_resources().get("GPU", 0)) < budget.total:
        raise RunFailed(f"Too few GPUs are free: {free:g}. `ray status` shows what holds the rest. {budget}")
    # It compiles against the CUDA toolkit, so the extra cannot install it.
    if budget.total and find_spec("flash_attn") is None:
        raise BadInput(
            'verl needs flash-attn. On each node, run: uv pip install --no-build-isolation "flash-attn>=2.8.3"'
        )
