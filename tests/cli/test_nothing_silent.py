"""A setting takes effect or is warned about, and no command loses or replaces what it was not asked to."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from mafia_workflow import BadInput, load_config, read_traces
from mafia_workflow.cli.common import options
from mafia_workflow.evaluation import lineup
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.store import Store
from mafia_workflow.rules import Side, preset
from mafia_workflow.workflow.episode import Match, Stop
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.traces.trajectory import Trajectory
from tests.servers import program
from tests.support import control, episodes, run_python, tiny_settings
from tests.training.in_process import Run


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["rules.discussion=bidding", "rules.discussion_rounds=2"], "rules.discussion_rounds"),
        (["rules.discussion=bidding", "rules.overpower=true"], "rules.overpower"),
        (["rules.discussion=open_floor", "rules.discussion_rounds=2"], "rules.discussion_rounds"),
        (["rules.self_heal=false"], "rules.self_heal"),
        (["--town", "random", "--town=reveal"], "--town"),
        (["--seeds", "1", "--seeds", "2"], "--seeds"),
        (["--preset", "werewolf7", "workflow_args.preset=aiwolf5"], "--preset"),
        (["model.temperature=0"], "model.temperature"),
        (["hosted.retries=1"], "hosted.retries"),
    ],
)
def test_a_setting_with_no_effect_is_named(mafia, arguments, name):
    status, _, errors = mafia("play", *arguments)
    assert (status, errors.count("\n"), errors.startswith(name)) == (0, 1, True), errors


def test_a_run_samples_as_it_is_told_and_keeps_its_style_aloud(mafia, saved_run, tmp_path):
    def chosen_the_likeliest(*settings):
        out = tmp_path / str(len(settings))
        _, _, errors = mafia("play", "--town", f"run:{saved_run}", "--seeds", "0:4", "--out", out, *settings)
        calls = [d["call"] for game in read_traces(out) for d in game["decisions"] if d["call"] and d["ask"] == "vote"]
        return all(
            dict(call["chances"])[call["reply"]] == max(dict(call["chances"]).values()) for call in calls
        ), errors

    assert not chosen_the_likeliest()[0]
    is_greedy, errors = chosen_the_likeliest("model.temperature=0", "workflow_args.language=zh")
    assert is_greedy and "workflow_args.language has no effect on run:" in errors


def test_under_a_rubric_an_illegal_move_scores_below_every_finished_game():
    match = replace(
        Match.between(preset(), 0, control("random"), control("random")), trainable=frozenset(preset().roles)
    )
    finished = Trajectory.of(episodes([match])[0])
    erred = replace(finished, stop=Stop.POLICY_ERROR, outcome_rewards={Side.TOWN: -0.1, Side.MAFIA: None})
    ((honest, illegal),) = Rubric({"vote_accuracy": -50, "win": -1}).score_groups([[finished, erred]])
    assert honest.rewards[Side.TOWN] < -1
    assert illegal.rewards == {Side.TOWN: pytest.approx(honest.rewards[Side.TOWN] - 0.1), Side.MAFIA: None}


def test_a_run_with_no_update_says_so_and_a_warm_start_stores_its_advantages(tiny, tmp_path, caplog):
    Run(tiny(), tmp_path / "idle", "reward.judges={win: 0}").train()
    assert "No update was made" in caplog.text
    caplog.clear()
    warm = Run(tiny(), tmp_path / "warm", "warm_start={control: random, steps: 1}", "algorithm.total_steps=1").train()
    assert "No update" not in caplog.text and all("advantages" in game for game in warm.games)


def test_a_moved_runs_settings_mean_its_new_folder(tiny, tmp_path, caplog):
    Run(tiny(), tmp_path / "old", "algorithm.total_steps=1").train()
    new = shutil.move(tmp_path / "old", tmp_path / "new")
    assert load_config(new / "config.yaml").run_dir == str(new) and "is now in" in caplog.text
    assert load_config(new / "config.yaml", ["run_dir=other"]).run_dir == "other"


@pytest.mark.parametrize(
    ("setting", "reused"),
    [("local.dtype=float32", 2), ("local.cache_mb=64", 2), ("local.dtype=bfloat16", 0), ("local.cache_mb=1", 0)],
)
def test_stored_games_are_keyed_on_what_the_settings_came_to(report, saved_run, tmp_path, setting, reused):
    command = ["eval", "--town", f"run:{saved_run}", "--no-controls", "--seeds", "0:2", "--store", tmp_path]
    report(*command, "local.cache_mb=32")
    assert report(*command, "local.cache_mb=32", setting)["games_reused"] == reused


def test_an_interrupted_evaluation_keeps_each_finished_game_and_two_store_it_once(saved_run, tmp_path):
    config = lineup.game_settings(None, ["local.cache_mb=32"], [f"run:{saved_run}"])
    (town,) = lineup.specs([f"run:{saved_run}"], config, Side.TOWN)

    def stop_at_the_third(_):
        if games.played == 3:
            raise RuntimeError

    with Games(config, tmp_path, stop_at_the_third) as games, pytest.raises(RuntimeError):
        list(games.between(town, control("random"), range(40)))
    (path,) = tmp_path.glob("*.jsonl")
    traces = list(read_traces(path))
    assert 3 <= len(traces) < 40
    first, second = (Store(tmp_path / "both", config.game_rules, [town], []) for _ in range(2))
    for store in (first, second, first):
        store.add(traces[0])
    assert len(list(read_traces(first.path))) == 1


def test_out_is_written_through_a_link_and_a_device(mafia, tiny, tmp_path):
    run = Run(tiny(), tmp_path / "run", "algorithm.total_steps=1").train().path
    for command in (["export", "games", run], ["view", run], ["export", "model", run]):
        link, target = (
            tmp_path / f"link-{command[1] == 'games'}-{command[0]}",
            tmp_path / f"{len(list(tmp_path.iterdir()))}",
        )
        link.symlink_to(target)
        assert mafia(*command, "--out", link)[0] == 0
        assert link.is_symlink() and target.stat().st_size
    piped = run_python(
        "-c", "from mafia_workflow.cli import main; main()", "export", "games", run, "--out", "/dev/stdout"
    )
    assert all("messages" in json.loads(line) for line in piped.stdout.splitlines()) and piped.stdout


def test_standard_output_that_is_redirected_to_a_file_holds_the_traces_alone(tmp_path):
    with (tmp_path / "games").open("w") as file:
        command = [program("mafia"), "play", "--seeds", "0:3", "--out", "/dev/stdout"]
        result = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True, check=True)
    assert [game["seed"] for game in read_traces(tmp_path / "games")] == [0, 1, 2]
    assert "games" in result.stderr


def test_a_failed_export_leaves_nothing_and_one_file_cannot_be_two_outputs(mafia, tmp_path):
    mafia("play", "--out", tmp_path / "games")
    assert mafia("export", "games", tmp_path / "games", "--out", tmp_path / "new/folder/chats")[0] == 2
    status, _, errors = mafia("eval", "--csv", tmp_path / "both", "--html", tmp_path / "x/../both")
    assert (status, "both name" in errors) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["games"]


@pytest.mark.parametrize("command", [["eval"], ["league", "--player", "random"], ["audit", "--player", "random"]])
def test_a_billion_seeds_are_refused(mafia, command):
    status, _, errors = mafia(*command, "--seeds", "0:1000000000")
    assert (status, "at most 10,000,000" in errors) == (2, True)


def test_progress_shows_when_the_output_is_redirected(mafia, monkeypatch):
    monkeypatch.setattr(options, "_PROGRESS_SECONDS", 0)
    assert "played 2 of 3" in mafia("play", "--seeds", "0:3")[2]


def test_a_prompt_files_version_may_be_quoted(tmp_path):
    (tmp_path / "prompts").write_text('version: "1"\nask.vote: "Who?"\n')
    assert load_config(None, [f"workflow_args.prompt_file={tmp_path}/prompts"]).workflow_args.phrases == {
        "ask.vote": "Who?"
    }


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("algoritm.total_steps", "mean 'algorithm.total_steps'"),
        ("algorithm.learning_rat", "mean 'algorithm.learning_rate'"),
        ("algorithm.epochs", "Choose from: algorithm.group_size"),
        ("model.min_length", "Choose from: model.temperature"),
        ("temperature", "mean 'model.temperature' or 'auxiliary_model.temperature'"),
    ],
)
def test_a_suggestion_is_a_related_key_or_the_list(key, words):
    with pytest.raises(BadInput, match=words):
        load_config(None, [f"{key}=1"])


def test_train_gives_the_caller_its_environment_back(tiny, tmp_path):
    settings = tiny_settings(tiny(), f"run_dir={tmp_path}", "algorithm.total_steps=1", "evaluation.games=0")
    script = (
        "import os, sys, mafia_workflow as m; m.train(m.load_config('configs/config.yaml', sys.argv[1:]));"
        "print([name for name in os.environ if name.startswith(('RAY_AUTH', 'RAY_ENABLE'))], os.environ['HOME'])"
    )
    result = run_python("-c", script, *settings)
    assert result.stdout.splitlines()[-1] == f"[] {os.environ['HOME']}", result.stderr
