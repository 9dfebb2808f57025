"""The Witch has one heal and one poison, and uses at most one a night."""

from mafia_workflow.rules.actions import PASS, Action, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.powers import Power
from mafia_workflow.rules.state import GameState


def _offer_potions(state: GameState, witch: str) -> None:
    happened = {event.kind for event in state.events}
    if {Kind.HEAL, Kind.POISON} <= happened:
        return
    options = [PASS]
    if Kind.HEAL not in happened and state.victim:
        state.tell(Event(Kind.VICTIM, state.day, None, state.victim, audience=(witch,)))
        if state.victim != witch or state.rules.self_heal:
            options.append(Action(Verb.HEAL, state.victim))
    if Kind.POISON not in happened:
        options += aimed(Verb.POISON, state.alive, but=witch)
    state.ask({witch: Request(Ask.POTION, tuple(options))}, _use_potion)


def _use_potion(state: GameState) -> None:
    for witch, target in state.ballots(Verb.HEAL):
        state.tell(Event(Kind.HEAL, state.day, witch, target, audience=(witch,)))
        state.is_victim_saved = True
    for witch, target in state.ballots(Verb.POISON):
        state.tell(Event(Kind.POISON, state.day, witch, target, audience=(witch,)))
        state.also_dying += (target,)


POWER = Power(before_dawn=_offer_potions)
