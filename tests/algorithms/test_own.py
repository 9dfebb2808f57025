"""A researcher's own loss and estimator."""

import shutil
from pathlib import Path

import pytest
import torch

from mafia_workflow.checkpoint_format import saved_steps
from mafia_workflow.errors import BadInput, RunFailed
from tests.training.in_process import Run, outcome_of
from tests.training.lab import CHAT, TEXT, Lab, samples


@pytest.fixture
def mine(tmp_path):
    """A copy for each test, since the file counts its calls."""
    return shutil.copy(Path(__file__).with_name("mine.py"), tmp_path)


def test_plain_reinforce_has_the_first_gradient_of_ppo(tiny, mine):
    built_in, own = (Lab(tiny(), *TEXT, f"algorithm.loss={name}") for name in ("ppo", f"{mine}:my_loss"))
    batch = samples(built_in.episodes())
    assert built_in.gradient(batch).norm() > 1e-3
    torch.testing.assert_close(own.gradient(batch), built_in.gradient(batch))


def test_a_loss_sees_whole_turns_logs_what_it_likes_and_cannot_change_the_other_terms(tiny, mine):
    settings = [CHAT, *TEXT, "local.pass_tokens=32", "algorithm.entropy_coefficient=0.1"]
    lab = Lab(tiny(), *settings, f"algorithm.loss={mine}:inspecting")
    batch = samples(lab.episodes())
    turns = [[target.decision for target in sample.targets] for sample in batch]
    lengths = [own.count(turn) for own in turns for turn in own]
    metrics = lab.accumulate(batch)
    assert metrics["policy/turn_length"] == pytest.approx(sum(lengths) / len(lengths))
    assert metrics["policy/one"] == pytest.approx(1)
    assert metrics["loss/entropy"] == pytest.approx(-0.1 * metrics["entropy"]) and metrics["entropy"] > 0


def test_an_estimator_that_subtracts_the_mean_is_dr_grpo(tiny, tmp_path, mine):
    own, built_in = (
        Run(tiny(), tmp_path / str(place), f"algorithm.estimator={name}").train()
        for place, name in enumerate([f"{mine}:centred", "dr_grpo"])
    )
    assert outcome_of(own.path) == outcome_of(built_in.path)


def test_an_estimator_may_give_turns_their_own_advantages(tiny, tmp_path, mine):
    run = Run(tiny(), tmp_path / "run", f"algorithm.estimator={mine}:last_vote", "algorithm.total_steps=1").train()
    lasts = [game["decisions"][-1] for game in run.games if game["decisions"][-1]["call"]]
    assert lasts and all(turn["bonus"] == 2 for turn in lasts)
    assert (run.metrics[0]["trained_tokens"], run.metrics[0]["loss"]) == (len(lasts), pytest.approx(-2))


@pytest.mark.parametrize(
    ("key", "name", "words"),
    [
        ("loss", "averaged", r"the shape \[\]"),
        ("loss", "nan", "NaN"),
        ("loss", "nan_gradient", "gradient with a NaN"),
        ("loss", "detached", "no gradient"),
        ("loss", "raising", r"ZeroDivisionError.*mine\.py, line"),
        ("loss", "exiting", "SystemExit"),
        ("estimator", "too_few", "a list of 4"),
        ("estimator", "nan_advantages", "finite number"),
        ("estimator", "strangers", "decision's index"),
        ("estimator", "raising", "ZeroDivisionError"),
    ],
)
def test_a_fault_stops_the_run_with_the_functions_name_and_saves_the_step_before(
    tiny, tmp_path, mine, key, name, words
):
    run = Run(tiny(), tmp_path / "run", f"algorithm.{key}={mine}:{name}", "local.pass_tokens=100000")
    with pytest.raises(RunFailed, match=f"mine.py:{name} .*{words}"):
        run.train()
    assert saved_steps(run.path) == [1]


@pytest.mark.parametrize(("given", "words"), [("gpso", "Did you mean 'gspo'"), ("none.py:f", "cannot be loaded")])
def test_a_loss_that_cannot_be_found_is_refused_before_the_run(tiny, tmp_path, given, words):
    with pytest.raises(BadInput, match=f"algorithm.loss: .*{words}"):
        Run(tiny(), tmp_path, f"algorithm.loss={given}")
