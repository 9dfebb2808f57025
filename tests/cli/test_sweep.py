"""`mafia sweep`, on the real loop and worker without Ray."""

import pytest

from mafia_workflow.cli.sweep import split_values
from mafia_workflow.config import parse_config
from mafia_workflow.errors import RunFailed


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
