"""`mafia compare`."""

import json
import shutil

import pytest
from scipy.stats import ttest_ind

from mafia_workflow.evaluation.measures.statistics import difference_of_means


def test_compare_pairs_the_games_and_takes_runs_that_differ_in_seed_for_replicates(runs, report, mafia, tmp_path):
    after = {name: run.summary["after"] for name, run in runs.items()}
    (pair,) = report("compare", runs["a"].path, runs["c"].path)["pairs"]
    assert (pair["over"], pair["games"], pair["difference"]) == ("games", 8, pytest.approx(after["c"] - after["a"]))
    result = report("compare", *(run.path for run in runs.values()))
    assert [arm["name"] for arm in result["arms"]] == ["a + b", "c"]
    assert result["settings"] == {"algorithm.learning_rate": [5e-3, 0.1], "auxiliary_model.path": ["random", "bluff"]}
    (pair,) = result["pairs"]
    assert (pair["over"], pair["difference"]) == ("seeds", pytest.approx(after["c"] - (after["a"] + after["b"]) / 2))
    _, output, _ = mafia("compare", *(run.path for run in runs.values()), "--html", tmp_path / "page.html")
    assert "a + b are replicates" in output and "those games differ in auxiliary_model.path" in output
    assert mafia("compare", runs["a"].path, tmp_path)[0] == mafia("compare", runs["a"].path)[0] == 2


def test_replicates_that_agree_still_have_an_interval_and_other_data_makes_no_replicate(runs, report, tmp_path):
    def copy(name, run, seed, **progress):
        folder = shutil.copytree(runs[run].path, tmp_path / name)
        settings = folder / "config.yaml"
        settings.write_text(settings.read_text().replace("\nseed: 0\n", f"\nseed: {seed}\n"))
        for path in folder.glob("checkpoints/*/progress.json"):
            path.write_text(json.dumps(json.loads(path.read_text()) | progress))
        return folder

    (pair,) = report("compare", runs["a"].path, copy("same", "a", 5), runs["c"].path)["pairs"]
    assert pair["over"] == "seeds" and pair["high"] - pair["low"] > 0.2
    result = report("compare", runs["a"].path, copy("other", "a", 5, seeds_sha256="0" * 64))
    assert len(result["arms"]) == 2 and list(result["settings"]) == ["the content of data files"]


def test_the_interval_over_training_seeds_is_students():
    first, second = [0.5, 0.54, 0.47], [0.6, 0.66]
    assert difference_of_means(first, second)[1:] == pytest.approx(ttest_ind(second, first).confidence_interval())
