import math

import pytest

from mafia_workflow.rules import Kind, Outcome, preset
from tests.support import scripted_game

GAMES = 4000


def town_rate(town, mafia="random", games=GAMES):
    rules = preset(discussion_rounds=1)
    return sum(scripted_game(rules, seed, town, mafia).outcome is Outcome.TOWN for seed in range(games)) / games


@pytest.mark.parametrize(
    ("town", "value"),
    [("random", 7 / 15), ("babble", 7 / 15), ("private_vote", 0.53495), ("reveal", 137 / 225)],
)
def test_a_control_reaches_its_exact_value(town, value):
    assert town_rate(town) == pytest.approx(value, abs=3.3 * math.sqrt(value * (1 - value) / GAMES))


def test_coordinated_wins_four_in_five_or_a_little_more():
    assert 0.79 < town_rate("coordinated") < 0.86


def test_babble_says_every_sentence_and_random_none():
    def said(control):
        games = (scripted_game(preset(), seed, control, control) for seed in range(40))
        return {event.text for game in games for event in game.events if event.kind is Kind.SPEECH}

    assert said("random") == {""}
    assert len(said("babble")) == 1 + 3 + 4 * 6
