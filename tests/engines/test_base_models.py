"""A base model is the one that was trained on, with all of its weights, or it is refused."""

import json
import shutil

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from mafia_workflow import BadInput
from mafia_workflow.config.schema import Sampling, Style
from mafia_workflow.engines import pretrained
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.run_folder import RunFolder
from tests.support import parse_player, tiny_config


def player(text):
    return parse_player(text, Sampling(), Style())


def rewrite(folder, change):
    weights = {key: weight.clone() for key, weight in load_file(folder / "model.safetensors").items()}
    (folder / "model.safetensors").unlink()
    save_file(change(weights), folder / "model.safetensors", {"format": "pt"})


def doubled(weights):
    return weights | {"model.norm.weight": 2 * weights["model.norm.weight"]}


@pytest.fixture
def base(tiny, tmp_path):
    return shutil.copytree(tiny(), tmp_path / "base")


@pytest.fixture
def run_on(saved_run, tmp_path, monkeypatch):
    """Makes a run on a model, with the checkpoints of `saved_run`."""
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))

    def run(model):
        config = tiny_config(model, f"run_dir={tmp_path / 'run'}")
        RunFolder(config).create()
        shutil.copytree(saved_run / "checkpoints", tmp_path / "run/checkpoints")
        return config

    return run


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: {key: w for key, w in weights.items() if "layers.1.mlp" not in key}, "lack 3 .*layers.1.mlp"),
        (lambda weights: {f"wrapper.{key}": w for key, w in weights.items()}, "wrapper.lm_head.* prefix"),
        (lambda weights: weights | {"model.norm.weight": torch.ones(3)}, "model.norm.weight has another shape"),
    ],
    ids=["missing", "prefixed", "misshapen"],
)
def test_a_model_that_would_get_random_weights_is_refused(base, change, cause):
    rewrite(base, change)
    with pytest.raises(BadInput, match=cause):
        pretrained.load(AutoModelForCausalLM, str(base))


def test_a_weights_file_that_was_cut_short_is_refused(base):
    (base / "model.safetensors").write_bytes((base / "model.safetensors").read_bytes()[:-100])
    with pytest.raises(BadInput, match="could not be loaded"):
        pretrained.load(AutoModelForCausalLM, str(base))


def test_an_edited_chat_template_is_read_again(base):
    before = pretrained.chat_template(str(base), Sampling(), 1000)
    assert pretrained.chat_template(str(base), Sampling(), 1000) is before
    (base / "chat_template.jinja").write_text("A parlour game. " + before.tokenizer.chat_template)
    assert "parlour" in pretrained.chat_template(str(base), Sampling(), 1000).tokenizer.chat_template


def test_a_changed_base_folder_is_refused_wherever_its_adapter_is_used(base, run_on, mafia, tmp_path):
    config, run = run_on(base), tmp_path / "run"
    assert mafia("export", "model", run, "--out", tmp_path / "export")[0] == 0
    players = f"run:{run}", f"run:{run}@0", f"hf:{run}/checkpoints/step-000001", f"hf:{tmp_path}/export"
    (base / "README.md").write_text("Notes change nothing.")
    assert {player(text).model for text in players} == {str(base)}
    rewrite(base, doubled)
    for text in players:
        with pytest.raises(BadInput, match=r"has changed since .*: model\.safetensors"):
            player(text)
    with pytest.raises(BadInput, match="has changed since"):
        Plan.of(config)
    status, _, errors = mafia("export", "model", run, "--merge", "--out", tmp_path / "merged")
    assert status == 2 and "has changed since" in errors


def test_a_hub_model_is_loaded_at_the_revision_that_was_trained_on(tiny, run_on, mafia, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "hub/models--someone--tiny"
    (repository / "refs").mkdir(parents=True)

    def publish(revision):
        (repository / "refs/main").write_text(revision)
        return shutil.copytree(tiny(), repository / "snapshots" / revision)

    first = publish("a" * 40)
    config, run = run_on("someone/tiny"), tmp_path / "run"
    assert player(f"run:{run}").model == "someone/tiny"
    rewrite(publish("b" * 40), doubled)
    assert mafia("export", "model", run, "--out", tmp_path / "export")[0] == 0
    settings = json.loads((tmp_path / "export/adapter_config.json").read_text())
    assert (settings["base_model_name_or_path"], settings["revision"]) == ("someone/tiny", "a" * 40)
    assert "base_model: someone/tiny" in (tmp_path / "export/README.md").read_text()
    specs = player(f"run:{run}"), player(f"hf:{tmp_path}/export"), Plan.of(config).players.policy
    assert {spec.model for spec in specs} == {str(first)}
    shutil.rmtree(first)
    with pytest.raises(BadInput, match=f"Revision {'a' * 40}"):
        player(f"run:{run}")
