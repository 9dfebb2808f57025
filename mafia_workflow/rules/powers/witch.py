"""The Witch has one heal and one poison, and uses at most one a night."""

from mafia_workflow.rules.actions import PASS, Action, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.powers import Power
from mafia_workflow.rules.table import Table


def _offer_potions(table: Table, witch: str) -> None:
    happened = {event.kind for event in table.events}
    if {Kind.HEAL, Kind.POISON} <= happened:
        return
    options = [PASS]
    if Kind.HEAL not in happened and table.victim:
        table.tell(Event(Kind.VICTIM, table.day, None, table.victim, audience=(witch,)))
        if table.victim != witch or table.rules.self_heal:
            options.append(Action(Verb.HEAL, table.victim))
    if Kind.POISON not in happened:
        options += aimed(Verb.POISON, table.alive, but=witch)
    table.ask({witch: Request(Ask.POTION, tuple(options))}, _use_potion)


def _use_potion(table: Table) -> None:
    for witch, target in table.ballots(Verb.HEAL):
        table.tell(Event(Kind.HEAL, table.day, witch, target, audience=(witch,)))
        table.is_victim_saved = True
    for witch, target in table.ballots(Verb.POISON):
        table.tell(Event(Kind.POISON, table.day, witch, target, audience=(witch,)))
        table.also_dying += (target,)


POWER = Power(before_dawn=_offer_potions)
