"""What a run stored by 3d1cd62 means today. Its files are never written again."""

import json
import shutil

import pytest

from mafia_workflow import conversations, load_config, play, read_traces
from mafia_workflow.backbones.local.start import keeping_float32
from mafia_workflow.checkpoint_format import read_progress, step_folder
from mafia_workflow.errors import BadInput
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.specs import stored_edition
from tests.support import ROOT, tiny_config
from tests.training.in_process import Run


@pytest.fixture
def stored(tiny, tmp_path, monkeypatch):
    """A working directory with the run, the user's file that began it, an export, and the model folder `tiny`."""
    shutil.copytree(ROOT / "tests/fixtures/3d1cd62", tmp_path, dirs_exist_ok=True)
    shutil.copytree(tiny(), tmp_path / "tiny")
    settings = tmp_path / "run/config.yaml"
    settings.write_text(settings.read_text().replace("path: tiny", f"path: {tmp_path}/tiny"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"


def prompts(trace):
    return [json.dumps(prompt) for _, prompt in conversations(trace)]


@pytest.mark.parametrize("player", ["run:run", "hf:export"])
def test_a_stored_run_or_export_plays_with_the_very_prompts_that_trained_it(stored, player):
    game = next(read_traces(stored / "games.jsonl"))
    (again,) = play(roles={"detective": player}, seeds=game["seed"], overrides=["local.cache_mb=32"])
    assert prompts(again)[0] == prompts(game)[0]


def test_a_bare_checkpoint_plays_in_its_own_edition_unless_another_is_given(stored):
    settings = ["local.cache_mb=32", "rules.max_days=1", "rules.discussion_rounds=0", "model.max_reply_tokens=2"]
    (first,) = play(mafia="hf:run/checkpoints/step-000002", overrides=settings)
    (second,) = play(mafia="hf:run/checkpoints/step-000002", overrides=[*settings, "workflow_args.edition=2"])
    assert "Only that line" in prompts(first)[0] and "Only that line" not in prompts(second)[0]


@pytest.mark.parametrize("file", ["mine.yaml", "run/config.yaml"])
def test_it_resumes_with_its_prompts_and_its_kl_reference_from_a_file_that_names_neither(stored, tiny, file, caplog):
    run = Run(tiny(), stored.parent / "unused")
    run.path, run.plan = stored, Plan.of(load_config(file))
    assert [line["step"] for line in run.train().metrics] == [1, 2, 3]
    assert all("Only that line" in prompt for game in run.games for prompt in prompts(game))
    assert stored_edition("run:run") == stored_edition("hf:run/checkpoints/step-000003") == 1
    assert run.plan.config.algorithm.kl_reference == "base"
    assert "corrects the loss that this run began with: length_normalisation" in caplog.text


def test_it_is_not_resumed_in_another_edition(stored, mafia):
    status, _, errors = mafia("train", "--config", "mine.yaml", "workflow_args.edition=2")
    assert status == 2 and "workflow_args.edition was 1, and is now 2" in errors


@pytest.mark.parametrize(
    ("settings", "edition"),
    [
        ([], 2),
        (["model.path=run:run"], 1),
        (["model.path=export"], 1),
        (["model.path=run:run", "workflow_args.edition=2"], 2),
    ],
)
def test_a_new_run_is_in_the_second_edition_unless_its_weights_learnt_the_first(stored, settings, edition):
    plan = Plan.of(load_config("mine.yaml", ["run_dir=new", *settings]))
    assert plan.matchmaker.policy.style.edition == edition


def test_a_run_that_was_in_float32_stays_so(stored, tiny, tmp_path):
    plan = Plan.of(load_config("mine.yaml", ["local.deterministic=false"]))
    assert keeping_float32(plan, step_folder(stored, 2)).matchmaker.config.local.dtype == "float32"
    assert keeping_float32(plan, None).config.local.dtype == "auto"
    Run(tiny(), tmp_path / "half", "local.dtype=bfloat16", "algorithm.total_steps=1").train()
    assert read_progress(step_folder(tmp_path / "half", 1))["dtype"] == "bfloat16"
    assert keeping_float32(plan, step_folder(tmp_path / "half", 1)).config.local.dtype == "auto"


def test_top_p_and_top_k_are_for_all_but_the_policy_in_training(tiny):
    plan = Plan.of(tiny_config(tiny(), "model.top_p=0.9", "model.top_k=20", "auxiliary_model.top_k=5"))
    players = plan.matchmaker.policy, plan.matchmaker.held_out_policy, plan.matchmaker.auxiliary, plan.checkpoint(0)
    cuts = [(spec.sampling.top_p, spec.sampling.top_k) for spec in players]
    assert cuts == [(None, None), (0.9, 20), (0.9, 5), (0.9, 20)]
    with pytest.raises(BadInput, match=r"model\.top_p"):
        tiny_config(tiny(), "model.top_p=0")
