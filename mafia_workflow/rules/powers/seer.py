"""The Seer learns one player's exact role each night."""

from mafia_workflow.rules.actions import Action
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.powers import Power
from mafia_workflow.rules.powers.detective import apparent_role, ask_check
from mafia_workflow.rules.roles import KILLERS
from mafia_workflow.rules.state import GameState


def _check(state: GameState, player: str, action: Action) -> None:
    role = apparent_role(state, action.target)
    state.tell(
        Event(Kind.CHECK, state.day, player, action.target, role=role, is_mafia=role in KILLERS, audience=(player,))
    )


POWER = Power(checks=True, night_turn=ask_check, night_move=_check)
