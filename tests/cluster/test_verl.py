"""verl's real FSDP workers, driven by Trinity's real `train_step`, against the loss in plain PyTorch."""

import json
import pickle
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch
from peft import get_peft_model_state_dict
from transformers import AutoModelForCausalLM

from mafia_workflow.checkpoint_format import step_folder
from tests import plain_loss
from tests.cluster.settings import TRAINER
from tests.support import ROOT, run_python
from tests.training.lab import TEXT, Lab

pytestmark = pytest.mark.cluster

SHARED = [*plain_loss.SETTINGS, "lora.top_layers=null", "lora.rank=8", "logging.gradient_norms=true"]
# Each pair of LoRA or full, one rank or two, and a reference of the base or the start, is met once.
CASES = {
    "lora, 1 rank, base, gspo": ("qwen3", True, 1, "base", "gspo"),
    "lora, 2 ranks, start, experts": ("qwen3_moe", True, 2, "start", "ppo"),
    "full, 1 rank, start": ("qwen3", False, 1, "start", "ppo"),
    "full, 2 ranks, base, own loss": ("smollm3", False, 2, "base", "own"),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tiny, cluster, tmp_path_factory):
    architecture, is_lora, ranks, reference, loss = CASES[request.param]
    model, folder = tiny(architecture), tmp_path_factory.mktemp("verl")
    # An odd number of short samples, so that two ranks cannot share them equally.
    # With replies this short, a turn's mean ratio moves far enough for both clips to bite.
    lab = Lab(model, *TEXT, *SHARED, "model.max_reply_tokens=2", nudge=False)
    batch = plain_loss.mixed_step(lab, merge=False, most=6)
    assert len(batch) == 21
    (folder / "samples").write_bytes(pickle.dumps(batch))
    settings = [*SHARED, f"model.path={model}", f"run_dir={folder}/run", f"cluster.gpu_per_node={1 + ranks}"]
    named = f"{ROOT}/tests/algorithms/mine.py:my_loss" if loss == "own" else loss
    settings += [f"algorithm.kl_reference={reference}", f"algorithm.loss={named}", "auxiliary_model.path=random"]
    # Micro-batches of a few samples on one rank, and of all of them on two.
    trainer = TRAINER | {"max_token_len_per_gpu": 2048 if ranks == 1 else 32768}
    settings += [f"trinity.trainer={json.dumps(trainer)}", *([] if is_lora else ["lora=null"])]
    result = run_python("-m", "tests.cluster.verl_steps", folder / "samples", *settings, env=cluster)
    assert result.returncode == 0, result.stderr[-8000:]
    facts = {"is_lora": is_lora, "model": model, "reference": reference, "loss": loss}
    return SimpleNamespace(batch=batch, run=folder / "run", log=result.stderr, **facts)


def stored_weights(case, step):
    name = "adapter_model.safetensors" if case.is_lora else "model.safetensors"
    return safetensors.torch.load_file(step_folder(case.run, step) / name)


def stored_model(case, step):
    folder = step_folder(case.run, step)
    return plain_loss.load(case.model, folder) if case.is_lora else plain_loss.load(folder)


def distance(first, second):
    return torch.cat([(first[name] - second[name]).flatten() for name in first]).abs().mean().item()


def test_a_step_of_two_updates_agrees_with_plain_pytorch(case):
    tuned = stored_model(case, 2)
    reference = stored_model(case, 1) if case.reference == "start" else plain_loss.load(case.model)
    expected, _, clips = plain_loss.two_updates(case.loss, tuned, reference, case.batch, exact_entropy=False)
    assert case.loss == "own" or (clips["low"] and clips["high"])
    theirs = json.loads((case.run / "update.json").read_text())
    assert {name: theirs[name] for name in expected} == pytest.approx(expected, rel=2e-3)
    weights = get_peft_model_state_dict(tuned) if case.is_lora else tuned.state_dict()
    moved = distance(stored_weights(case, 3), stored_weights(case, 2))
    assert moved > 2e-3
    assert distance(stored_weights(case, 3), weights) < moved / 100


def test_measuring_makes_no_update_and_the_weights_and_adam_are_float32(case):
    shard = min(step_folder(case.run, 3).glob("optim_world_size_*_rank_0.pt"))
    states = torch.load(shard, weights_only=False)["state"].values()
    assert {state["step"].item() for state in states} == {2}
    assert {state["exp_avg"].dtype for state in states} == {torch.float32}
    assert {weight.dtype for weight in stored_weights(case, 3).values()} == {torch.float32}
    if not case.is_lora:
        assert AutoModelForCausalLM.from_pretrained(step_folder(case.run, 3)).dtype == torch.float32


def test_what_verl_saved_plays(case, report):
    short = ["local.cache_mb=32", "rules.max_days=1", "rules.discussion_rounds=0"]
    assert report("play", "--town", f"run:{case.run}", *short)["model_calls"] > 0


def test_notices_name_the_missing_flash_attn_and_the_experts_that_are_not_adapted(case):
    assert "flash-attn is not installed" in case.log
    assert ("experts" in case.log) == ("moe" in case.model)
