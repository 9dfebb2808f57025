"""`mafia sweep` and `mafia exploit`, on the real loop and worker without Ray."""

import json

import pytest
import yaml

from mafia_workflow.cli.sweep import split_values
from mafia_workflow.config import parse_config
from mafia_workflow.errors import RunFailed
from tests.support import ROOT
from tests.without_ray import train_without_ray


@pytest.fixture
def settings(tiny, tmp_path):
    content = {
        "model": {"path": tiny()},
        "dataset": {"train": f"{ROOT}/data/train.jsonl", "eval": f"{ROOT}/data/eval.jsonl"},
        "workflow_args": {"preset": "mini", "prompt": "compact", "answer": "choice"},
        "rules": {"speech": "claims", "discussion_rounds": 0},
        "auxiliary_model": {"path": "random"},
        "algorithm": {"batch_size": 2, "group_size": 2, "total_steps": 2},
        "evaluation": {"games": 0, "probe_games": 0},
        "monitors": [],
        "local": {"cache_mb": 32},
    }
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(content))
    return tmp_path / "tiny.yaml"


@pytest.fixture
def steps(monkeypatch):
    return train_without_ray(monkeypatch)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0, 1,2", ["0", "1", "2"]),
        ("[a,b],[c]", ["[a,b]", "[c]"]),
        ('{win: 1, "a},b": 2},win', ['{win: 1, "a},b": 2}', "win"]),
        (r"'a,b',a\,b", ["'a,b'", "a,b"]),
        ("bob's,ann's", ["bob's", "ann's"]),
    ],
)
def test_commas_mean_what_they_mean_in_hydra(text, values):
    assert split_values(text) == values


@pytest.mark.slow
def test_a_sweep_passes_over_a_failure_stops_at_ctrl_c_and_trains_nothing_twice(mafia, settings, steps, tmp_path):
    command = ["sweep", "--config", settings, "--out", tmp_path / "study", "algorithm.estimator=grpo,rloo", "seed=0,1"]
    names = [f"algorithm.estimator-{name}_seed-{seed}" for seed in (0, 1) for name in ("grpo", "rloo")]
    steps.faults = {(names[1], 2): KeyboardInterrupt(), (names[2], 1): RunFailed("No luck.")}
    assert mafia(*command)[0] == 1 and steps == [(names[0], 1), (names[0], 2), (names[1], 1)]
    status, _, errors = mafia(*command)
    assert (status, "No luck." in errors, "1 of 4 runs failed" in errors, steps[-1]) == (1, True, True, (names[3], 2))
    status, output, _ = mafia(*command[:-2], *reversed(command[-2:]))
    assert (status, output.count("finished before")) == (0, 3)
    assert sorted(steps) == sorted((name, step) for name in names for step in (1, 2))
    stored = parse_config(tmp_path / "study" / names[3] / "config.yaml")
    assert (stored.seed, stored.algorithm.estimator) == (1, "rloo")
    status, _, errors = mafia(*command, "lora.rank=2")
    assert (status, "differs in lora.rank" in errors) == (2, True)


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("algorithm.estimator=grpo,gpro", "With algorithm.estimator=gpro"),
        ("auxiliary_model.path=random,./no-model", "With auxiliary_model.path=./no-model"),
        ("algorithm.learning_rate=1e-3,0.001", "the same as with"),
        ("seed=0,", "an empty value"),
        ("run_dir=a,b", "--out"),
    ],
)
def test_every_combination_is_checked_before_one_starts(mafia, settings, steps, tmp_path, override, words):
    status, _, errors = mafia("sweep", "--config", settings, "--out", tmp_path / "study", override)
    assert (status, steps, (tmp_path / "study").exists()) == (2, [], False) and words in errors


def test_a_sweep_notices_that_a_finished_runs_judge_was_edited(mafia, settings, steps, tmp_path):
    judge = tmp_path / "judge.py"
    judge.write_text("def score(trace, seat):\n    return 1.0\n")
    command = ["sweep", "--config", settings, "--out", tmp_path / "study", "seed=0,1"]
    command += ["algorithm.total_steps=1", f"reward.judges.{judge}:score=1"]
    assert mafia(*command)[0] == 0
    judge.write_text("def score(trace, seat):\n    return -1.0\n")
    status, _, errors = mafia(*command)
    assert (status, "the code of" in errors, "judge.py" in errors) == (2, True, True)


def test_values_that_read_alike_get_folders_of_their_own(mafia, settings, tmp_path):
    mixes = "opponents.mix=[bluff,random],[bluff, random, babble],{bluff: 1},{bluff: 1 }"
    command = ["sweep", "--config", settings, "--out", tmp_path, "--dry-run"]
    assert "the same as with" in mafia(*command, mixes)[2]
    status, output, _ = mafia(*command, "workflow_args.phrases={ask.vote: 'Who?'},{ask.vote: 'Who!'}")
    assert status == 0 and len({line.split()[0] for line in output.splitlines() if "to train" in line}) == 2


@pytest.mark.slow
def test_an_exploiter_trains_under_its_targets_rules_and_other_rules_must_be_asked_for(
    mafia, settings, steps, tmp_path
):
    target = tmp_path / "town"
    own = [
        "algorithm.total_steps=1",
        "opponents.mix=[bluff]",
        "partners.mix=[trusting]",
        "algorithm.listening_coefficient=1",
    ]
    assert mafia("train", "--config", settings, f"run_dir={target}", *own)[0] == 0
    assert "evaluation.games is 0" in mafia("exploit", target)[2]
    status, _, errors = mafia("exploit", target, "evaluation.games=2", "rules.discussion_rounds=1")
    assert (status, "rules.discussion_rounds was 0 and is 1" in errors) == (2, True)
    status, output, errors = mafia("exploit", target, "evaluation.games=2")
    assert status == 0, errors
    games = [json.loads(line) for line in (tmp_path / "town-exploit/games.jsonl").read_text().splitlines()]
    games = [game for game in games if game["context"].get("phase") in ("train", "eval")]
    seats = {(seat["role"] == "mafia", seat["player"]) for game in games for seat in game["seats"]}
    assert seats == {(True, "policy"), (False, f"run:{target}@1")}
    assert {(game["rules"]["players"], game["rules"]["discussion_rounds"]) for game in games} == {(4, 0)}
    last = [game["outcome"] == "mafia" for game in games[-2:]]
    assert f"a fresh Mafia wins {sum(last) / 2:.1%} of 2 held-out games" in output
