"""verl's real FSDP workers, driven by Trinity's real `train_step`, against the local learner on the same games."""

import json
import pickle
from dataclasses import replace
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch
from transformers import AutoModelForCausalLM

from mafia_workflow.algorithms.samples import label_samples
from mafia_workflow.backbones.local.forward import PlainForward
from mafia_workflow.checkpoint_format import read_adapter, step_folder
from tests.cluster.settings import TRAINER
from tests.support import run_python
from tests.training.lab import CHAT, TEXT, Lab, samples

pytestmark = pytest.mark.cluster

SHARED = ["algorithm.learning_rate=1e-3", "model.temperature=0.8", "lora.top_layers=null", "lora.rank=8"]
SHARED += ["algorithm.listening_coefficient=0.3"]
# Each pair of LoRA or full, one rank or two, and KL or none, is met once.
CASES = {
    "lora, 1 rank": ("qwen3", True, 1, 0),
    "lora, 2 ranks, kl, experts": ("qwen3_moe", True, 2, 0.5),
    "full, 1 rank, kl": ("qwen3", False, 1, 0.5),
    "full, 2 ranks": ("qwen3", False, 2, 0),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tiny, cluster, tmp_path_factory):
    architecture, is_lora, ranks, kl = CASES[request.param]
    model, folder = tiny(architecture), tmp_path_factory.mktemp("verl")
    shared = [*SHARED, f"algorithm.kl_coefficient={kl}"]
    lab = Lab(model, *TEXT, CHAT, *shared, nudge=False)
    # A sample for each call, as under a template that rewrites history, and an odd number of them.
    batch = samples(lab.episodes(), merge=False)[:21]
    assert len(batch) == 21
    # With labels of the listening loss among them, and turns that have a reward of their own.
    batch[:3] = label_samples(batch[:3])
    batch[3:9] = [replace(sample, bonuses={sample.targets[0].decision: 0.8}) for sample in batch[3:9]]
    (folder / "samples").write_bytes(pickle.dumps(batch))
    settings = [*shared, f"model.path={model}", f"run_dir={folder}/run", f"cluster.gpu_per_node={1 + ranks}"]
    settings += [f"trinity.trainer={json.dumps(TRAINER)}", *([] if is_lora else ["lora=null"])]
    result = run_python("-m", "tests.cluster.verl_steps", folder / "samples", *settings, env=cluster)
    assert result.returncode == 0, result.stderr[-8000:]
    run = folder / "run"
    return SimpleNamespace(lab=lab, batch=batch, run=run, is_lora=is_lora, model=model, log=result.stderr)


def stored_weights(case, step):
    name = "adapter_model.safetensors" if case.is_lora else "model.safetensors"
    return safetensors.torch.load_file(step_folder(case.run, step) / name)


def tune_every_weight(lab, model):
    """The local learner tunes only adapters. Here it gets a plain copy of the model to tune whole."""
    learner, tuned = lab.learner, AutoModelForCausalLM.from_pretrained(model)
    reference = AutoModelForCausalLM.from_pretrained(model)
    learner.weights = list(tuned.parameters())
    learner._optimiser = torch.optim.AdamW(learner.weights, weight_decay=0.0)
    learner.model.tree_forward = None
    learner._forward = lambda adapter, group: PlainForward(tuned if adapter else reference, learner.model.device)
    return tuned


def distance(first, second):
    return torch.cat([(first[name] - second[name]).flatten() for name in first]).abs().mean().item()


def test_two_updates_agree_with_the_local_learners(case):
    learner = case.lab.learner
    if case.is_lora:
        learner.load_adapter(read_adapter(step_folder(case.run, 0)))
    else:
        tuned = tune_every_weight(case.lab, case.model)
    for theirs in json.loads((case.run / "updates.json").read_text()):
        ours = learner.learn(case.batch, case.lab.hyperparameters)
        compared = {
            "loss",
            "grad_norm",
            "logprob_gap_mean",
            "logprob_gap",
            "trained_tokens",
            "kl",
            "listening_loss",
        } & set(ours)
        assert {name: theirs[name] for name in compared} == pytest.approx(
            {name: ours[name] for name in compared}, rel=2e-3, abs=2e-5
        )
    expected = safetensors.torch.load(learner.adapter().weights) if case.is_lora else tuned.state_dict()
    moved = distance(stored_weights(case, 2), stored_weights(case, 0))
    assert moved > 2e-4
    assert distance(stored_weights(case, 2), expected) < moved / 100


def test_a_step_is_one_update_and_the_weights_and_adam_are_float32(case):
    shard = min(step_folder(case.run, 2).glob("optim_world_size_*_rank_0.pt"))
    states = torch.load(shard, weights_only=False)["state"].values()
    assert {state["step"].item() for state in states} == {2}
    assert {state["exp_avg"].dtype for state in states} == {torch.float32}
    assert {weight.dtype for weight in stored_weights(case, 2).values()} == {torch.float32}
    if not case.is_lora:
        assert AutoModelForCausalLM.from_pretrained(step_folder(case.run, 2)).dtype == torch.float32


def test_what_verl_saved_plays(case, report):
    assert report("play", "--town", f"run:{case.run}", "local.cache_mb=32", "rules.max_days=1")["model_calls"] > 0


def test_notices_name_the_missing_flash_attn_and_the_experts_that_are_not_adapted(case):
    assert "flash-attn is not installed" in case.log
    assert ("experts" in case.log) == ("moe" in case.model)
