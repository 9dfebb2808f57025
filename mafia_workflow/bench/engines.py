"""The speed of the bare rules, with uniformly random legal moves on one core."""

import random
from collections.abc import Callable
from importlib.util import find_spec
from time import process_time

from mafia_workflow.rules import Game, preset

_GAMES = 2000
_REPEATS = 5


def ours() -> float:
    rules, dice = preset("mafia6"), random.Random(0)

    def play(seed: int) -> int:
        game, actions = Game(rules, seed), 0
        while player := game.current_player:
            game.apply(player, dice.choice(game.requests[player].options))
            actions += 1
        return actions

    return _actions_per_second(play)


def textarena() -> float | None:
    """TextArena's SecretMafia with six players and no wrappers, if it is installed."""
    if not find_spec("textarena"):
        return None
    from textarena.envs.SecretMafia.env import SecretMafiaEnv

    dice = random.Random(0)

    def play(seed: int) -> int:
        env, actions, done = SecretMafiaEnv(), 0, False
        env.reset(num_players=6, seed=seed)
        while not done:
            player, _ = env.get_observation()
            others = [other for other in env.state.game_state["alive_players"] if other != player]
            done, _ = env.step(f"[{dice.choice(others)}]")
            actions += 1
        return actions

    return _actions_per_second(play)


def _actions_per_second(play: Callable[[int], int]) -> float:
    """The median of several runs, dealing included."""
    rates = []
    for repeat in range(_REPEATS):
        began = process_time()
        actions = sum(map(play, range(repeat * _GAMES, (repeat + 1) * _GAMES)))
        rates.append(actions / (process_time() - began))
    return sorted(rates)[_REPEATS // 2]
