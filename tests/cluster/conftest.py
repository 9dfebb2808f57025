import os
from pathlib import Path

import pytest

from tests.servers import ray_start
from tests.support import ROOT
from tests.tiny import build_name_sayer


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    # vLLM's CPU attention has no kernel for a smaller head.
    return build_name_sayer(tmp_path_factory.mktemp("model"), players=5, architecture="qwen3", head_dim=32)


@pytest.fixture(scope="session")
def without_cuda():
    """The environment in which vLLM and verl run on a CPU."""
    cpu_build = Path(os.environ.get("VLLM_CPU_BUILD", ROOT / ".venv-cluster/vllm-cpu"))
    assert cpu_build.exists(), "docs/cluster.md says how to install vLLM's CPU build."
    return {
        "PYTHONPATH": os.pathsep.join(map(str, [ROOT / "tests/cluster/without_cuda", cpu_build])),
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        # For a model this small, compiling takes far longer than running.
        "TORCHDYNAMO_DISABLE": "1",
    }


@pytest.fixture(scope="session")
def cluster(without_cuda):
    """The environment of a user who has started Ray on a node with GPUs. Ray counts them, and the CPU does the work."""
    with ray_start(16, gpus=4, env=without_cuda) as environment:
        yield environment
