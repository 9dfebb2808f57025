import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from mafia_workflow.check import readiness
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.training.plan import Plan
from tests.servers import fake_endpoint, free_port
from tests.support import ROOT, tiny_config
from tests.training.in_process import Run


def check(model, *settings):
    return readiness.check_readiness(Plan.of(tiny_config(model, *settings)))


@pytest.mark.parametrize("command", ["check", "train"])
@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/gpu*.yaml")), ids=lambda path: path.name)
def test_a_gpu_config_is_refused_without_a_gpu_before_its_model_is_looked_for(
    mafia, command, config, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    status, _, errors = mafia(command, "--config", config, f"run_dir={tmp_path}/run", f"model.path={tmp_path}/none")
    assert status == 2 and "driver" in errors and "local.device=cpu" in errors
    assert not list(tmp_path.iterdir())


def test_vllm_on_a_gpu_needs_a_compiler(tiny, monkeypatch, tmp_path):
    monkeypatch.setattr(readiness, "pick_device", lambda _: (torch.device("cuda"), torch.bfloat16))
    monkeypatch.setattr(readiness, "find_spec", lambda _: True)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(BadInput, match="C compiler"):
        check(tiny(), "local.engine=vllm")


def test_weights_that_cannot_fit_are_refused_from_the_config_alone(tiny, tmp_path):
    folder = Path(shutil.copytree(tiny(), tmp_path / "huge", ignore=shutil.ignore_patterns("*.safetensors")))
    settings = json.loads((folder / "config.json").read_text()) | {"intermediate_size": 10**11}
    (folder / "config.json").write_text(json.dumps(settings))
    with pytest.raises(BadInput, match=r"need [\d.]+ GB of memory"):
        check(folder)


def test_the_size_of_a_checkpoint_is_known_before_it_is_written_and_must_fit(tiny, tmp_path, monkeypatch, caplog):
    run = Run(tiny(), tmp_path, "algorithm.total_steps=1", "lora.rank=64").train()
    written = sum(path.stat().st_size for path in tmp_path.glob("checkpoints/*/*"))
    assert readiness.check_readiness(run.plan).checkpoint == pytest.approx(written, rel=0.05)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2 * written))
    check(tiny(), "lora.rank=64")
    assert "keep_checkpoints" in caplog.text
    with pytest.raises(RunFailed, match="disk is full"):
        check(tiny(), "lora.rank=256")


def test_a_context_with_no_room_for_a_prompt_is_refused(tiny):
    with pytest.raises(BadInput, match="leaves no room"):
        check(tiny(), "model.context_tokens=40")


@pytest.mark.parametrize(("status", "words"), [(401, "valid key"), (404, "does not serve")])
def test_an_endpoint_is_tried_before_the_model_loads(tiny, status, words):
    with fake_endpoint(lambda *_: (status, {}, b"no")) as url, pytest.raises(BadInput, match=words):
        check(tiny(), f"auxiliary_model.path=openai:m@{url}")


def test_a_server_that_is_not_there_is_named(tiny):
    url = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(RunFailed, match="is unreachable"):
        check(tiny(), f"auxiliary_model.path=openai:m@{url}/v1", "hosted.retries=0")
    with pytest.raises(RunFailed, match="nothing answers"):
        check(tiny(), f"local.vllm_url={url}")
