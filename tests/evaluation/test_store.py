"""The store of finished games."""

import pytest

from mafia_workflow import read_traces
from mafia_workflow.evaluation import lineup
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.store import Store
from mafia_workflow.rules import Side
from tests.support import control

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("setting", "reused"),
    [("local.dtype=float32", 2), ("local.cache_mb=64", 2), ("local.dtype=bfloat16", 0), ("local.cache_mb=1", 0)],
)
def test_stored_games_are_keyed_on_what_the_settings_came_to(report, saved_run, tmp_path, setting, reused):
    command = ["eval", "--town", f"run:{saved_run}", "--no-controls", "--seeds", "0:2", "--store", tmp_path]
    report(*command, "local.cache_mb=32")
    assert report(*command, "local.cache_mb=32", setting)["games_reused"] == reused


def test_an_interrupted_evaluation_keeps_each_finished_game_and_two_store_it_once(saved_run, tmp_path):
    config = lineup.game_settings(None, ["local.cache_mb=32"], [f"run:{saved_run}"])
    (town,) = lineup.specs([f"run:{saved_run}"], config, Side.TOWN)

    def stop_at_the_third(_):
        if games.played == 3:
            raise RuntimeError

    with Games(config, tmp_path, stop_at_the_third) as games, pytest.raises(RuntimeError):
        list(games.between(town, control("random"), range(40)))
    (path,) = tmp_path.glob("*.jsonl")
    traces = list(read_traces(path))
    assert 3 <= len(traces) < 40
    first, second = (Store(tmp_path / "both", config.game_rules, [town], []) for _ in range(2))
    for store in (first, second, first):
        store.add(traces[0])
    assert len(list(read_traces(first.path))) == 1
