"""The speed of the bare rules, with uniformly random legal moves on one core."""

import random
from statistics import median
from time import process_time

from mafia_workflow.rules import Game, preset

_GAMES = 500
_REPEATS = 21


def actions_a_second() -> float:
    """Dealing included."""
    return median(_rate(range(repeat * _GAMES, (repeat + 1) * _GAMES)) for repeat in range(_REPEATS))


def _rate(seeds: range) -> float:
    rules = preset("mafia6")
    dice = random.Random(seeds.start)
    actions = 0
    began = process_time()
    for seed in seeds:
        game = Game(rules, seed)
        while player := game.current_player:
            game.apply(player, dice.choice(game.requests[player].options))
            actions += 1
    return actions / (process_time() - began)
