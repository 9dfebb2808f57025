"""What needs no vLLM: picking the engine, dividing a card, ending a server, and a server's exact faults."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest
import torch
from transformers import Qwen3Config

from mafia_workflow import load_config
from mafia_workflow.config.schema import Local
from mafia_workflow.engines import selection
from mafia_workflow.engines.interface import SamplingRequest
from mafia_workflow.engines.vllm import connection, guard
from mafia_workflow.engines.vllm.engine import VllmEngine
from mafia_workflow.engines.vllm.environment import engine_arguments
from mafia_workflow.engines.vllm.memory import GIB, Footprint, Training, divide
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.ray_cluster import passed_on
from tests.engines.test_learner_memory import real_shape
from tests.servers import fake_endpoint, free_port
from tests.support import ROOT


@pytest.mark.parametrize(
    ("settings", "is_installed", "has_cuda", "expected"),
    [
        ({}, True, True, True),
        ({}, False, True, False),
        ({}, True, False, False),
        ({"device": "cpu"}, True, True, False),
        ({"dtype": "float32"}, True, True, False),
        ({"deterministic": True}, True, True, False),
        ({"engine": "transformers"}, True, True, False),
        ({"engine": "vllm"}, True, False, True),
        ({"vllm_url": "http://127.0.0.1:1"}, False, False, True),
    ],
)
def test_auto_takes_vllm_on_cuda_when_it_is_installed(monkeypatch, settings, is_installed, has_cuda, expected):
    monkeypatch.setattr(selection, "find_spec", lambda _: is_installed or None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    assert selection.uses_vllm(Local(**settings)) is expected


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        (["local.engine=vllm"], 2, ".[gpu]"),
        (["local.engine=vllm", "local.deterministic=true"], 2, "local.deterministic"),
        (["local.engine=transformers", "local.vllm_url=http://127.0.0.1:1"], 2, "no use"),
        (["local.vllm_url=localhost:8000"], 2, "such as http://"),
        ([f"local.vllm_url=http://127.0.0.1:{free_port()}/v1"], 1, "nothing answers"),
    ],
)
def test_what_cannot_work_is_named(mafia, tiny, monkeypatch, settings, status, words):
    monkeypatch.setattr("mafia_workflow.engines.vllm.pool.find_spec", lambda _: None)
    got, _, errors = mafia("play", "--town", f"hf:{tiny()}", *settings)
    assert (got, words in errors) == (status, True), errors


def needs(name, folder):
    """Of a shipped config, with its model's real shape."""
    config = load_config(ROOT / f"configs/{name}.yaml")
    real_shape(config, folder)
    model = Footprint.of(str(folder), torch.bfloat16)
    longest = config.model.context_tokens
    update = model.update(config)
    return {"qwen": model}, Training(None, model.weights, update, longest, 400_000, not config.local.overlap)


def test_the_shipped_configs_fit_their_cards_and_a_smaller_card_is_refused(tmp_path):
    models, training = needs("gpu", tmp_path)
    assert (round(models["qwen"].weights / 2e9, 1), models["qwen"].cache_per_token) == (4.0, 147_456)
    large = divide(70 * GIB, models, training)
    assert not large.sleeps and large.caches["qwen"] > 40 * GIB
    assert large.servers["qwen"] + large.learner <= 70 * GIB
    with pytest.raises(BadInput, match=r"too small for qwen.*turn local\.overlap off"):
        divide(21 * GIB, models, training)

    models, training = needs("gpu_24gb", tmp_path)
    small = divide(21 * GIB, models, training)
    assert small.sleeps and small.caches["qwen"] > 8 * GIB and small.learner > training.weights + training.update
    assert not divide(21 * GIB, models, replace(training, tokens_in_play=10_000)).sleeps


def test_as_many_games_are_in_play_as_the_cache_holds(tmp_path):
    longest_game = 6 * 7584
    games = [divide(size * GIB, *needs("gpu", tmp_path)).games_that_fit(longest_game) for size in (36, 70, 125, 900)]
    assert games[0] == 16 and 48 <= games[1] <= 72 and games[2] > 2 * games[1] and games[3] == 256


def test_without_a_cuda_toolkit_vllm_gets_kernels_that_need_none(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert engine_arguments(Qwen3Config()) == {"gdn_prefill_backend": "triton", "attention_backend": "FLASH_ATTN"}
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/nvcc").touch()
    assert engine_arguments(Qwen3Config()) == {}


def test_workers_get_the_hubs_folder(monkeypatch):
    monkeypatch.setenv("HF_HOME", "/shared/hub")
    assert passed_on()["HF_HOME"] == "/shared/hub"


def test_a_server_and_its_children_end_when_the_pipe_closes():
    child = "import subprocess, sys, time; print(subprocess.Popen(['sleep', '600']).pid, flush=True); time.sleep(600)"
    command = [sys.executable, "-P", guard.__file__, sys.executable, "-c", child]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as guarded:
        grandchild = psutil.Process(int(guarded.stdout.readline()))
        guarded.stdin.close()
        # Output ends only when every process that holds it has.
        assert guarded.stdout.read() == b""
    # A process closes its files a moment before it ends.
    psutil.wait_procs([grandchild], timeout=2)
    assert not grandchild.is_running() or grandchild.status() == psutil.STATUS_ZOMBIE


def completion(tokens, logprobs):
    sampled = {"tokens": [f"token_id:{token}" for token in tokens], "token_logprobs": logprobs}
    return json.dumps({"choices": [{"logprobs": sampled}]}).encode()


def test_a_server_whose_logprobs_ignore_the_mask_is_refused():
    with fake_endpoint(lambda *_: completion([1], [-7.0])) as url, pytest.raises(BadInput, match="processed_logprobs"):
        connection._check_logprobs(connection.Address(url.removesuffix("/v1"), ""), "model")


def test_a_refused_request_stops_the_run_and_is_no_move(tmp_path):
    with fake_endpoint(lambda *_: (400, {}, b"no such token")) as url:
        engine = VllmEngine(
            connection.Connection(connection.Address(url.removesuffix("/v1"), ""), "m", 99, tmp_path, "m")
        )
        with pytest.raises(RunFailed, match="no such token"):
            asyncio.run(engine.generate(SamplingRequest([1], 0, 1.0, 4, frozenset({2}))))
