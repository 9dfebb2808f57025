"""What a run stored by 3d1cd62 means today. Its files are never written again."""

import json

import pytest

from mafia_workflow import conversations, load_config, play, read_traces
from mafia_workflow.backbones.local.start import keeping_float32
from mafia_workflow.checkpoint_format import read_progress, step_folder
from mafia_workflow.errors import BadInput
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.player_names import PlayerName
from tests.support import tiny_config
from tests.training.in_process import Run

RELEASE = "3d1cd62"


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


@pytest.mark.parametrize("file", ["mine.yaml", pytest.param("run/config.yaml", marks=pytest.mark.slow)])
def test_it_resumes_with_its_prompts_and_its_kl_reference_from_a_file_that_names_neither(stored, tiny, file, caplog):
    run = Run(tiny(), stored.parent / "unused")
    run.path, run.plan = stored, Plan.of(load_config(file))
    assert [line["step"] for line in run.train().metrics] == [1, 2, 3]
    assert all("Only that line" in prompt for game in run.games for prompt in prompts(game))
    assert {PlayerName.parse(name).stored_edition() for name in ("run:run", "hf:run/checkpoints/step-000003")} == {1}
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
    assert plan.players.policy.style.edition == edition


@pytest.mark.slow
def test_a_run_that_was_in_float32_stays_so(stored, tiny, tmp_path):
    plan = Plan.of(load_config("mine.yaml", ["local.deterministic=false"]))
    assert keeping_float32(plan, step_folder(stored, 2)).players.config.local.dtype == "float32"
    assert keeping_float32(plan, None).config.local.dtype == "auto"
    Run(tiny(), tmp_path / "half", "local.dtype=bfloat16", "algorithm.total_steps=1").train()
    assert read_progress(step_folder(tmp_path / "half", 1))["dtype"] == "bfloat16"
    assert keeping_float32(plan, step_folder(tmp_path / "half", 1)).config.local.dtype == "auto"


def test_top_p_and_top_k_are_for_all_but_the_policy_in_training(tiny):
    plan = Plan.of(tiny_config(tiny(), "model.top_p=0.9", "model.top_k=20", "auxiliary_model.top_k=5"))
    players = plan.players.policy, plan.players.held_out_policy, plan.players.auxiliary, plan.checkpoint(0)
    cuts = [(spec.sampling.top_p, spec.sampling.top_k) for spec in players]
    assert cuts == [(None, None), (0.9, 20), (0.9, 5), (0.9, 20)]
    with pytest.raises(BadInput, match=r"model\.top_p"):
        tiny_config(tiny(), "model.top_p=0")


def frozen_samplings(model, *settings):
    own = [f"model.path={model}", "model.temperature=0.7", "model.max_reply_tokens=99", "model.thinking=false"]
    players = Plan.of(load_config(None, [*own, "model.context_tokens=4000", *settings])).players
    return {
        (
            spec.sampling.temperature,
            spec.sampling.max_reply_tokens,
            spec.sampling.context_tokens,
            spec.sampling.thinking,
        )
        for spec in players.frozen
    }


@pytest.mark.parametrize(
    "setting",
    [
        "auxiliary_model.path=null",
        "auxiliary_model.path={model}/",
        "auxiliary_model.path=openai:{model}@http://127.0.0.1:9/v1",
        "opponents.mix=mute:hf:{model}",
        "auxiliary_model.roles.mafia=hf:{model}",
    ],
)
def test_a_frozen_copy_of_the_model_samples_as_the_policy_does(tiny, setting):
    assert frozen_samplings(tiny(), setting.format(model=tiny())) == {(0.7, 99, 4000, False)}


def test_another_model_does_not_and_a_given_value_always_counts(tiny):
    assert frozen_samplings(tiny(), "auxiliary_model.path=other/model") == {(1, 256, None, None)}
    given = ["auxiliary_model.temperature=1", "auxiliary_model.thinking=null"]
    assert frozen_samplings(tiny(), *given) == {(1, 99, 4000, None)}


def test_a_stored_runs_opponent_resumes_as_it_was_and_inherits_nothing(stored):
    resumed, new = (Plan.of(load_config("mine.yaml", settings)).config for settings in ([], ["run_dir=new"]))
    assert [config.frozen_sampling(is_same_model=True).max_reply_tokens for config in (resumed, new)] == [256, 40]
