"""`model.path` as an adapter, a checkpoint or a run."""

import shutil

import pytest

from mafia_workflow.backbones.trinity.settings.translation import translate
from mafia_workflow.config import load_config
from mafia_workflow.errors import BadInput
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.traces.trace import read_traces
from tests.support import ROOT
from tests.training.in_process import Run

STYLE = ["workflow_args.prompt=compact", "workflow_args.answer=choice", "rules.speech=claims"]


@pytest.fixture
def logprobs(report, tmp_path_factory):
    def of(player):
        out = tmp_path_factory.mktemp("games") / "games"
        report("play", "--town", player, "--seeds", "0:2", "--out", out, "local.cache_mb=32")
        return [d["call"]["logprob"] for game in read_traces(out) for d in game["decisions"] if d["call"]]

    return of


@pytest.mark.parametrize("form", ["export", "checkpoint", "run"])
def test_a_run_continues_from_those_weights_and_needs_them_no_longer(saved_run, tmp_path, mafia, logprobs, form):
    source = shutil.copytree(saved_run, tmp_path / "source")
    assert mafia("export", "model", f"{source}@1", "--out", source / "export")[0] == 0
    path = {"export": source / "export", "checkpoint": source / "checkpoints/step-000001", "run": f"run:{source}@1"}
    settings = ["workflow_args.decisions=[vote,speech,night]", "auxiliary_model.path=null", "lora.rank=4"]
    run = Run(path[form], tmp_path / "run", *settings, "algorithm.kl_coefficient=0.1", "algorithm.total_steps=1")
    run.train()
    assert run.plan.matchmaker.auxiliary.model == run.plan.matchmaker.policy.model
    assert run.metrics[0]["kl"] == pytest.approx(0, abs=1e-6)
    shutil.rmtree(source)
    moved = run.path.rename(tmp_path / "moved")
    assert logprobs(f"run:{moved}@0") == pytest.approx(logprobs(f"run:{saved_run}@1"), abs=1e-3)
    assert logprobs(f"run:{moved}@0") != pytest.approx(logprobs(f"run:{saved_run}@0"), abs=1e-3)


def test_trinity_gets_the_merged_model_for_the_policy_and_the_auxiliary(saved_run, tmp_path):
    def translated(config):
        return translate(Plan.of(load_config(ROOT / config, [f"model.path=run:{saved_run}", f"run_dir={tmp_path}"])))

    settings = translated("configs/cluster_4gpu.yaml")
    (auxiliary,) = settings["explorer"]["auxiliary_models"]
    assert settings["model"]["model_path"] == auxiliary["model_path"] == str(tmp_path / "initial_model")
    with pytest.raises(BadInput, match="Tinker service starts only"):
        translated("configs/cluster_tinker.yaml")


def test_an_exported_adapter_plays_with_its_weights(saved_run, tiny, tmp_path, mafia, logprobs):
    mafia("export", "model", saved_run, "--out", tmp_path / "adapter")
    mafia("export", "model", saved_run, "--out", tmp_path / "merged", "--merge")

    def first(player):
        out = tmp_path / f"{len(list(tmp_path.iterdir()))}"
        mafia("play", "--town", f"hf:{player}", "--out", out, *STYLE, "local.cache_mb=32")
        return next(d["call"]["logprob"] for d in next(read_traces(out))["decisions"] if d["call"])

    assert first(tmp_path / "adapter") == pytest.approx(first(tmp_path / "merged"), abs=1e-3)
    assert first(tmp_path / "adapter") != pytest.approx(first(tiny()), abs=1e-3)
