import math

import numpy as np
import pytest

from mafia_workflow.evaluation.league import _ratings
from mafia_workflow.rules import Side

TOWN = ["coordinated", "reveal", "private_vote", "random"]


def test_it_ranks_the_four_town_controls_in_their_known_order(report):
    players = [word for name in sorted(TOWN) for word in ("--player", name)]
    found = report("league", *players, "--seeds", "0:600", "rules.discussion_rounds=1")
    assert [row["player"] for row in found["ratings"]["town"]] == TOWN
    assert all(row["low"] < row["rating"] < row["high"] for row in found["ratings"]["town"])
    assert (found["champion"]["player"], found["champion"]["established"]) == ("coordinated", True)


@pytest.mark.parametrize(
    ("players", "seeds", "words"),
    [
        (("random", "babble"), "0:50", "No champion"),
        (("reveal", "bluff"), "0:50", "No champion"),
        (("random", "coordinated"), "2:3", "is not established"),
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
    ratings = _ratings(scores, {side: ["a", "b", "c"] for side in Side})
    for side, strengths in zip(Side, (town, mafia), strict=True):
        assert [ratings[side][name][0] for name in "abc"] == pytest.approx(400 / math.log(10) * strengths, abs=12)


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
