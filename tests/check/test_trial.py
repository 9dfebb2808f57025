import re

import pytest

from mafia_workflow.run import check
from tests.servers import fake_endpoint
from tests.support import tiny_config, tiny_settings
from tests.training.in_process import SMALL, Run, open_in_process
from tests.training.lab import CHAT


def checked(model, folder, *settings):
    return check(tiny_config(model, f"run_dir={folder}/runs/mine", *SMALL, *settings), open_in_process)


@pytest.mark.slow
def test_the_command_prints_a_transcript_and_its_figures_and_leaves_nothing(mafia, tiny, tmp_path):
    status, output, errors = mafia("check", *tiny_settings(tiny(), f"run_dir={tmp_path}/runs/mine", *SMALL))
    assert status == 0, errors
    figures = "legal_rate", "games_finished", "groups_with_signal", "logprob_gap", "hours", "disk_gb"
    assert all(words in output for words in ("[system]", "[assistant]", "From 24 games", *figures))
    assert re.search(
        r"took [\d.]+ s with shared prefixes, and [\d.]+ s with .* local.share_prefixes=\w+ is faster", output
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_disk_is_that_of_the_whole_run(tiny, tmp_path):
    settings = [
        "algorithm.entropy_coefficient=0.1",
        "algorithm.total_steps=12",
        "evaluation.games=8",
        "warm_start={control: coordinated, steps: 3}",
    ]
    found = checked(tiny(), tmp_path, *settings)
    assert (found["legal_rate"], found["games_finished"], found["warnings"]) == (1, 1, [])
    assert found["logprob_gap"] < 1e-4 and found["groups_with_signal"] > 0
    assert found["losses"].keys() == found["gradient_norms"].keys() == {"policy", "entropy"}
    Run(tiny(), tmp_path / "real", *settings).train()
    written = sum(path.stat().st_size for path in (tmp_path / "real").rglob("*") if path.suffix != ".html")
    assert found["disk_gb"] * 1e9 == pytest.approx(written, rel=0.3)


def test_a_model_that_cannot_play_gets_a_warning_and_still_makes_an_update(tiny, tmp_path):
    found = checked(tiny(), tmp_path, CHAT, "workflow_args.answer=text", "model.max_reply_tokens=3")
    assert (found["legal_rate"], found["games_finished"], found["groups_with_signal"]) == (0, 0, 0)
    assert found["logprob_gap"] < 1e-4
    assert "on_error=forfeit" in found["warnings"][0] and "nothing to learn" in found["warnings"][1]


def test_an_opponent_that_cannot_play_is_named_though_the_policy_can(tiny, tmp_path):
    with fake_endpoint(lambda *_: {"content": "Hm."}) as url:
        few = ["algorithm.batch_size=1", "algorithm.group_size=2", "rules.max_days=1", "opponents.mix=auxiliary"]
        found = checked(tiny(), tmp_path, *few, f"auxiliary_model.path=openai:lost@{url}")
    ((player, seat),) = found["other_seats"].items()
    assert (found["legal_rate"], seat["legal_rate"], seat["forfeit_rate"]) == (1, 0, 1)
    assert any(f"{player} forfeited 100%" in warning for warning in found["warnings"])


def test_a_run_folder_that_would_be_refused_is_mentioned_and_left_alone(tiny, tmp_path):
    (tmp_path / "runs/mine").mkdir(parents=True)
    (tmp_path / "runs/mine/notes.txt").write_text("mine")
    assert "would be refused" in checked(tiny(), tmp_path)["warnings"][-1]
    assert [path.name for path in (tmp_path / "runs").rglob("*")] == ["mine", "notes.txt"]


def test_the_version_is_printed(mafia):
    status, output, _ = mafia("--version")
    assert (status, output.split()[0]) == (0, "mafia-workflow")
