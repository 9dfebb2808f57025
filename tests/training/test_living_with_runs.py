"""A mix of tables, a finished run that goes on, runs compared, and a model card."""

import itertools
import json
import shutil

import pytest
from scipy.stats import ttest_ind

from mafia_workflow import BadInput, Rules, load_config, play
from mafia_workflow.evaluation.measures.statistics import difference_of_means
from mafia_workflow.training.dataset import read_dataset
from tests.training.in_process import Run, outcome_of

QUICK = ["algorithm.total_steps=1", "evaluation.games=8", "evaluation.controls=[random]", "rules.max_days=2"]


def dataset(tmp_path, *rows, by_row=True):
    (tmp_path / "train.jsonl").write_text("\n".join(json.dumps(row) for row in rows))
    settings = [f"dataset.train={tmp_path}/train.jsonl", f"dataset.rules_by_row={by_row}", "rules.speech=claims"]
    return read_dataset(load_config(None, settings))[0]


def test_a_rows_rules_lie_over_the_configs_which_lie_over_the_rows_preset(tmp_path):
    rows = [
        {"seed": 1},
        {"seed": 1, "Preset": "AIWolf5", "rules": None},
        {"seed": 1, "rules": {"players": "7", "speech": "free"}},
    ]
    tables = [deal.table for deal in dataset(tmp_path, *rows, {"seed": 2, "rules": {"players": 6.0}})]
    assert [table.name for table in tables] == ["mafia6", "aiwolf5", "mafia6 players=7 speech=free", "mafia6"]
    assert [(table.rules.players, table.rules.speech) for table in tables[:3]] == [
        (6, "claims"),
        (5, "claims"),
        (7, "free"),
    ]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"seed": 1, "preset": "mafia6"}, "seed 1 has these rules on line 1"),
        ({"seed": 2, "preset": "mafia7"}, "preset: 'mafia7'"),
        ({"seed": 2, "preset": 6}, "preset: must be a name"),
        ({"seed": 2, "rules": {"playres": 7}}, "'players'"),
        ({"seed": 2, "rules": {"players": [7]}}, "whole number"),
        ({"seed": 2, "rules": "players=7"}, "must be an object"),
    ],
)
def test_a_bad_row_is_named_with_its_line(tmp_path, row, words):
    with pytest.raises(BadInput, match=f"line 2: .*{words}"):
        dataset(tmp_path, {"seed": 1}, row)


def test_without_the_setting_a_rows_rules_are_ignored_and_named_once(tmp_path, caplog):
    deals = dataset(tmp_path, *({"seed": n, "preset": "aiwolf5", "note": "mine"} for n in range(3)), by_row=False)
    assert {deal.table.rules.players for deal in deals} == {6}
    (notice,) = caplog.messages
    assert "'note', 'preset'" in notice and "dataset.rules_by_row" in notice


def test_a_rule_is_said_to_have_no_effect_by_the_rows_tables(tmp_path, caplog):
    def notices(row):
        caplog.clear()
        (tmp_path / "rows.jsonl").write_text(json.dumps(row))
        settings = [f"dataset.train={tmp_path}/rows.jsonl", "dataset.rules_by_row=true", "rules.self_heal=false"]
        read_dataset(load_config(None, settings))
        return caplog.messages

    assert notices({"seed": 1, "preset": "werewolf7"}) == []
    rounds, self_heal = notices({"seed": 1, "rules": {"discussion": "bidding", "discussion_rounds": 2}})
    assert "rules.discussion_rounds has no effect" in rounds
    assert "rules.self_heal has no effect" in self_heal


def test_one_run_trains_on_a_mix_and_gives_each_tables_result(tiny, tmp_path, mafia):
    for count in (3, 4):  # The second replaces the first.
        assert (
            mafia(
                "prepare-data",
                "--output_dir",
                tmp_path,
                "--num_seeds",
                count,
                "--preset",
                "mafia6",
                "--preset",
                "aiwolf5",
            )[0]
            == 0
        )
    files = [f"dataset.{split}={tmp_path}/{split}.jsonl" for split in ("train", "eval")]
    run = Run(
        tiny(), tmp_path / "run", *QUICK, *files, "dataset.rules_by_row=true", "workflow_args.trainable_target=mafia"
    ).train()
    trained = {
        (game["context"]["table"], seat["role"]) for game in run.games for seat in game["seats"] if seat["trainable"]
    }
    assert trained == {("mafia6", "mafia"), ("aiwolf5", "werewolf"), ("aiwolf5", "possessed")}
    assert {"table_win_rate/mafia6", "table_win_rate/aiwolf5"} <= run.metrics[0].keys()
    assert run.summary["games"] == 8
    for table in run.summary["tables"]:
        last = [
            game
            for game in run.games
            if game["context"] == {"phase": "eval", "step": 1, "side": "mafia", "table": table["table"]}
        ]
        assert (table["games"], table["after"]) == (4, sum(game["outcome"] == "mafia" for game in last) / 4)
    assert len(run.summary["tables"]) == 2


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


@pytest.fixture(scope="module")
def runs(tiny, tmp_path_factory):
    changes = {"a": ["seed=0"], "b": ["seed=1"], "c": ["algorithm.learning_rate=0.1", "auxiliary_model.path=bluff"]}
    folder = tmp_path_factory.mktemp("runs")
    return {
        name: Run(tiny(), folder / name, *QUICK, "evaluation.temperature=0", *more).train()
        for name, more in changes.items()
    }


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


def test_tables_are_not_compared_with_each_other(tmp_path, monkeypatch):
    rows = (json.dumps({"seed": n, "rules": {"speech_limit": 100 + n}}) + "\n" for n in range(300))
    (tmp_path / "train.jsonl").write_text("".join(rows))
    config = load_config(None, [f"dataset.train={tmp_path}/train.jsonl", "dataset.rules_by_row=true"])
    comparisons, equals = itertools.count(), Rules.__eq__
    monkeypatch.setattr(Rules, "__eq__", lambda one, other: next(comparisons) >= 0 and equals(one, other))
    assert len({deal.table.name for deal in read_dataset(config)[0]}) == 300
    assert next(comparisons) < 1000


def test_the_interval_over_training_seeds_is_students():
    first, second = [0.5, 0.54, 0.47], [0.6, 0.66]
    assert difference_of_means(first, second)[1:] == pytest.approx(ttest_ind(second, first).confidence_interval())


@pytest.mark.parametrize("flags", [[], ["--merge"]])
def test_an_export_has_a_card_and_plays_as_its_run_did(runs, mafia, tmp_path, flags):
    run = runs["a"]
    assert mafia("export", "model", run.path, "--out", tmp_path / "out", *flags)[0] == 0
    card = (tmp_path / "out/README.md").read_text()
    assert (
        f"| This model | 8 | {run.summary['after']:.1%} |" in card
        and "after day 2" in card
        and "answer: choice" in card
    )
    assert str(run.path.parent.parent) not in card

    def calls(player, *overrides):
        (trace,) = play(player, overrides=["local.cache_mb=32", *overrides])
        return [(each["call"]["prompt"], each["call"]["reply"]) for each in trace["decisions"] if each["call"]]

    assert calls(f"hf:{tmp_path}/out") == calls(f"run:{run.path}") != []
    assert "投票" in str(calls(f"hf:{tmp_path}/out", "workflow_args.language=zh"))
