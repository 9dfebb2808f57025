"""Exact faults of an engine or the trainer. Each must end in a message."""

import asyncio
from types import SimpleNamespace

import pytest
import ray

from mafia_workflow.backbones.trinity.engine import TrinityEngine
from mafia_workflow.backbones.trinity.waiting import wait
from mafia_workflow.config.schema import Cluster
from mafia_workflow.engines.interface import SamplingRequest
from mafia_workflow.errors import RunFailed
from tests.servers import ray_start
from tests.support import run_python

pytestmark = pytest.mark.cluster


def generate(monkeypatch, sample, held_version):
    async def version():
        return held_version

    actor = SimpleNamespace(sample=SimpleNamespace(remote=sample), get_model_version=SimpleNamespace(remote=version))
    monkeypatch.setattr(ray, "get_actor", lambda name: actor)
    request = SamplingRequest(prompt=[1, 2], seed=0, temperature=1.0, max_tokens=1, stop_ids=frozenset())
    return asyncio.run(TrinityEngine("policy", Cluster(), version=2).generate(request))


def test_a_reply_from_the_step_befores_weights_stops_the_run(monkeypatch):
    async def sample(**_):
        return SimpleNamespace(sequences=[SimpleNamespace(tokens=[3], logprobs=[-1.0])])

    assert generate(monkeypatch, sample, held_version=2).reply == [3]
    with pytest.raises(RunFailed, match="holds the weights of step 1, not of step 2"):
        generate(monkeypatch, sample, held_version=1)


def test_a_dead_engine_stops_the_run(monkeypatch):
    async def sample(**_):
        raise ray.exceptions.RayActorError

    with pytest.raises(RunFailed, match="policy has died"):
        generate(monkeypatch, sample, held_version=2)


@pytest.fixture
def trinity_config(tmp_path):
    return SimpleNamespace(
        synchronizer=SimpleNamespace(sync_timeout=0.05),
        log=SimpleNamespace(save_dir=tmp_path),
        model=SimpleNamespace(tinker=SimpleNamespace(enable=False)),
    )


def test_a_trainer_that_never_answers_stops_the_run(trinity_config):
    with pytest.raises(RunFailed, match=r"could not update within cluster\.update_timeout_seconds"):
        wait(trinity_config, "update", asyncio.Event().wait())


def test_a_trainers_failure_is_named_and_its_traceback_kept(trinity_config, tmp_path):
    async def update():
        raise ray.exceptions.RayError("Traceback: in update\nOutOfMemoryError: 2 GiB")

    with pytest.raises(RunFailed, match="could not update: OutOfMemoryError: 2 GiB"):
        wait(trinity_config, "update", update())
    assert "in update" in (tmp_path / "error.log").read_text()


def test_too_few_cpus_are_named_before_anything_starts(tmp_path):
    with ray_start(3, gpus=1) as cluster:
        result = run_python("main.py", "--config", "configs/cluster_1gpu.yaml", f"run_dir={tmp_path}", env=cluster)
    assert (result.returncode, "too few CPUs" in result.stderr) == (2, True), result.stderr
    assert list(tmp_path.iterdir()) == []
