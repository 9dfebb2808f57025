"""The only moves of a player who has just left: last words, and then whatever their role may do."""

from mafia_workflow.rules.actions import SILENCE, Ask, Request
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.powers import as_phase, power_of
from mafia_workflow.rules.state import GameState


def farewell(state: GameState, player: str, speaks: bool, acts: bool) -> None:
    if acts and (on_leaving := power_of(state.roles[player]).on_leaving):
        state.then(as_phase(on_leaving, player))
    if speaks and state.rules.last_words:
        state.ask({player: Request(Ask.LAST_WORDS, (SILENCE,))}, _last_words)


def _last_words(state: GameState) -> None:
    ((player, action),) = state.answers.items()
    state.tell_speech(Event(Kind.LAST_WORDS, state.day, player, text=action.text if action else ""))
