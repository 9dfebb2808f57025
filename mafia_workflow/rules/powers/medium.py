"""The Medium is told each night, with no turn, whether the player last voted out was Mafia."""

from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.powers import Power
from mafia_workflow.rules.powers.detective import apparent_role
from mafia_workflow.rules.roles import KILLERS
from mafia_workflow.rules.state import GameState


def _see(state: GameState, medium: str) -> None:
    voted_out = [event.target for event in state.events if event.kind is Kind.VOTED_OUT]
    if voted_out:
        is_mafia = apparent_role(state, voted_out[-1]) in KILLERS
        state.tell(Event(Kind.VISION, state.day, medium, voted_out[-1], is_mafia=is_mafia, audience=(medium,)))


POWER = Power(at_nightfall=_see)
