"""What each special role can do: one module for each, named after it, that defines `POWER`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module

from mafia_workflow.rules.actions import Action, Request
from mafia_workflow.rules.roles import SPECIALS, Role
from mafia_workflow.rules.state import GameState, Phase

# It takes the game's state, and the name of the player who has the role.
Hook = Callable[[GameState, str], None]


@dataclass(frozen=True)
class Power:
    """The hooks are in the order in which a night calls them, each for living players only."""

    # The role that a check takes it for. None is its own.
    seen_as: Role | None = None
    # Whether it has its turn on a night that has checks and nothing else.
    checks: bool = False
    # It may tell events, and asks nothing.
    at_nightfall: Hook | None = None
    # A sealed turn, beside Mafia's. `night_move` plays the answer, unless that is a pass.
    night_turn: Callable[[GameState, str], Request] | None = None
    night_move: Callable[[GameState, str, Action], None] | None = None
    # Once those moves are played. It may ask for one more.
    before_dawn: Hook | None = None
    # When the player has just been voted out, or killed by Mafia alone. It may ask for a move.
    on_leaving: Hook | None = None


def as_phase(hook: Hook, player: str) -> Phase:
    return partial(_call, hook, player)


def _call(hook: Hook, player: str, state: GameState) -> None:
    hook(state, player)


@cache
def power_of(role: Role) -> Power:
    if role in SPECIALS:
        return import_module(f"{__name__}.{role}").POWER
    return Power()
