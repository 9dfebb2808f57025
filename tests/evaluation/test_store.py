"""The store of finished games."""

from types import SimpleNamespace

import pytest

from mafia_workflow import evaluate, read_traces
from mafia_workflow.evaluation import arguments, progress
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.store import Store
from mafia_workflow.rules import Side
from mafia_workflow.workflow.player_names import PlayerName
from tests.servers import fake_endpoint
from tests.support import between, control, options_in


@pytest.mark.parametrize(
    ("setting", "reused"),
    [("local.dtype=float32", 2), ("local.cache_mb=64", 2), ("local.dtype=bfloat16", 0), ("local.cache_mb=1", 0)],
)
def test_stored_games_are_keyed_on_what_the_settings_came_to(report, saved_run, tmp_path, setting, reused):
    command = ["eval", "--town", f"run:{saved_run}", "--no-controls", "--seeds", "0:2", "--store", tmp_path]
    report(*command, "local.cache_mb=32")
    assert report(*command, "local.cache_mb=32", setting)["games_reused"] == reused


def test_an_interrupted_evaluation_keeps_each_finished_game_and_two_store_it_once(saved_run, tmp_path):
    config = arguments.game_settings(None, ["local.cache_mb=32"], [PlayerName(str(saved_run), "run")])
    (town,) = arguments.specs([PlayerName(str(saved_run), "run")], config, Side.TOWN)

    def stop_at_the_third(_):
        if games.played == 3:
            raise RuntimeError

    with Games(config, tmp_path, stop_at_the_third) as games, pytest.raises(RuntimeError):
        list(games.of(between(config.game_rules, 0, town, control("random")).lineup, range(40)))
    (path,) = tmp_path.glob("*.jsonl")
    traces = list(read_traces(path))
    assert 3 <= len(traces) < 40
    first, second = (Store(tmp_path / "both.jsonl") for _ in range(2))
    for store in (first, second, first):
        store.add(traces[0])
    assert len(list(read_traces(first.path))) == 1


@pytest.fixture
def served(tmp_path):
    """Evaluates an endpoint. Returns how many games were played, and how many reused."""
    with fake_endpoint(lambda body, _: {"content": options_in(body["messages"])[0]}) as url:

        def counts(seeds="0:3", **options):
            options = {"preset": "mini", "overrides": ["rules.discussion_rounds=0"], "controls": False} | options
            found = evaluate(f"openai:m@{url}", seeds=seeds, store=tmp_path, side="town", **options)
            return found["games_played"], found["games_reused"]

        yield counts


def test_an_endpoints_finished_games_are_reused_only_on_request(served, tmp_path):
    assert [served(), served(), served("0:4", reuse=True), served(reuse=False)] == [(3, 0), (3, 0), (1, 3), (3, 0)]
    assert sorted(len(list(read_traces(path))) for path in tmp_path.glob("*.jsonl")) == [3, 4]


def test_only_the_same_command_takes_up_an_endpoints_interrupted_games(served, monkeypatch):
    def stop_at_the_fourth(pace, games):
        pace.finished += games
        if pace.finished == 4:
            raise RuntimeError

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(progress._Pace, "add", stop_at_the_fourth)
        served(mafia=["random", "bluff"])
    assert served(mafia="random") == (3, 0)
    assert served("0:2", mafia=["random", "bluff"]) == (4, 0)
    assert served(mafia=["random", "bluff"])[1] >= 4
    assert served(mafia=["random", "bluff"]) == (6, 0)


def test_the_time_left_is_at_the_pace_of_the_games_that_were_not_stored(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now))
    with progress.progress(100) as advance:
        advance(50)
        now = 20
        advance(10)
    assert "played 60 of 100, about 0:01:20 left" in capsys.readouterr().err


def test_the_first_of_many_games_gives_no_time_left(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now))
    with progress.progress(1000) as advance:
        now = 10
        advance(1)
    assert capsys.readouterr().err == "played 1 of 1,000\n"
