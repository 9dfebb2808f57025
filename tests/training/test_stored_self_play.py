"""What a run stored by 879ef7c means today. It had no report, kept probes in its checkpoint, and pooled its sides."""

import json
import shutil

import pytest

from mafia_workflow import load_config, play
from mafia_workflow.evaluation.run_report import held_out_summary, read_rows
from mafia_workflow.training.plan import Plan
from mafia_workflow.viewer.reports import run_report
from tests.support import ROOT
from tests.training.in_process import Run

RELEASE = "879ef7c"


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def trained_further(stored, tiny):
    run = Run(tiny(), stored.parent / "unused")
    run.path, run.plan = stored, Plan.of(load_config("mine.yaml", ["algorithm.total_steps=3"]))
    return run.train()


def test_its_games_make_the_rows_that_give_its_figures(stored):
    assert held_out_summary(read_rows(stored))["sides"] == summary_of(stored)["sides"]


def test_it_is_viewed_with_a_curve_for_each_side(stored):
    page = run_report(stored)
    curves = [(each["step"], each["side"]) for each in page["summary"]["evaluations"]]
    assert curves == [(0, "town"), (0, "mafia"), (2, "town"), (2, "mafia")]
    assert all(line["win_rate"] is None and "side_win_rate/town" in line for line in page["metrics"])
    assert page["summary"]["probes"] == summary_of(stored)["probes"]


@pytest.mark.parametrize("keeps_step_zero", [True, False])
def test_it_trains_further_with_the_same_before(stored, tiny, monkeypatch, keeps_step_zero):
    """A full tune cannot play step 0 again, so its probes come from the checkpoint."""
    monkeypatch.setattr(Plan, "keeps_step_zero", keeps_step_zero)
    old, games = summary_of(stored), (stored / "games.jsonl").read_bytes()
    new = trained_further(stored, tiny).summary
    assert (stored / "games.jsonl").read_bytes().startswith(games)
    assert [each["before"] for each in new["sides"]] == [each["before"] for each in old["sides"]]
    before, now = (
        {(row["side"], row["probe"]): row["before"] for row in each["probes"]["results"]} for each in (old, new)
    )
    del before["mafia", "silenced"], before["mafia", "mute"]
    assert before.items() <= now.items()
    assert (now["town", "framer"] is not None) is keeps_step_zero


def test_its_export_plays_and_is_not_said_to_have_met_nobody(stored, report):
    assert len(play(town="hf:export", overrides=["local.cache_mb=32"])) == 1
    probes = report("probe", "--player", "hf:export", "--side", "mafia", "--seeds", "50:51", "local.cache_mb=32")
    assert not any("never met" in row["label"] for row in probes["results"])


def test_the_runs_of_all_four_releases_are_compared(tmp_path, report):
    releases = ["v1", "3d1cd62", "f1cfa88", RELEASE]
    for release in releases:
        shutil.copytree(ROOT / "tests/fixtures" / release / "run", tmp_path / release)
    arms = report("compare", *(tmp_path / release for release in releases))["arms"]
    assert [arm["runs"][0]["name"] for arm in arms] == releases
    assert {each["side"] for each in arms[-1]["training"]} == {"town", "mafia"} and arms[-1]["win_rate"] is None
