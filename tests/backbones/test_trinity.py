"""What the Trinity backbone can say without Trinity. tests/cluster has the rest."""

from importlib.util import find_spec

import pytest
import yaml

from mafia_workflow import bind_workflow
from mafia_workflow.errors import BadInput
from tests.support import ROOT


@pytest.fixture
def dry_run(mafia, monkeypatch):
    monkeypatch.chdir(ROOT)
    return lambda *settings: mafia("train", "--config", "configs/cluster.yaml", "--dry-run", *settings)


def test_a_dry_run_prints_trinitys_settings_and_the_gpu_budget(dry_run):
    status, output, _ = dry_run("trinity.explorer.auxiliary_models=[{engine_num: 8}]", "cluster.policy_engines=8")
    _, trinity = yaml.safe_load_all(output)
    assert (status, trinity["algorithm"]["repeat_times"], trinity["buffer"]["batch_size"]) == (0, 32, 24)
    assert "4 node(s) x 8 = 32. Policy 8, auxiliary 16, trainer 8." in output


@pytest.mark.parametrize("auxiliary", ["bluff", "openai:m@http://127.0.0.1:1/v1"])
def test_a_control_or_an_endpoint_needs_no_gpu(dry_run, auxiliary):
    assert "auxiliary 0, trainer 16" in dry_run(f"auxiliary_model.path={auxiliary}")[1]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("cluster.node_num=3", "none is left for the trainer"),
        ("cluster.policy_engines=13", "fill whole nodes"),
        ("trinity.trainer.ulysses_sequence_parallel_size=3", "must divide"),
        ("workflow_args.answer=choice", "workflow_args.answer"),
        ("lora.top_layers=4", "lora.top_layers"),
        ("lora.rank=12", "vLLM takes only"),
        ("opponents.mix=[self,past]", "engines only for"),
        ("model.context_tokens=null", "model.context_tokens"),
        ("cluster.tinker=true", "only LoRA"),
        ("trinity.model.temperature=0.5", "set model.temperature instead"),
        ("trinity.synchronizer.sync_interval=2", "cannot honour"),
        ("trinity.explorer=3", "is a section"),
        ("backbone=local", "trains only a LoRA adapter"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(dry_run, setting, words):
    status, _, errors = dry_run(setting)
    assert (status, words in errors) == (2, True), errors


@pytest.mark.skipif(find_spec("trinity") is not None, reason="the extra is installed")
def test_a_missing_extra_is_named_with_its_install_command(mafia, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    status, _, errors = mafia("train", "--config", "configs/cluster.yaml", f"run_dir={tmp_path}")
    assert (status, '".[cluster]"' in errors) == (2, True)


@pytest.mark.parametrize("setting", ["workflow_args.answer=choice", "workflow_args.trainable_target=both"])
def test_the_tuner_workflow_refuses_what_tune_cannot_do(setting):
    with pytest.raises(BadInput, match=setting.partition("=")[0]):
        bind_workflow(overrides=[setting])
