"""The speed of the bare rules, with uniformly random legal moves on one core."""

import random
from collections.abc import Callable
from importlib.util import find_spec
from statistics import median
from time import process_time

from mafia_workflow.rules import Game, preset

_GAMES = 500
_REPEATS = 21

Play = Callable[[int], int]


def measure() -> dict[str, float | None]:
    """Actions a second, dealing included. The engines take turns, so that both meet the same load."""
    engines = {"engine": _ours()} | ({"textarena": _textarena()} if find_spec("textarena") else {})
    runs = [{name: _rate(play, repeat) for name, play in engines.items()} for repeat in range(_REPEATS)]
    return {
        f"{name}_steps_per_second": median(run[name] for run in runs) if name in engines else None
        for name in ("engine", "textarena")
    }


def _ours() -> Play:
    rules, dice = preset("mafia6"), random.Random(0)

    def play(seed: int) -> int:
        game, actions = Game(rules, seed), 0
        while player := game.current_player:
            game.apply(player, dice.choice(game.requests[player].options))
            actions += 1
        return actions

    return play


def _textarena() -> Play:
    """TextArena's SecretMafia with six players and no wrappers."""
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

    return play


def _rate(play: Play, repeat: int) -> float:
    began = process_time()
    actions = sum(map(play, range(repeat * _GAMES, (repeat + 1) * _GAMES)))
    return actions / (process_time() - began)
