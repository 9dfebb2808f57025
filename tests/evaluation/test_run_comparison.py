"""`mafia compare`."""

import csv
import json
import shutil
from types import SimpleNamespace

import pytest
import yaml
from scipy.stats import t, ttest_ind

from mafia_workflow.evaluation.measures.statistics import (
    difference_of_means,
    replicated_difference,
    replicates_interval,
)
from tests.training.in_process import ONE_STEP, Run


def test_compare_pairs_the_games_and_takes_runs_that_differ_in_seed_for_replicates(runs, report, mafia, tmp_path):
    after = {name: run.summary["after"] for name, run in runs.items()}
    (pair,) = report("compare", runs["a"].path, runs["c"].path)["pairs"]
    assert (pair["over"], pair["games"], pair["difference"]) == ("games", 8, pytest.approx(after["c"] - after["a"]))
    result = report("compare", *(run.path for run in runs.values()))
    assert [arm["name"] for arm in result["arms"]] == [f"algorithm.learning_rate={rate}" for rate in (0.005, 0.1)]
    assert result["settings"] == {"algorithm.learning_rate": [5e-3, 0.1], "auxiliary_model.path": ["random", "bluff"]}
    (pair,) = result["pairs"]
    assert (pair["over"], pair["difference"]) == ("seeds", pytest.approx(after["c"] - (after["a"] + after["b"]) / 2))
    _, output, _ = mafia("compare", *(run.path for run in runs.values()), "--html", tmp_path / "page.html")
    assert (
        "rate=0.1 has one training seed, so it has no interval" in output
        and "those games differ in auxiliary_model.path" in output
    )
    assert mafia("compare", runs["a"].path, tmp_path)[0] == mafia("compare", runs["a"].path)[0] == 2


@pytest.fixture
def copy(runs, tmp_path):
    """Copies a run, as if it had had another seed."""

    def copied(name, run, seed, **progress):
        folder = shutil.copytree(runs[run].path, tmp_path / name)
        settings = folder / "config.yaml"
        settings.write_text(settings.read_text().replace("\nseed: 0\n", f"\nseed: {seed}\n"))
        for path in folder.glob("checkpoints/*/progress.json"):
            path.write_text(json.dumps(json.loads(path.read_text()) | progress))
        return folder

    return copied


def test_a_folder_of_runs_gives_each_arm_its_band_its_probes_and_their_warnings(copy, mafia, report, tmp_path):
    for name, run, seed, after in [("a0", "a", 0, 0.5), ("a1", "a", 1, 0.7), ("deeper/c0", "c", 0, 0.9)]:
        path = copy(f"study/{name}", run, seed) / "summary.json"
        result = {"side": "town", "probe": "mimic", "label": "Its mimic", "before": 0.4, "after": after, "games": 200}
        probes = {"verdict": "It has a tell.", "warnings": ["tell"] * (run == "c"), "results": [result]}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"probes": probes}))
    (tmp_path / "study/figures").mkdir()
    (tmp_path / "study/config.yaml").write_text("seed: 1")
    twice, once = report("compare", tmp_path / "study")["arms"]
    assert (twice["seeds"], [each["step"] for each in twice["held_out"]]) == ([0, 1], [0, 1])
    assert all(each["high"] - each["low"] > 0.2 for each in (*twice["held_out"], *twice["training"]))
    assert {each["low"] for each in (once, *once["held_out"], *once["training"], *once["probes"])} == {None}
    assert (twice["probes"][0]["win_rate"], once["warnings"]) == (pytest.approx(0.6), ["tell"])
    _, output, errors = mafia("compare", tmp_path / "study", "--csv", tmp_path / "table.csv")
    assert "figures is not a run" in errors and "90.0% (no interval)" in output
    assert output.splitlines()[-1].endswith("warn of: tell.") and "It has a tell." in output
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert [(row["win_rate"], row["warnings"]) for row in rows if row["row"] == "probe"] == [
        ("0.6", ""),
        ("0.9", "tell"),
    ]
    assert float(rows[0]["win_rate"]) == twice["win_rate"] and rows[-1]["row"] == "pair"


def test_replicates_that_agree_still_have_an_interval_and_other_data_makes_no_replicate(runs, report, copy):
    (pair,) = report("compare", runs["a"].path, copy("same", "a", 5), runs["c"].path)["pairs"]
    assert pair["over"] == "seeds" and pair["high"] - pair["low"] > 0.2
    result = report("compare", runs["a"].path, copy("other", "a", 5, seeds_sha256="0" * 64))
    assert len(result["arms"]) == 2 and list(result["settings"]) == ["the content of data files"]


def test_the_interval_over_training_seeds_is_students():
    first, second = [0.5, 0.54, 0.47], [0.6, 0.66]
    assert difference_of_means(first, second)[1:] == pytest.approx(ttest_ind(second, first).confidence_interval())
    assert replicates_interval(first, 10**6) == pytest.approx(t.interval(0.95, 2, 0.50333333, 0.02027588))


def test_a_difference_of_replicates_is_established_only_over_both_games_and_seeds():
    def arm(*wins, games=100):
        return [[game < count for game in range(games)] for count in wins]

    assert replicated_difference(arm(50, 51, 52), arm(70, 71, 72)).established
    spread = replicated_difference(arm(50, 51, 52), arm(45, 71, 97))
    assert spread.p_value == pytest.approx(ttest_ind([50, 51, 52], [45, 71, 97]).pvalue) and spread.low < 0
    # Five games of five are no more established by replicates that agree than by one run each.
    assert not replicated_difference(arm(0, 0, games=5), arm(5, 5, games=5)).established


def with_settings(run, folder, **sections):
    """A copy of a finished run, as if it had been trained with another seed and these settings."""
    shutil.copytree(run.path, folder)
    settings = yaml.safe_load((folder / "config.yaml").read_text())
    for section, changes in sections.items():
        settings[section] |= changes
    (folder / "config.yaml").write_text(yaml.safe_dump(settings | {"seed": len(list(folder.parent.iterdir()))}))
    return folder


@pytest.mark.parametrize(
    ("opponent", "sections", "setting", "unlike"),
    [
        (None, {"model": {"temperature": 2}}, "model.temperature", "auxiliary_model.temperature"),
        ("random", {"model": {"temperature": 2}}, "model.temperature", None),
        (None, {"workflow_args": {"labels": "relative"}}, "workflow_args.labels", "workflow_args.labels"),
        ("openai:m@http://127.0.0.1:9", {"hosted": {"extra_body": {"a": 1}}}, "hosted.extra_body", "hosted.extra_body"),
        ("random", {"local": {"engine": "vllm"}}, "local.engine", None),
    ],
)
def test_runs_that_could_differ_are_no_replicates(runs, tmp_path, report, opponent, sections, setting, unlike):
    settings = yaml.safe_load((runs["a"].path / "config.yaml").read_text())
    settings["auxiliary_model"] = {"path": opponent}
    first = with_settings(runs["a"], tmp_path / "first")
    (first / "config.yaml").write_text(yaml.safe_dump(settings))
    with_settings(SimpleNamespace(path=first), tmp_path / "second", **sections)
    found = report("compare", tmp_path)
    assert len(found["arms"]) == 2 and setting in found["settings"]
    assert found["pairs"][0]["unlike"] == ([unlike] if unlike else [])


def test_runs_in_other_precisions_are_no_replicates(runs, tiny, tmp_path, report):
    half = Run(
        tiny(), tmp_path / "half", *ONE_STEP, "evaluation.temperature=0", "seed=1", "local.dtype=bfloat16"
    ).train()
    assert report("compare", runs["a"].path, half.path)["settings"] == {"local.dtype": ["float32", "bfloat16"]}


def test_self_play_has_no_figure_of_both_sides_together(tiny, tmp_path):
    run = Run(tiny(), tmp_path / "run", *ONE_STEP, "workflow_args.trainable_target=both").train()
    (line,) = run.metrics
    assert line["win_rate"] is line["reward"] is run.summary["after"] is None and "eval_win_rate" not in line
    assert {"side_win_rate/town", "side_win_rate/mafia", "eval_win_rate/town", "eval_win_rate/mafia"} <= line.keys()
    assert {(each["side"], each["games"]) for each in run.summary["evaluations"]} == {("town", 8), ("mafia", 8)}
