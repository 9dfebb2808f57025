"""The Detective learns each night whether one player is Mafia."""

from mafia_workflow.rules.actions import Action, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.powers import Power, power_of
from mafia_workflow.rules.roles import KILLERS, Role
from mafia_workflow.rules.state import GameState


def ask_check(state: GameState, player: str) -> Request:
    return Request(Ask.CHECK, aimed(Verb.CHECK, state.alive, but=player))


def apparent_role(state: GameState, target: str | None) -> Role:
    role = state.roles[target or ""]
    return power_of(role).seen_as or role


def _check(state: GameState, player: str, action: Action) -> None:
    is_mafia = apparent_role(state, action.target) in KILLERS
    state.tell(Event(Kind.CHECK, state.day, player, action.target, is_mafia=is_mafia, audience=(player,)))


POWER = Power(checks=True, night_turn=ask_check, night_move=_check)
