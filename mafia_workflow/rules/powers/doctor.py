"""The Doctor shields one player a night from Mafia's kill."""

from mafia_workflow.rules.actions import Action, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.powers import Power
from mafia_workflow.rules.state import GameState


def _ask(state: GameState, player: str) -> Request:
    return Request(Ask.PROTECT, aimed(Verb.PROTECT, state.alive))


def _protect(state: GameState, player: str, action: Action) -> None:
    state.tell(Event(Kind.PROTECT, state.day, player, action.target, audience=(player,)))
    if action.target == state.victim:
        state.is_victim_saved = True


POWER = Power(night_turn=_ask, night_move=_protect)
