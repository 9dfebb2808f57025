"""A run folder that is moved, finished, or trained further."""

import shutil

import pytest

from mafia_workflow import BadInput, load_config
from tests.training.in_process import Run, outcome_of

pytestmark = pytest.mark.slow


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


def test_a_finished_run_goes_on_as_if_it_had_never_stopped(tiny, tmp_path):
    Run(tiny(), tmp_path / "extended", "algorithm.total_steps=1").train()
    with pytest.raises(BadInput, match=r"raise algorithm\.total_steps above 1"):
        Run(tiny(), tmp_path / "extended", "algorithm.total_steps=1").train()
    with pytest.raises(BadInput, match=r"lora\.rank was"):
        Run(tiny(), tmp_path / "extended", "lora.rank=2").train()
    extended, steady = (Run(tiny(), tmp_path / name).train() for name in ("extended", "steady"))
    assert outcome_of(extended.path) == outcome_of(steady.path)


def test_an_annealed_run_goes_on_and_one_with_no_checkpoint_is_left_as_it_is(tiny, tmp_path):
    for steps in (1, 2):
        run = Run(tiny(), tmp_path, f"algorithm.total_steps={steps}", "algorithm.anneal_steps=1").train()
    before = outcome_of(tmp_path)["figures"], run.games
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(BadInput, match="no whole checkpoint"):
        Run(tiny(), tmp_path, "algorithm.total_steps=3", "algorithm.anneal_steps=1").train()
    assert (len(before[0]), run.games, (tmp_path / "summary.json").exists()) == (3, before[1], True)


def test_the_end_of_annealing_can_move_until_annealing_begins(tiny, tmp_path):
    def stopped(steps, before_step):
        with pytest.raises(ZeroDivisionError):
            Run(tiny(), tmp_path, f"algorithm.total_steps={steps}", "algorithm.anneal_steps=2").train(
                lambda step: 1 / (step - before_step)
            )

    stopped(2000, before_step=2)
    stopped(3, before_step=3)
    with pytest.raises(BadInput, match="annealing ends was 3"):
        Run(tiny(), tmp_path, "algorithm.total_steps=4", "algorithm.anneal_steps=2").train()
