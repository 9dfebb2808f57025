"""The Hunter may shoot one player on leaving the game."""

from mafia_workflow.rules.actions import PASS, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Kind
from mafia_workflow.rules.powers import Power
from mafia_workflow.rules.state import GameState, check_winner


def _offer_shot(state: GameState, hunter: str) -> None:
    state.ask({hunter: Request(Ask.SHOOT, (PASS, *aimed(Verb.SHOOT, state.alive)))}, _shoot)


def _shoot(state: GameState) -> None:
    for hunter, target in state.ballots(Verb.SHOOT):
        state.remove([target], Kind.SHOT, by=hunter)
        check_winner(state)


POWER = Power(on_leaving=_offer_shot)
