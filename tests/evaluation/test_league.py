import math

import numpy as np
import pytest

from mafia_workflow.evaluation.league import _ratings
from mafia_workflow.rules import Side
from tests.servers import fake_endpoint
from tests.support import options_in

TOWN = ["coordinated", "reveal", "private_vote", "random"]


def test_it_ranks_the_four_town_controls_in_their_known_order(report):
    players = [word for name in sorted(TOWN) for word in ("--player", name)]
    found = report("league", *players, "--seeds", "0:400", "rules.discussion_rounds=1")
    assert [row["player"] for row in found["ratings"]["town"]] == TOWN
    assert all(row["low"] < row["rating"] < row["high"] for row in found["ratings"]["town"])
    assert (found["champion"]["player"], found["champion"]["established"]) == ("coordinated", True)


@pytest.mark.parametrize(
    ("players", "seeds", "words"),
    [
        (("random", "babble"), "0:50", "No champion"),
        (("reveal", "bluff"), "0:50", "No champion"),
        (("random", "coordinated"), "2:3", "No champion on town: the lead of coordinated is not established"),
    ],
)
def test_a_tie_no_rival_or_one_game_establishes_nothing(mafia, players, seeds, words):
    status, output, _ = mafia("league", "--player", players[0], "--player", players[1], "--seeds", seeds)
    assert (status, words in output) == (0, True)


def test_ratings_recover_the_strengths_that_made_the_games():
    town, mafia = np.array([0.8, 0.0, -0.8]), np.array([0.5, 0.0, -0.5])
    chances = 1 / (1 + np.exp(-(town[:, None] - mafia + 0.3))).flatten()
    scores = (np.random.default_rng(0).random((9, 3000)) < chances[:, None]).astype(float)
    scores[0, :500] = np.nan
    ratings, _ = _ratings(scores, {side: ["a", "b", "c"] for side in Side})
    for side, strengths in zip(Side, (town, mafia), strict=True):
        assert [ratings[side][name][0] for name in "abc"] == pytest.approx(400 / math.log(10) * strengths, abs=12)


@pytest.mark.slow
def test_a_runs_checkpoints_play_each_seed_on_both_sides(report, saved_run, tmp_path):
    found = report("league", "--run", saved_run, "--seeds", "1000:1004", "--store", tmp_path)
    labels = [f"run:{saved_run}@{step}" for step in (0, 1, 2)]
    assert [(cell["town"], cell["mafia"], cell["games"]) for cell in found["matrix"]] == [
        (town, mafia, 4) for town in labels for mafia in labels
    ]
    assert (found["champion"]["basis"], found["champion"]["player"] in [*labels, None]) == ("both sides", True)
    assert len({path.read_text().replace(str(saved_run), "").count("Bob") for path in tmp_path.glob("*.jsonl")}) > 3


def test_one_player_is_no_league(mafia):
    assert mafia("league", "--player", "random")[0] == 2


def test_players_who_lose_every_game_have_wide_intervals_and_a_lone_entrant_has_none(report):
    players = ["--player", "private_vote", "--player", "coordinated", "--player", "bluff"]
    found = report("league", *players, "--preset", "werewolf9", "--seeds", "100:120")
    assert {cell["wins"] for cell in found["matrix"]} == {0}
    assert all(row["high"] - row["low"] > 400 for row in found["ratings"]["town"])
    assert found["ratings"]["mafia"] == [{"player": "bluff", "rating": 0, "low": None, "high": None}]


def test_by_role_gives_each_roles_win_rate_over_the_same_backgrounds(report):
    found = report("league", "--by-role", "--player", "random", "--player", "coordinated", "--seeds", "0:80")
    assert (found["rules"]["players"], found["games_played"]) == (4, 4 * 80)
    assert found["skills"] == {"mafia": "deceive", "detective": "disclose", "villager": "detect"}
    assert [row["player"] for row in found["ratings"]["mafia"]] == ["random"]
    assert found["champions"]["villager"]["player"] == "coordinated"
    alone = ["eval", "--preset", "mini", "--role", "villager=coordinated", "--no-controls", "--seeds", "0:80"]
    rates = [report(*alone, "--town", town)["results"][0]["win_rate"] for town in ("random", "coordinated")]
    best = found["ratings"]["villager"][0]
    assert best["low"] < best["win_rate"] == pytest.approx(sum(rates) / 2) and best["win_rate"] < best["high"]


def test_by_role_says_how_many_calls_hosted_models_will_get(mafia, report, tmp_path):
    calls = []

    def respond(body, _):
        calls.append(body["model"])
        return {"content": f"Answer: {options_in(body['messages'])[0]}"}

    with fake_endpoint(respond) as url:
        command = ["league", "--by-role", "--player", f"openai:a@{url}", "--player", f"openai:b@{url}"]
        command += ["--seeds", "0:1", "--store", tmp_path]
        expected = report(*command, "--dry-run")
        assert not calls
        status, output, errors = mafia(*command)
    assert expected == {"games": 8, "calls": {f"openai:{name}@{url}": calls.count(name) for name in "ab"}}
    assert (status, f"about {len(calls)} model calls" in errors, "As Villager (detect)" in output) == (0, True, True)
