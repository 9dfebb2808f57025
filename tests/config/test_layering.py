"""How files, saved settings and arguments lie over each other."""

from pathlib import Path

import pytest
import yaml

from mafia_workflow.config import dump_config, load_config, parse_config
from mafia_workflow.errors import BadInput


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MY_SECRET", "private")


def layered(parent, child="seed: 0", *arguments):
    Path("parent.yaml").write_text(parent)
    Path("child.yaml").write_text(f"extends: parent.yaml\n{child}")
    return load_config("child.yaml", arguments)


def saved(*arguments, **sections):
    """Settings as a run saves them, with these sections edited, under another name and away from the run."""
    values = yaml.safe_load(dump_config(load_config(None, arguments)))
    for name, section in sections.items():
        values[name] |= section
    Path("shared.yaml").write_text(yaml.safe_dump(values))
    return "shared.yaml"


@pytest.mark.parametrize(("section", "usual"), [("opponents", "auxiliary"), ("partners", "self")])
def test_a_new_mix_replaces_and_one_entry_adds(section, usual):
    def mix(*layers):
        return getattr(layered(*layers), section).mix

    parent = f"{section}: {{mix: [random, Bluff]}}"
    assert mix(parent, f"{section}: {{mix: {{assassin: 1}}}}") == {"assassin": 1}
    assert mix(parent, "seed: 0", f"{section}.mix={{assassin: 1}}") == {"assassin": 1}
    assert mix(parent, "seed: 0", f"{section}.mix.bluff=3") == {"random": 1, "bluff": 3}
    assert mix("seed: 0", "seed: 0", f"{section}.mix.bluff=3") == {usual: 1, "bluff": 3}


@pytest.mark.parametrize("parent", ["seed: 0", "reward: {judges: {Win: 1}}", "reward: {judges: win}"])
@pytest.mark.parametrize(
    ("argument", "judges"),
    [
        ("reward.judges.vote_accuracy=2", {"win": 1, "vote_accuracy": 2}),
        ("reward.judges={vote_accuracy: 2}", {"win": 1, "vote_accuracy": 2}),
        ("reward.judges.My/judges.py:Days=2", {"win": 1, "My/judges.py:Days": 2}),
        ("reward.judges.win=0", {"win": 0}),
        ("reward.judges=vote_accuracy", {"vote_accuracy": 1}),
    ],
)
def test_a_judge_adds_to_the_win_however_that_was_written(parent, argument, judges):
    assert layered(parent, "seed: 0", argument).reward.judges == judges


def test_an_interpolation_takes_the_final_value():
    parent = "seed: 1\nrun_dir: runs/s${seed}-g${algorithm.group_size}"
    assert layered(parent, "seed: 2").run_dir == "runs/s2-g8"
    assert layered(parent, "seed: 2", "seed=3", "algorithm.group_size=4").run_dir == "runs/s3-g4"
    assert load_config(None, ["run_dir=${oc.env:MY_SECRET}/${seed}", "seed=5"]).run_dir == "private/5"
    assert "edition" not in layered(parent).workflow_args.model_fields_set


@pytest.mark.parametrize(
    ("parent", "words"),
    [
        ("run_dir: ${sead}", "parent.yaml, line 1: run_dir: .*sead"),
        ("run_dir: ${run_dir}", "parent.yaml, line 1: run_dir"),
        ("auxiliary_model: ${model}", "a part of it cannot be changed"),
    ],
)
def test_an_interpolation_that_cannot_be_filled_in_is_refused(parent, words):
    with pytest.raises(BadInput, match=words):
        layered(parent, "seed: 0", "auxiliary_model.top_k=5")


def test_a_new_prompt_file_lies_over_earlier_phrases_and_replaces_saved_ones():
    Path("old.yaml").write_text("ask.vote: Old\nask.kill: Old")
    Path("new.yaml").write_text("ask.vote: New")
    new = "workflow_args.prompt_file=new.yaml"
    file = saved("workflow_args.prompt_file=old.yaml")
    assert load_config(file, [new]).workflow_args.phrases == {"ask.vote": "New"}
    assert load_config(file, ["workflow_args.prompt_file=null"]).workflow_args.phrases == {}
    child = layered(f"extends: {file}", "workflow_args: {prompt_file: new.yaml}")
    assert child.workflow_args.phrases == {"ask.vote": "New"}
    inline = "workflow_args: {prompt_file: old.yaml, phrases: {ask.vote: Inline, ask.check: Inline}}"
    assert layered(inline).workflow_args.phrases["ask.vote"] == "Inline"
    assert layered(inline, "seed: 0", new).workflow_args.phrases == {"ask.vote": "New", "ask.check": "Inline"}


def test_a_frozen_copy_still_follows_the_model_after_the_settings_are_saved():
    config = load_config(saved("model.temperature=0.5"), ["model.thinking=false"])
    sampling = config.frozen_sampling(is_same_model=True)
    assert (sampling.temperature, sampling.thinking) == (0.5, False)


@pytest.mark.parametrize("arguments", [[], ["hosted.extra_body.top_k=5"]])
def test_saved_settings_cannot_read_the_environment(arguments):
    file = saved(hosted={"extra_body": {"user": ["${oc.env:MY_SECRET}"]}})
    assert parse_config(Path(file)).hosted.extra_body == {"user": ["${oc.env:MY_SECRET}"]}
    with pytest.raises(BadInput, match=r"hosted\.extra_body: saved settings are only data"):
        load_config(file, arguments)
    with pytest.raises(BadInput, match="only data"):
        layered(f"extends: {file}")


@pytest.mark.parametrize("phrase", ["${oc.env:MY_SECRET}", r"a \${oc.env:MY_SECRET} b\c"])
def test_a_saved_phrase_stays_text(phrase):
    config = load_config(saved(workflow_args={"phrases": {"ask.vote": phrase}}), ["run_dir=s${seed}"])
    assert (config.workflow_args.phrases, config.run_dir) == ({"ask.vote": phrase}, "s0")


@pytest.mark.parametrize(
    ("argument", "variable"),
    [
        ("hosted.api_key_env=MY_SECRET", "MY_SECRET"),
        ("hosted.api_key_env={127.0.0.1: MY_SECRET}", "MY_SECRET"),
        ("local.vllm_url=http://127.0.0.1:9", "VLLM_API_KEY"),
        ("cluster.tinker_url=http://127.0.0.1:9", "TINKER_API_KEY"),
    ],
)
def test_only_the_user_says_where_a_key_goes(monkeypatch, argument, variable):
    monkeypatch.setenv(variable, "private")
    file = saved("auxiliary_model.path=openai:m@http://127.0.0.1:9/v1", argument)
    with pytest.raises(BadInput, match=rf"would send the key in \${variable}"):
        load_config(file)
    assert load_config(file, [argument]) == parse_config(Path(file))


def test_a_tie_of_the_users_does_not_bring_along_the_saved_ones():
    file = saved("hosted.api_key_env={127.0.0.1: MY_SECRET}")
    assert load_config(file, ["hosted.api_key_env.my.example=MINE"]).hosted.api_key_env == {"my.example": "MINE"}


def test_a_player_that_is_added_to_self_play_joins_self():
    config = load_config(None, ["opponents.mix.random=2", "workflow_args.trainable_target=[town, mafia]"])
    assert config.opponents.mix == {"self": 1, "random": 2}
