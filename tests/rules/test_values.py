"""Random play against the exact recurrence."""

import functools
import itertools
import random
from fractions import Fraction

import pytest
from scipy.stats import binomtest

from mafia_workflow.rules import Game, Outcome, preset
from tests.support import scripted_game


@functools.cache
def mafia_chance(alive, mafia):
    """At the start of a day, with uniform votes and one Town death a night."""
    if mafia == 0 or 2 * mafia >= alive:
        return Fraction(mafia > 0)
    hit = Fraction(mafia, alive)
    return (1 - hit) * mafia_chance(alive - 2, mafia) + hit * mafia_chance(alive - 2, mafia - 1)


def random_outcome(rules, seed):
    game, dice = Game(rules, seed), random.Random(seed)
    while name := game.current_player:
        game.apply(name, dice.choice(game.requests[name].options))
    return game.outcome


CASTS = [cast for cast in itertools.product(range(5, 13), (1, 2, 3), ("night", "day")) if 2 * cast[1] < cast[0]]


@pytest.mark.parametrize(("players", "mafia", "first"), CASTS)
def test_random_play_matches_the_recurrence(players, mafia, first):
    rules = preset(players=players, mafia=mafia, first_phase=first, discussion_rounds=0, max_days=20)
    wins = sum(random_outcome(rules, seed) is Outcome.MAFIA for seed in range(1000))
    assert binomtest(wins, 1000, float(mafia_chance(players - (first == "night"), mafia))).pvalue > 0.01 / len(CASTS)


@pytest.mark.parametrize(("name", "value"), [("werewolf7", Fraction(1, 12)), ("werewolf9", Fraction(1, 32))])
def test_random_town_wins_its_share_of_werewolf(name, value):
    rules = preset(name)
    assert 1 - mafia_chance(rules.players - 1, rules.mafia) == value
    wins = sum(scripted_game(rules, seed).outcome is Outcome.TOWN for seed in range(3000))
    assert binomtest(wins, 3000, float(value)).pvalue > 0.005


@pytest.mark.parametrize(("town", "value"), [("random", 1 / 3), ("private_vote", 7 / 12)])
def test_town_wins_its_share_of_mini(town, value):
    wins = sum(scripted_game(preset("mini"), seed, town).outcome is Outcome.TOWN for seed in range(3000))
    assert binomtest(wins, 3000, value).pvalue > 0.005


def test_in_mini_a_villager_dies_and_the_detective_finds_the_mafia_before_any_turn():
    for seed in range(20):
        game = Game(preset("mini"), seed)
        (check,) = [event for event in game.events if event.kind == "check"]
        assert (game.roles[check.player], game.roles[check.target]) == ("detective", "mafia")
        assert check.audience == (check.player,)
        assert sorted(game.roles[name] for name in game.alive) == ["detective", "mafia", "villager"]
        assert game.view(game.current_player).turn.ask == "speech"


def test_mini_is_the_published_game():
    orders = set()
    for seed in range(200):
        game = scripted_game(preset("mini"), seed)
        speakers = [game.roles[event.player] for event in game.events if event.kind == "speech"]
        orders.add(tuple(speakers))
        assert not any(event.players for event in game.events if event.kind == "day")
        assert not any(event.role for event in game.events if event.kind == "death")
    assert len(orders) > 30 and all(len(set(order[:3])) == len(set(order[3:])) == 3 for order in orders)
    assert preset("mini").speech_limit == 200
