"""`model.path` as an adapter, a checkpoint or a run."""

import json
import shutil
from contextlib import nullcontext

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from mafia_workflow import play
from mafia_workflow.backbones.trinity.settings.translation import translate
from mafia_workflow.config import load_config, parse_config
from mafia_workflow.errors import BadInput
from mafia_workflow.training.plan import Plan
from tests.support import ROOT
from tests.training.in_process import Run, outcome_of

EVERY_SEAT = ["workflow_args.decisions=[vote,speech,night]", "auxiliary_model.path=null"]
SHORT = ["algorithm.total_steps=1", "algorithm.batch_size=1", "algorithm.group_size=2", "rules.max_days=1"]


def logprobs(player):
    (trace,) = play(player, overrides=["local.cache_mb=32", "rules.max_days=1"])
    return [decision["call"]["logprob"] for decision in trace["decisions"] if decision["call"]]


@pytest.mark.parametrize(
    ("form", "rank", "kept_as"),
    [("export", 64, "initial_adapter"), ("checkpoint", 2, "initial_model"), ("run", 64, "initial_adapter")],
)
def test_a_run_continues_from_those_weights_and_needs_them_no_longer(saved_run, tmp_path, mafia, form, rank, kept_as):
    source = shutil.copytree(saved_run, tmp_path / "source")
    assert mafia("export", "model", f"{source}@1", "--out", source / "export")[0] == 0
    path = {"export": source / "export", "checkpoint": source / "checkpoints/step-000001", "run": f"run:{source}@1"}
    settings = [*EVERY_SEAT, *SHORT, f"lora.rank={rank}", "lora.alpha=3", "algorithm.kl_coefficient=0.1"]
    run = Run(path[form], tmp_path / "run", *settings, "warm_start=null", "algorithm.learning_rate=1e-9").train()
    policy, auxiliary = run.plan.players.policy, run.plan.players.auxiliary
    assert (auxiliary.model, auxiliary.adapter) == (policy.model, policy.adapter)
    assert [path.name for path in run.path.glob("initial_*")] == [kept_as]
    shutil.rmtree(source)
    moved = run.path.rename(tmp_path / "moved")
    trained = pytest.approx(logprobs(f"run:{saved_run}@1"), abs=1e-3)
    assert logprobs(f"run:{moved}@0") == trained
    assert logprobs(f"run:{moved}@1") == trained
    assert logprobs(f"run:{saved_run}@0") != trained


def test_a_run_that_is_both_the_start_and_the_opponent_keeps_its_own_prompts(saved_run, tmp_path):
    own = parse_config(saved_run / "config.yaml")
    labels = {"names": "relative", "relative": "names"}[own.workflow_args.labels]
    paths = [f"model.path=run:{saved_run}", f"auxiliary_model.path=run:{saved_run}", f"run_dir={tmp_path}"]
    config = load_config(saved_run / "config.yaml", [*paths, f"workflow_args.labels={labels}", "model.temperature=3"])
    players = Plan.of(config).players
    assert (players.policy.style.labels, players.auxiliary.style.labels) == (labels, own.workflow_args.labels)
    assert players.auxiliary.sampling == own.held_out_sampling


def test_a_small_update_survives_continuing_in_bfloat16(tiny, tmp_path):
    half = [*SHORT, "local.dtype=bfloat16", "warm_start={control: random, steps: 1}"]
    first = Run(tiny(), tmp_path / "first", *half, "algorithm.learning_rate=1e-5").train()
    second = Run(f"run:{first.path}@1", tmp_path / "second", *half, "algorithm.learning_rate=1e-12").train()

    def logits(run=None):
        model = AutoModelForCausalLM.from_pretrained(tiny(), dtype="bfloat16").double()
        model = PeftModel.from_pretrained(model, run.path / "checkpoints/step-000001") if run else model
        return model(torch.arange(100)[None]).logits

    update = logits(first) - logits()
    assert update.abs().max() > 1e-5
    assert (logits(second) - logits() - update).norm() < 0.01 * update.norm()


@pytest.mark.slow
@pytest.mark.parametrize("rank", [64, 2], ids=["from its adapter", "from a merged model"])
def test_a_continued_run_resumes_without_its_source_and_keeps_its_kl_reference(saved_run, tmp_path, rank):
    source = shutil.copytree(saved_run, tmp_path / "source")
    settings = [f"lora.rank={rank}", "algorithm.kl_coefficient=0.1", "algorithm.estimator=reinforce", *SHORT]
    settings += ["algorithm.entropy_coefficient=0.5"]

    def train(name, steps):
        return Run(f"run:{source}", tmp_path / name, *settings, f"algorithm.total_steps={steps}").train()

    steady = train("steady", 2)
    train("resumed", 1)
    shutil.rmtree(source)
    resumed = train("resumed", 2)
    assert steady.metrics[0]["kl"] == pytest.approx(0, abs=1e-6) and steady.metrics[1]["kl"] > 0
    assert outcome_of(resumed.path)["figures"] == outcome_of(steady.path)["figures"]
    assert len(json.loads((resumed.path / "provenance.json").read_text())["starts"]) == 2


def test_trinity_gets_the_merged_model_for_the_policy_and_the_auxiliary(saved_run, tmp_path):
    def translated(config):
        return translate(Plan.of(load_config(ROOT / config, [f"model.path=run:{saved_run}", f"run_dir={tmp_path}"])))

    settings = translated("configs/cluster_4gpu.yaml")
    (auxiliary,) = settings["explorer"]["auxiliary_models"]
    assert settings["model"]["model_path"] == auxiliary["model_path"] == str(tmp_path / "initial_model")
    with pytest.raises(BadInput, match="Tinker service starts only"):
        translated("configs/cluster_tinker.yaml")


@pytest.mark.parametrize(("size", "is_kept"), [(3e-5, False), (1e-2, True)])
def test_trinity_refuses_an_adapter_that_bfloat16_would_round_away(tiny, tmp_path, size, is_kept):
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(tiny()), LoraConfig(target_modules="all-linear"))
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(std=size)
    model.save_pretrained(tmp_path / "adapter")
    config = load_config(
        ROOT / "configs/cluster_1gpu.yaml", [f"model.path={tmp_path}/adapter", f"run_dir={tmp_path}/run"]
    )
    with nullcontext() if is_kept else pytest.raises(BadInput, match=r"bfloat16 weights, which would keep only \d+%"):
        assert Plan.of(config).players.policy.model.endswith("initial_model")
