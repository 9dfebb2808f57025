"""Seed files whose rows have rules of their own."""

import itertools
import json

import pytest

from mafia_workflow import BadInput, Rules, load_config
from mafia_workflow.training.dataset import read_dataset
from tests.training.in_process import ONE_STEP, Run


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
        tiny(), tmp_path / "run", *ONE_STEP, *files, "dataset.rules_by_row=true", "workflow_args.trainable_target=mafia"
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


def test_tables_are_not_compared_with_each_other(tmp_path, monkeypatch):
    rows = (json.dumps({"seed": n, "rules": {"speech_limit": 100 + n}}) + "\n" for n in range(300))
    (tmp_path / "train.jsonl").write_text("".join(rows))
    config = load_config(None, [f"dataset.train={tmp_path}/train.jsonl", "dataset.rules_by_row=true"])
    comparisons, equals = itertools.count(), Rules.__eq__
    monkeypatch.setattr(Rules, "__eq__", lambda one, other: next(comparisons) >= 0 and equals(one, other))
    assert len({deal.table.name for deal in read_dataset(config)[0]}) == 300
    assert next(comparisons) < 1000
