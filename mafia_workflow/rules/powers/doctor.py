"""The Doctor shields one player a night from Mafia's kill."""

from mafia_workflow.rules.actions import Action, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.powers import Power
from mafia_workflow.rules.table import Table


def _ask(table: Table, player: str) -> Request:
    return Request(Ask.PROTECT, aimed(Verb.PROTECT, table.alive))


def _protect(table: Table, player: str, action: Action) -> None:
    table.tell(Event(Kind.PROTECT, table.day, player, action.target, audience=(player,)))
    if action.target == table.victim:
        table.is_victim_saved = True


POWER = Power(night_turn=_ask, night_move=_protect)
